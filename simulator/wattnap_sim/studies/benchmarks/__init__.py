"""The benchmarks of `wattnap bench`, each beside a baseline."""
