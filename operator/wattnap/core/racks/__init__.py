"""The stages that switch what nodes depend on, such as network switches and storage.

They read the graph in `model.dependency_graph`.
"""
