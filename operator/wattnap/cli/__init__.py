"""The `wattnap` command, with one module for each subcommand.

`main` lists the subcommands, which are grouped in folders as in `--help`. Options and output that
several of them share belong at this level.
"""
