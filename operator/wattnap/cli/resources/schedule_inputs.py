"""Reads the inputs of `wattnap schedule preview`, from the cluster or from manifests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wattnap.api.base.status import ready_condition
from wattnap.api.convert import to_pool_policy
from wattnap.api.v1alpha1.policy import POLICY, PolicySpec
from wattnap.api.v1alpha1.pool import POOL, PoolSpec
from wattnap.api.v1alpha1.schedule import SCHEDULE, ScheduleSpec
from wattnap.cli.cluster import resources
from wattnap.controllers.state.inventory import parse
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.reasons import Why
from wattnap.errors import BadInputError
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.types.objects import Custom
from wattnap.manifests.load import read_manifests
from wattnap.manifests.references import conflicts
from wattnap.manifests.rule_checks import require_schedules


@dataclass(frozen=True)
class Subject:
    """A policy with rules, and the pool that it governs, if one is known."""

    pool: str | None
    policy_name: str
    policy: PoolPolicy
    status: Json = field(default_factory=dict)


@dataclass
class PreviewInputs:
    """The schedules and the policies to preview, with notes on any that could not be read."""

    schedules: dict[str, tuple[ScheduleSpec, Json]] = field(default_factory=dict)
    """Each with its status."""
    subjects: list[Subject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def from_files(paths: Sequence[Path], nodes: int | None) -> PreviewInputs:
    """Read the preview's inputs from manifests. `nodes` is the size to assume for a pool."""
    manifests = read_manifests(paths)
    manifests.problems += conflicts(manifests.resources)
    manifests.raise_problems()
    found, sources = manifests.resources, PreviewInputs()
    sources.schedules = {r.name: (r.spec, {}) for r in found if isinstance(r.spec, ScheduleSpec)}
    pools = {r.name: r.spec for r in found if isinstance(r.spec, PoolSpec)}
    for resource in found:
        name, spec = resource.name, resource.spec
        if not (isinstance(spec, PolicySpec) and spec.rules):
            continue
        require_schedules(resource, found)
        if nodes is None:
            raise BadInputError(f"--nodes: say how many nodes the rules of {name} govern")
        bare = PoolSpec.model_validate({"nodeSelector": {}, "policy": name, "minAwake": 0})
        users: list[tuple[str | None, PoolSpec]] = [p for p in pools.items() if p[1].policy == name]
        for pool_name, pool in users or [(None, bare)]:
            sources.subjects.append(Subject(pool_name, name, to_pool_policy(pool, spec, nodes)))
    return sources


async def from_cluster(client: Client, nodes: int | None) -> PreviewInputs:
    """Read the preview's inputs from the cluster's schedules, policies and pools."""
    sources = PreviewInputs()
    for each in await resources(client, SCHEDULE):
        sources.notes += _trouble("schedule", each)
        if not isinstance(spec := parse(ScheduleSpec, each.spec), Why):
            sources.schedules[each.metadata.name] = spec, each.status
    policies = {p.metadata.name: parse(PolicySpec, p.spec) for p in await resources(client, POLICY)}
    for each in await resources(client, POOL):
        name, pool = each.metadata.name, parse(PoolSpec, each.spec)
        sources.notes += _trouble("pool", each)
        policy = None if isinstance(pool, Why) else policies.get(pool.policy)
        if isinstance(pool, Why) or not (isinstance(policy, PolicySpec) and policy.rules):
            continue
        if (size := nodes or each.status.get("nodes")) is None:
            raise BadInputError(f"--nodes: the operator has not counted those of the pool {name}")
        if pool.mode == "Observe":
            sources.notes.append(f"The pool {name} only observes, so its caps switch nothing.")
        converted = to_pool_policy(pool, policy, size)
        sources.subjects.append(Subject(name, pool.policy, converted, each.status))
    return sources


def _trouble(kind: str, resource: Custom) -> list[str]:
    ready = ready_condition(resource.status)
    text = f"The {kind} {resource.metadata.name} is not Ready: {ready.get('message')}."
    return [text] if ready.get("status") == "False" else []
