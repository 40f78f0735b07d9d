"""The trace formats, one a module.

Each has `recognises(head)` and `read(source)`, and is listed in `readers`.
"""
