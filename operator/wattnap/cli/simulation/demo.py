"""`wattnap demo`: shows the operator at work in a temporary lab."""

from wattnap.cli.output import Output, OutputOption, emit, stderr


def command(output: OutputOption = Output.TEXT) -> None:
    """Watch the operator switch simulated machines around a workload, in a lab of its own.

    It takes a little over a minute and touches no cluster of yours.
    """
    from wattnap_sim.demo.run import run_demo

    run_demo(stderr, lambda summary: emit(output, summary.as_json(), summary.render))
