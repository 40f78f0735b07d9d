"""Reads tables as programs and spreadsheets save them: their text, rows, numbers and dates.

Every command that reads a user's table uses this package. What a column means is the caller's job.
"""
