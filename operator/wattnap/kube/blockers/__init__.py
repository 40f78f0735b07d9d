"""The BlockerRules for pods and nodes, and the facts that they read.

To add a blocker, write a rule in one of the `*_rules` modules, and list it in `registry`.
"""
