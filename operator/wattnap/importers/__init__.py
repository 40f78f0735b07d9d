"""Reads other programs' files: CSV inventories, SPECpower results and `hdfs fsck` output.

An importer turns such a file into Wattnap's resources, and never contacts a cluster.
"""
