"""The resources of wattnap.io/v1alpha1 as pydantic models.

The CRDs are generated from them, so every field here is public. `kinds` lists the resources.
"""
