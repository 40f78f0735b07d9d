"""`wattnap bench stream`: the real operator on a cluster that is too large for the lab.

`api` stands in for the API server, `cluster` fills it and acts as the kubelets, and `run` measures.
"""
