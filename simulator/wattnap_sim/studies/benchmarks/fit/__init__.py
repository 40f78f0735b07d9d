"""`wattnap bench fit`: Wattnap's verdicts beside those of the real kube-scheduler.

`clusters` and `pods` generate the cases, and `run` compares the verdicts.
"""
