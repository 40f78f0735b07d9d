"""The fields of Kubernetes objects that Wattnap reads, as msgspec structs.

Decoding skips every field that is not declared here, so add one only when something reads it.
"""
