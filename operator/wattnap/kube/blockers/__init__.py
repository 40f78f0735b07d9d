"""The BlockerRules for pods and nodes, which `registry` lists, and the facts that they read."""
