"""The fields of a batch file. docs/reference/file-formats.md describes them."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from wattnap.api.base.fields import Duration, Name, seconds
from wattnap.api.base.model import Model
from wattnap.api.v1alpha1.dataset import Size
from wattnap.api.v1alpha1.profile import ProfileSpec

MAX_MACHINES = 1_000
MAX_TASKS = 20_000
MAX_BLOCKS = 100_000
MAX_PAIRS = 1_000_000
"""Of a task and one that it waits for, or a block that it reads."""
MAX_TASK_BLOCKS = 1_000
"""As many as a pod may name."""
MAX_TASK_STEPS = 100_000

_RATE = r"([0-9]{1,15}(?:\.[0-9]{1,6})?) ?(?:([kKMGT])(i?))?(bit/s|b/s|bps|B/s)"


def bytes_per_second(rate: object) -> int:
    """Parse a rate such as 10Gbit/s or 100MB/s.

    A bare number is refused, because half of its readers would take it for bits.
    """
    if not isinstance(rate, str) or not (match := re.fullmatch(_RATE, rate)):
        raise ValueError("must be a rate with its unit, such as 10Gbit/s or 100MB/s")
    number, prefix, binary, unit = match.groups()
    scale = (1024 if binary else 1000) ** ("KMGT".index(prefix.upper()) + 1 if prefix else 0)
    if (value := int(Decimal(number) * scale / (1 if unit == "B/s" else 8))) < 1:
        raise ValueError("must be at least 1B/s")
    return value


def _check_rate(rate: Any) -> Any:
    bytes_per_second(rate)
    return rate


def _check_length(duration: str) -> str:
    if not 1 <= seconds(duration) <= 366 * 86400:
        raise ValueError("must be from 1s to 366d")
    return duration


def _check_label(name: str) -> str:
    if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise ValueError(
            "must be up to 63 lower-case letters, digits and '-', with no '-' at an end"
        )
    return name


def _check_template(template: dict[str, Any]) -> dict[str, Any]:
    """Only as far as the manifests build on it. The API server judges the rest."""

    def section(parent: dict[str, Any], *path: str) -> dict[str, Any]:
        for key in path:
            if not isinstance(parent := parent.get(key, {}), dict):
                raise ValueError(f"must have a map at {'.'.join(path)}")
        return parent

    spec = section(template, "spec")
    containers = spec.get("containers")
    if not (isinstance(containers, list) and containers and isinstance(containers[0], dict)):
        raise ValueError("must be a pod template, with spec.containers")
    if not isinstance(containers[0].get("env", []), list):
        raise ValueError("must have a list at env")
    section(containers[0], "resources", "requests")
    section(containers[0], "resources", "limits")
    section(template, "metadata", "annotations")
    section(template, "metadata", "labels")
    if "nodeName" in spec or "nodeAffinity" in section(spec, "affinity"):
        raise ValueError("must leave nodeName and nodeAffinity to the plan")
    return template


def _check_names(names: Any) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise ValueError("must be a name, or a list of names")
    return listed


Rate = Annotated[Any, AfterValidator(_check_rate)]
Length = Annotated[Duration, AfterValidator(_check_length)]
Label = Annotated[str, AfterValidator(_check_label)]
Names = Annotated[Any, AfterValidator(_check_names)]
Template = Annotated[dict[str, Any], AfterValidator(_check_template)]


class SwitchSpec(Model):
    """A network switch, and its link to the switch above it."""

    name: Name
    uplink: Name | None = None
    bandwidth: Rate | None = None


class MachineEntry(Model):
    """One machine, or `count` equal machines."""

    name: Annotated[Name, Field(max_length=180)]
    count: int | None = Field(None, ge=1, le=MAX_MACHINES)
    map_slots: int = Field(ge=0, le=1024)
    reduce_slots: int = Field(ge=0, le=1024)
    memory: Size | None = None
    disk: Size | None = None
    switch: Name | None = None
    bandwidth: Rate | None = None
    profile: Name | None = None
    power: ProfileSpec | None = None


class BlockEntry(Model):
    """A named block, and the machines that hold it."""

    name: str = Field(max_length=253, pattern="^[^,]+$")
    nodes: list[Name]


class DatasetEntry(Model):
    """A data set whose blocks are either listed or generated from a count."""

    name: Name
    block_size: Size = "128Mi"
    blocks: list[BlockEntry] | None = Field(None, min_length=1)
    count: int | None = Field(None, ge=1, le=MAX_BLOCKS)
    replicas: int | None = Field(None, ge=0, le=16)


class GroupSpec(Model):
    """A group of equal map or reduce tasks within a job."""

    name: Label | None = None
    type: Literal["map", "reduce"]
    count: int | None = Field(None, ge=1, le=MAX_TASKS)
    duration: Length
    memory: Size = 0
    disk: Size = 0
    reads: Names = []
    after: Names | None = None
    shuffle: Rate | None = None
    template: Template | None = None


class JobEntry(Model):
    """One job, or `count` equal jobs."""

    name: Label
    count: int | None = Field(None, ge=1, le=MAX_TASKS)
    after: Names = []
    tasks: list[GroupSpec] = Field(min_length=1, max_length=1000)


class KubernetesSpec(Model):
    """The pool, namespace and pod template for the manifests that `--manifests` writes."""

    name: Label
    namespace: Label = "default"
    pool: Name
    template: Template | None = None


class BatchSpec(Model):
    """The top level of a batch file."""

    step: Length | None = None
    deadline: Length | None = None
    copy_bandwidth: Rate = "100MB/s"
    switches: list[SwitchSpec] = Field([], max_length=MAX_MACHINES)
    machines: list[MachineEntry] = Field(min_length=1, max_length=MAX_MACHINES)
    datasets: list[DatasetEntry] = Field([], max_length=1000)
    jobs: list[JobEntry] = Field(min_length=1, max_length=MAX_TASKS)
    kubernetes: KubernetesSpec | None = None
