"""Prices, carbon and temperatures, and the rules that cap a pool by them."""
