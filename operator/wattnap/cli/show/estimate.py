"""`wattnap estimate`: says what Wattnap would save on a cluster where nothing is installed."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wattnap.cli.cluster import interruptibly, on_cluster
from wattnap.cli.html_report import check_report, write_report
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, duration, emit
from wattnap.cli.rates import CarbonOption, CurrencyOption, PriceOption, rates
from wattnap.core.energy.rates import Rates
from wattnap.errors import BadInputError


def _history(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="History", **more)


def command(
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="A dump in place of the cluster, or - for stdin."),
    ] = None,
    preset: Annotated[
        Literal["Standard", "Cautious"], typer.Option(help="Which pods may be moved.")
    ] = "Standard",
    prometheus: Annotated[
        str | None, _history("Replay what it has of kube-state-metrics.", metavar="URL")
    ] = None,
    since: Annotated[str | None, _history("How far back. By default 30d.")] = None,
    prometheus_token_file: Annotated[Path | None, _history("Has a bearer token.")] = None,
    prometheus_ca_file: Annotated[Path | None, _history("Has a private CA.")] = None,
    prometheus_tenant: Annotated[str | None, _history("For Mimir's X-Scope-OrgID.")] = None,
    prometheus_selector: Annotated[
        str | None, _history('Chooses one of several clusters, as in cluster="prod".')
    ] = None,
    watts_query: Annotated[str | None, _history("PromQL for watts, with a label node.")] = None,
    record: Annotated[
        Path | None, _history("Also write it as a recording, for simulate and model seed.")
    ] = None,
    price: PriceOption = Rates.price,
    currency: CurrencyOption = Rates.currency,
    carbon: CarbonOption = Rates.grams,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write it as a page.")
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Say what Wattnap would save. It only reads, and needs nothing installed in the cluster.

    A dump is the output of:

    kubectl get -A -o json nodes,pods,ds,rs,sts,jobs,pdb,pv,pvc,sc,csidrivers,csinodes
    """
    from wattnap.cli.show.estimate_output import manifests, page, text
    from wattnap.estimate.snapshot import estimate_from
    from wattnap.kube.client.dump import read_dump

    priced = rates(price, currency, carbon)
    if report:
        check_report(report)
    if files and (kubeconfig or context):
        raise BadInputError("give -f or a cluster, not both")
    access = prometheus_token_file, prometheus_ca_file, prometheus_tenant, prometheus_selector
    if prometheus is None and any((*access, since, watts_query, record)):
        raise BadInputError("the options for a history need --prometheus")

    reading = None
    if files:
        dump = read_dump(files)
        reading = interruptibly(lambda: estimate_from(dump, preset))
    elif prometheus is None or kubeconfig or context:
        reading = on_cluster(kubeconfig, context, lambda client: estimate_from(client, preset))
    if prometheus is not None:
        from wattnap.cli.show.estimate_history import estimate_history, server_at

        seconds = int(duration("--since", since or "30d", at_least=10))
        server = server_at(prometheus, *access)
        estimate = estimate_history(server, seconds, watts_query, record, reading)
    else:
        assert reading
        estimate = reading.estimate
    result = estimate.as_json(priced) | {"preset": preset, "manifests": manifests(preset)}
    emit(output, result, lambda: text(result))
    if report:
        write_report(report, page(result))
