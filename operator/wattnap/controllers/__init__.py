"""All the I/O of the running operator, in one package for each feature.

A feature takes part in the control loop through the Controller protocol in `base`.
"""
