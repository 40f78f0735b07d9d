"""The commands that generate and check resources.

The parsers of other programs' files are in `importers` and `signals`.
"""
