"""Builders of Datasets, and of the pods that read them."""

from support.views import pod
from wattnap.core.energy.rules import Fallback, Rule, Rules, Threshold
from wattnap.core.model.catalog import Block, Catalog, Dataset


def catalog(*holders, awake=1):
    """The Dataset `d`, whose blocks are named 0, 1, ... and have these holders."""
    blocks = [Block(str(n), 100, frozenset(each)) for n, each in enumerate(holders)]
    return Catalog([Dataset("d", blocks, awake)])


def reader(blocks, cpu=1, **view):
    return pod(cpu, view={"blocks": blocks} | view)


def cap(nodes):
    """A rule that is always in force, as its schedule has no value."""
    return Rules((Rule("cap", Threshold("none", True, 0), nodes, fallback=Fallback.CAP),), 6)
