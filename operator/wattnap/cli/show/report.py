"""`wattnap report`: prints a month's figures from the pools' statuses."""

import re
import sys
from enum import StrEnum
from typing import Annotated

import typer

from wattnap.api.v1alpha1.accounting import HISTORY_VERSION
from wattnap.api.v1alpha1.pool import POOL
from wattnap.cli.cluster import on_cluster, resources
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, emit
from wattnap.cli.show.report_formats import as_csv, as_page, as_text, row
from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.rest import Json
from wattnap.kube.types.objects import Custom


class Form(StrEnum):
    """The values of this command's `--output`, which adds CSV and HTML."""

    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


def command(
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="By default the latest that was counted.")
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: Annotated[
        Form, typer.Option("--output", "-o", help="The form of the result.")
    ] = Form.TEXT,
) -> None:
    """Show a month's energy, money, CO2, waits, cycles and evictions for each pool."""
    if month is not None and not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", month := month.strip()):
        raise BadInputError(f"--month: {month!r} is not a month such as 2026-03")
    result = report(on_cluster(kubeconfig, context, lambda client: resources(client, POOL)), month)
    if output is Form.CSV:
        sys.stdout.write(as_csv(result))
    elif output is Form.HTML:
        sys.stdout.buffer.write(as_page(result).encode())
    else:
        emit(Output(output), result, lambda: as_text(result))


def report(pools: list[Custom], month: str | None) -> Json:
    """Return each pool's row for a month, by default the latest that was counted."""
    rows = []
    for pool in pools:
        name, history = pool.metadata.name, pool.status.get("history", {})
        if history.get("version", HISTORY_VERSION) > HISTORY_VERSION:
            raise WattnapError(f"a later release wrote the history of {name}: upgrade this command")
        rows += [row(name, each) for each in history.get("months", ())]
    months = sorted({each["month"] for each in rows})
    if not months:
        raise WattnapError("no PowerPool has been counted yet: see `wattnap status`")
    month = month or months[-1]
    if month not in months:
        raise BadInputError(f"--month: nothing was counted in {month}, only in {', '.join(months)}")
    return {"month": month, "pools": [each for each in rows if each["month"] == month]}
