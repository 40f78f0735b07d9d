"""Errors whose message is meant for the user. The command prints them without a traceback."""


class WattnapError(Exception):
    """Something went wrong that the user can act on."""

    exit_code = 1


class BadInputError(WattnapError):
    """A file, flag or name is wrong. The message gives the file, the line or field, and why."""

    exit_code = 2


class InterruptError(WattnapError):
    """Ctrl-C or a signal ended a command. The message says what the command has left behind."""

    exit_code = 130
