"""The benchmarks of `wattnap bench`, each beside a baseline.

A benchmark is one module or package, with a `run_*` function that returns a Result.
"""
