"""Benchmarks, and the experiments of the papers.

Each study returns a `result.Result`. Helpers that several studies share belong here.
"""
