"""`wattnap dataset`: work with the data that nodes hold."""

import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattnap.cli.output import (
    ContextOption,
    KubeconfigOption,
    Output,
    OutputOption,
    emit,
    read_input,
    stderr,
)
from wattnap.errors import BadInputError, WattnapError

if TYPE_CHECKING:
    from wattnap.importers.hdfs_fsck import Stored

app = typer.Typer(help="Work with the data that nodes hold.")

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MOST_BYTES = 1 << 30
_NAMED = 10


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="The output of fsck; - is the standard input.")],
    name: Annotated[str, typer.Option(help="The Dataset's.")] = "hdfs",
    awake_replicas: Annotated[
        int, typer.Option(min=0, max=512, help="How many stay awake. With 0 the data is cold.")
    ] = 1,
    mappings: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            help="ADDRESS=NODE, or a file of such lines. Repeatable. The cluster is asked about "
            "the other datanodes.",
        ),
    ] = None,
    skip_unknown: Annotated[
        bool, typer.Option("--skip-unknown", help="Leave out datanodes that are on no node.")
    ] = False,
    skip_missing: Annotated[
        bool, typer.Option("--skip-missing", help="Leave out blocks without a replica.")
    ] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Print a Dataset from the output of `hdfs fsck PATH -files -blocks -locations`."""
    from wattnap.importers.dataset_writer import as_yaml, datasets
    from wattnap.importers.hdfs_fsck import read_fsck

    if len(name) > 63 or not _NAME.fullmatch(name):
        raise BadInputError(f"--name: {name!r} must be up to 63 of a-z, 0-9, - and .")
    node_of = dict(pair for each in mappings or () for pair in _mapping(each))
    source = "<stdin>" if file == Path("-") else str(file)
    report = read_fsck(source, _lines(file))
    hosts = {host for block in report.blocks for host in block.hosts}
    if unmapped := hosts - node_of.keys():
        node_of |= _ask_cluster(kubeconfig, context, unmapped)
    if unknown := sorted(hosts - node_of.keys()):
        cause = f"no one node has the address {_some(unknown)}"
        if not skip_unknown:
            raise BadInputError(f"{source}: {cause}; pass --map ADDRESS=NODE, or --skip-unknown")
        report.notes.append(f"{cause}, so those replicas are left out")
    for block in report.blocks:
        block.hosts = sorted({node_of[host] for host in block.hosts if host in node_of})
    blocks = _readable(source, report.blocks, report.notes, skip=skip_missing)

    parts = datasets(name, blocks, awake_replicas)
    if len(parts) > 1:
        report.notes.append(f"it is split into {len(parts)} Datasets, which pods know as {name}")
    for note in report.notes:
        stderr.print(f"note: {source}: {note}", soft_wrap=True)
    if output is Output.JSON:
        result = {"apiVersion": "v1", "kind": "List", "items": parts} if parts[1:] else parts[0]
        emit(output, result, str)
    else:
        sys.stdout.write(as_yaml(parts))


def _lines(file: Path) -> Iterator[str]:
    from wattnap.tables.text import TableError, decode, lines

    name, data = read_input(file, _MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise BadInputError(f"{name}: is over 1 GiB; run fsck on a narrower path")
    try:
        yield from lines(decode(data))
    except TableError as error:
        raise BadInputError(f"{name}:{error.line}: {error}") from None


def _mapping(value: str) -> Iterator[tuple[str, str]]:
    """Yield each address and its node, from ADDRESS=NODE or from a file.

    A file may also be laid out as /etc/hosts is, with the node first of the names.
    """
    from_file = "=" not in value
    for number, line in enumerate(_lines(Path(value)) if from_file else [value], 1):
        if words := re.findall(r"[^\s=,;]+", line.partition("#")[0].lower()):
            if len(words) < 2 or len(words[1]) > 253 or not _NAME.fullmatch(words[1]):
                place = f"{value}:{number}" if from_file else "--map"
                raise BadInputError(f"{place}: {line.strip()[:80]!r} is not ADDRESS=NODE")
            yield words[0], words[1]


def _ask_cluster(kubeconfig: Path | None, context: str | None, hosts: set[str]) -> dict[str, str]:
    from wattnap.cli.cluster import on_cluster
    from wattnap.kube.client.node_lookup import nodes_at

    try:
        return on_cluster(kubeconfig, context, lambda client: nodes_at(client, hosts))
    except WattnapError as error:
        cause = f"the cluster cannot be asked for the node of {_some(sorted(hosts))}"
        raise BadInputError(f"{cause}; pass --map ADDRESS=NODE. {error}") from error


def _readable(
    source: str, blocks: "list[Stored]", notes: list[str], *, skip: bool
) -> "list[Stored]":
    whole = [block for block in blocks if len(block.hosts) >= block.pieces]
    if lost := [block for block in blocks if len(block.hosts) < block.pieces]:
        names = _some([f"{block.name} of {block.path[:200]}" for block in lost])
        if not (skip and whole):
            hint = "; mend the file, or pass --skip-missing" if whole else ""
            raise BadInputError(f"{source}:{lost[0].line}: no replica to read {names}{hint}")
        notes.append(f"left out, with no replica to read: {names}")
    return whole


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(list(names)[:_NAMED]) + more
