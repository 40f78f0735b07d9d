"""Tells the whole machine's sensors from its parts' by their names, which no standard fixes."""

import re

_INLET = re.compile("inlet|intake|ambient", re.IGNORECASE)
_COMPONENT = re.compile(r"cpu|gpu|dimm|mezz|pci|ocp|supply|p/s|psu|\bps ?\d", re.IGNORECASE)
_TOTAL = re.compile(
    r"(total|sys(tem)?|node|input)[ _]?(power|pwr|level)|(pwr|pw|power)[ _](consumption|meter)",
    re.IGNORECASE,
)


def is_inlet(name: str, *, declared: bool = False) -> bool:
    """Return whether a sensor is the machine's air inlet, by its name or as `declared`."""
    return (declared or bool(_INLET.search(name))) and not _COMPONENT.search(name)


def is_total_power(name: str) -> bool:
    """Return whether a sensor's name says that it measures the whole machine's power."""
    return bool(_TOTAL.search(name)) and not _COMPONENT.search(name)
