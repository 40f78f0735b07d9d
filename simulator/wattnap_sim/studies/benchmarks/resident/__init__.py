"""`wattnap bench resident`: the watts of clusters with resident software, beside the optimum."""
