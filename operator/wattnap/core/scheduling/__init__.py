"""A model of kube-scheduler: where a pod fits, how pods pack, and how the scheduler is steered."""
