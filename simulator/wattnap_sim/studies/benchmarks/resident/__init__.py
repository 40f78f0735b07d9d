"""`wattnap bench resident`: the watts of clusters with resident software, beside the optimum.

`sites` describes the clusters, `optimum` solves them, and `run` measures them in labs.
"""
