"""Reads a file's text as `wattnap schedule import` does, and puts the result in few words."""

import json
from datetime import datetime

from wattnap.api.v1alpha1.series import runs_of
from wattnap.core.energy.signal import SignalKind
from wattnap.signals.contents import Request
from wattnap.signals.read import read_values


def read(content, kind="Price", **options):
    if isinstance(content, dict | list):
        content = json.dumps(content)
    data = content if isinstance(content, bytes) else content.encode()
    return read_values("f", data, Request(SignalKind(kind), **options))


def runs(values):
    """Each run as its start to the minute, its step and its values."""
    return [(run["start"][:16], run["step"], run["values"]) for run in runs_of(values.pieces)]


def at(text):
    return datetime.fromisoformat(text if "+" in text else f"{text}Z").timestamp()
