"""A model of kube-scheduler: where a pod fits, how pods pack, and how the scheduler is steered.

Start at `simulation`, on which the stages try placements. Nothing here orders a sleep or a wake.
"""
