"""The names under which pod views take the verdict of the blocker rules."""

from wattnap.kube.blockers import is_daemon, pin

__all__ = ["is_daemon", "pin"]
