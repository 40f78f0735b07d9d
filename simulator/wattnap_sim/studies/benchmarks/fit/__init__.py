"""`wattnap bench fit`: Wattnap's verdicts beside those of the real kube-scheduler."""
