"""The fields of Kubernetes objects that Wattnap reads, as msgspec structs."""
