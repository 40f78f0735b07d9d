"""The replayed cluster: its nodes, their true hardware, and a model of the scheduler."""
