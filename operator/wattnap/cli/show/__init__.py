"""The commands that read a cluster and change nothing.

Each builds one result, which `-o json` prints as it is and the text form lays out.
"""
