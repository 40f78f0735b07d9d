"""Iterative map and reduce on Dask, where a block whose inputs barely moved reuses its result.

`job` is the interface for an algorithm, and `rounds` runs one. `kmeans` and `pagerank` are the
estimators built on them.
"""
