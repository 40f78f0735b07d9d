"""Prices, carbon and temperatures, and the rules that cap a pool by them.

`signal` is the value type, and `caps` turns `rules` into a limit. Nothing here knows of nodes or
pods.
"""
