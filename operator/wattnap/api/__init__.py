"""The custom resources: their models, their CRDs and their conversion to core types.

The models are in `v1alpha1`, and `make crds` generates the CRDs from them. A field's description is
public, and a model's docstring is not.
"""
