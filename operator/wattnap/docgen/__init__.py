"""Generates the reference pages that mirror the code. `make docs` writes them."""
