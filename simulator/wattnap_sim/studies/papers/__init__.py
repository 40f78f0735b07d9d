"""The experiments of `wattnap reproduce`, each beside its paper's figures."""
