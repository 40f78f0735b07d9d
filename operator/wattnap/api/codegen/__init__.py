"""Generates the CRDs and the reference of their fields from the models.

Both outputs are committed, and `make crds` writes them anew.
"""
