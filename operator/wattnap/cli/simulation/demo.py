"""`wattnap demo`: shows the operator at work in a temporary lab."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from wattnap.cli.output import Output, OutputOption, emit, stderr


def command(output: OutputOption = Output.TEXT) -> None:
    """Watch the operator switch simulated machines around a workload, in a lab of its own.

    It takes a little over a minute and touches no cluster of yours. It prints the address of
    the live page.
    """
    from wattnap_sim.demo.run import run_demo

    run_demo(stderr, lambda summary: emit(output, summary.as_json(), summary.render), _page)


@contextlib.contextmanager
def _page(kubeconfig: Path) -> Iterator[None]:
    from wattnap_sim.lab.page import serving_page

    with serving_page(kubeconfig) as address:
        stderr.print(f"To watch it in a browser, open {address}", soft_wrap=True)
        yield
