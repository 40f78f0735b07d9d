"""Learns each machine's watts from its meter, and divides them among its pods.

`sampling` picks the readings, `power_curve` and `profile_fit` fit them, and `attribution` serves
`wattnap top`.
"""
