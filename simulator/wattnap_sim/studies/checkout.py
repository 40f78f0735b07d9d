"""Runs Wattnap from a checkout of another commit, so that a benchmark can measure both."""

import os
from pathlib import Path

from wattnap.errors import BadInputError

_SOURCES = ("operator", "simulator", "sdk")


def environment(checkout: Path | None) -> dict[str, str]:
    """Return the environment in which Python imports the checkout's code, or with None, ours."""
    if checkout is None:
        return dict(os.environ)
    if not (checkout / "operator" / "wattnap" / "__main__.py").is_file():
        raise BadInputError(
            f"--beside: {checkout} is not a checkout of Wattnap; make one with `git worktree add`"
        )
    path = os.pathsep.join(str(checkout.resolve() / each) for each in _SOURCES)
    return os.environ | {"PYTHONPATH": path}
