"""The stages that switch what nodes depend on, such as network switches and storage."""
