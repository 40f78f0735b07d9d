"""Read-only analyses for `doctor` and `schedule preview`.

They reuse the stages' logic to answer a user's question. The operator does not call them.
"""
