"""`wattnap validate`: checks manifests without a cluster."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattnap.cli.output import Output, OutputOption, emit, stderr
from wattnap.errors import BadInputError

if TYPE_CHECKING:
    from wattnap.manifests.load import Manifests
    from wattnap.manifests.problems import Problem


def command(
    more: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", hidden=True)] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="Files or directories; - is the standard input."),
    ] = None,
    recursive: Annotated[
        bool, typer.Option("--recursive", "-R", help="Read subdirectories too.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Allow references to resources that are not given.")
    ] = False,
    output: OutputOption = Output.TEXT,
) -> None:
    """Check manifests and their references, without a cluster."""
    from wattnap.manifests import references
    from wattnap.manifests.load import read_manifests
    from wattnap.manifests.problems import Problem

    paths = [*(files or ()), *(more or ())]
    if not paths:
        raise BadInputError("name the manifests: wattnap validate -f FILE...")
    manifests = read_manifests(paths, recursive=recursive)
    resources, skipped = manifests.resources, manifests.skipped
    problems = [*manifests.problems, *references.conflicts(resources)]
    errors, warnings = _review_pod_rules(manifests)
    problems += errors
    if manifests.complete and not partial:
        problems += references.dangling(resources)
    if not resources and not problems:
        problems = [Problem(", ".join(map(str, paths)), None, "no Wattnap resource found")]
    for warning in warnings:
        stderr.print(f"warning: {warning}", soft_wrap=True)
    for problem in problems:
        stderr.print(f"error: {problem}", soft_wrap=True)

    result = {
        "valid": not problems,
        "resources": [
            {"kind": one.kind.name, "name": one.name, "file": one.file, "line": one.node.line}
            for one in resources
        ],
        "skipped": skipped,
        "errors": [asdict(problem) for problem in problems],
        "warnings": [asdict(warning) for warning in warnings],
    }
    verdict = _counted(len(problems), "error") if problems else "valid"
    verdict += f", {_counted(len(warnings), 'warning')}" if warnings else ""
    others = f", {_counted(skipped, 'other object')} skipped" if skipped else ""
    emit(output, result, lambda: f"{_counted(len(resources), 'resource')}{others}: {verdict}")
    if problems:
        raise typer.Exit(BadInputError.exit_code)


def _review_pod_rules(manifests: "Manifests") -> tuple[list["Problem"], list["Problem"]]:
    """Return the rules of drain.pods that fail in any cluster, and those that fail on the files."""
    from wattnap.api.v1alpha1.policy import PolicySpec

    errors: list[Problem] = []
    warnings: list[Problem] = []
    for resource in manifests.resources:
        if isinstance(resource.spec, PolicySpec) and resource.spec.drain.pods:
            from wattnap.kube.blockers.manifest_review import review_manifests

            others = [node.plain() for node in manifests.others]
            for fault in review_manifests(resource.spec.drain, others):
                problem = resource.problem(("spec", "drain", "pods", fault.rule.index), fault.cause)
                (errors if fault.certain else warnings).append(problem)
    return errors, warnings


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
