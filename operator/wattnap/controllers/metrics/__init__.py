"""The operator's Prometheus metrics.

Their names and labels are public, and the chart's alerts depend on them.
"""
