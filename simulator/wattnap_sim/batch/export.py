"""A plan as Kubernetes objects: a Booking for each machine, and a suspended Job for each task.

Kubernetes has no start time or precedence for Jobs. So these wait suspended, which keeps no node
awake, and say in annotations what `wattnap dispatch` must see before it resumes them.
"""

import copy
import re
from collections import Counter
from itertools import pairwise
from typing import Any

import yaml

from wattnap.api.base.fields import duration_text
from wattnap.api.base.model import API_VERSION
from wattnap.api.base.status import timestamp
from wattnap.api.v1alpha1.booking import BOOKING
from wattnap.core.model.blocks import BLOCKS
from wattnap_sim.batch.dispatch import AFTER, FOLLOWS, GROUP, PLAN, START
from wattnap_sim.batch.lanes import lanes
from wattnap_sim.batch.model import Batch, Plan, Task
from wattnap_sim.batch.reading import BatchFile
from wattnap_sim.batch.spec import KubernetesSpec

Json = dict[str, Any]


def exportable(file: BatchFile) -> KubernetesSpec:
    """Return the file's `kubernetes` section, or raise if it lacks something the manifests need."""
    target = file.source.spec.kubernetes
    if target is None:
        raise file.source.error(("kubernetes",), "is required for --manifests, with name and pool")
    for at, group in file.groups.values():
        if not (group.template or target.template):
            cause = "is required for --manifests, here or as kubernetes.template"
            raise file.source.error((*at, "template"), cause)
    return target


def manifests(file: BatchFile, plan: Plan, start: float) -> list[Json]:
    """Build the Bookings and the suspended Jobs that carry out a plan.

    `start` is the plan's time 0, in seconds since the epoch.
    """
    batch, target = file.batch, exportable(file)

    def when(step: int) -> str | None:
        return timestamp(start + step * batch.step_seconds, "seconds")

    def item(version: str, kind: str, name: str, spec: Json) -> Json:
        metadata = {"name": name, "namespace": target.namespace, "labels": {PLAN: target.name}}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}

    items = []
    for machine, span in zip(batch.machines, plan.awake, strict=True):
        if span:
            length = duration_text((span[1] - span[0]) * batch.step_seconds)
            booking: Json = {"pool": target.pool, "devices": [machine.name]}
            booking |= {"start": when(span[0]), "duration": length}
            items.append(item(API_VERSION, BOOKING.name, f"{target.name}-{machine.name}", booking))
    # The number keeps names apart, however they were cut or their hyphens fall.
    stems = (f"{target.name}-{task.group.replace('/', '-')}"[:56] for task in batch.tasks)
    names = [f"{stem.rstrip('-')}-{number}" for number, stem in enumerate(stems, 1)]
    follows = {b: names[a] for lane in lanes(batch, plan).values() for a, b in pairwise(lane)}
    for index, (task, run) in enumerate(zip(batch.tasks, plan.runs, strict=True)):
        template = copy.deepcopy(file.groups[task.group][1].template or target.template or {})
        _fill(template, batch, task, batch.machines[run.machine].name)
        template["metadata"].setdefault("labels", {})[PLAN] = target.name
        job = item("batch/v1", "Job", names[index], {"suspend": True, "template": template})
        awaited = Counter(batch.tasks[before].group for before in task.after)
        notes = {START: when(run.start), GROUP: task.group, FOLLOWS: follows.get(index)}
        notes[AFTER] = ",".join(f"{group}={count}" for group, count in awaited.items())
        job["metadata"]["annotations"] = {key: text for key, text in notes.items() if text}
        items.append(job)
    return items


def _fill(template: Json, batch: Batch, task: Task, node: str) -> None:
    metadata, spec = template.setdefault("metadata", {}), template["spec"]
    spec.setdefault("restartPolicy", "Never")
    # Not nodeName, which would pass the scheduler by, and bind the pod to a node that is asleep.
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    spec.setdefault("affinity", {})["nodeAffinity"] = required
    container, variables = spec["containers"][0], {"WATTNAP_TASK": task.name}
    if task.blocks:
        blocks = ",".join(batch.blocks[block].name for block in task.blocks)
        metadata.setdefault("annotations", {})[BLOCKS] = blocks
        variables["WATTNAP_BLOCKS"] = blocks.replace("$", "$$")  # Or $(NAME) would be expanded.
    added = [{"name": name, "value": value} for name, value in variables.items()]
    container["env"] = added + container.get("env", [])
    for resource, amount in (("memory", task.memory), ("ephemeral-storage", task.disk)):
        if amount:
            requests = container.setdefault("resources", {}).setdefault("requests", {})
            requests.setdefault(resource, str(amount))


def as_yaml(items: list[Json]) -> str:
    """Write the manifests as YAML, quoting each string that could be read as another type."""

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        pass

    def text(dumper: Any, value: str) -> Any:
        # PyYAML leaves `y` and `1e3` bare, and kubectl takes those for a boolean and a number.
        plain = re.fullmatch(r"[A-Za-z][\w./-]+", value)
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style="" if plain else '"')

    Dumper.add_representer(str, text)
    return yaml.dump_all(items, Dumper=Dumper, sort_keys=False)
