"""The experiments of `wattnap reproduce`, each beside its paper's figures.

A module is named for its subcommand, and its helpers share that prefix.
"""
