"""Read-only analyses for `doctor` and `schedule preview`. The operator does not use them."""
