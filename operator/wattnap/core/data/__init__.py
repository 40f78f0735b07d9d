"""The stages that keep replicas of data awake, and that put pods beside their data.

They read the Catalog in `model.catalog`, which says which nodes hold which blocks.
"""
