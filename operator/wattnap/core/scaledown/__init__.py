"""The stages that put nodes to sleep: empty nodes, drains, and nodes over a cap.

`consolidation` moves pods under the Cautious preset, and `repack` under Standard. Wake tests are
here too, since they begin with a drain.
"""
