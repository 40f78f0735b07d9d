"""Reads other programs' files: CSV inventories, SPECpower results and `hdfs fsck` output."""
