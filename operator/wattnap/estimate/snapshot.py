"""Estimates the saving from one reading of a cluster, or of a dump."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from wattnap.admin.cluster_scan import ClusterScan, scan_cluster
from wattnap.admin.diagnosis import Diagnosis
from wattnap.controllers.accounting.energy import cpu_load
from wattnap.controllers.data.catalog import CatalogReader
from wattnap.core.explain.blocker_cost import blocker_costs
from wattnap.core.metering.guess import guess_profile
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import Profile
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason
from wattnap.errors import BadInputError
from wattnap.estimate.gaps import gaps
from wattnap.estimate.proposal import NAME, WithProposal
from wattnap.estimate.result import Estimate, Range, Source
from wattnap.estimate.settle import Settling
from wattnap.kube.client.dump import Dump
from wattnap.kube.client.rest import Client

_ONE_MOMENT = (
    "One reading of the cluster knows nothing of its peaks. The low figure allows for half as many "
    "busy nodes again, and the high one for a third fewer. For the real peaks, use --prometheus."
)
_VIRTUAL = "feature.node.kubernetes.io/cpu-cpuid.HYPERVISOR"


@dataclass
class Reading:
    """An estimate from one reading, with the nodes that no change of load would let sleep."""

    estimate: Estimate
    pinned: set[str]


async def estimate_from(source: Client, preset: str) -> Reading:
    """Read the cluster once, and work out where the proposed pool would settle."""
    read = WithProposal(source, preset)
    scan = await scan_cluster(read)
    _require_objects(source, scan)
    policy, views = scan.fleet.policy, scan.fleet.views
    hardware = {name: _hardware(scan, view) for name, view in views.items()}
    before = [_as_if_on(view, hardware[name][0]) for name, view in views.items()]
    hardware = {name: each for name, each in hardware.items() if views[name].pool}
    settling = Settling(before, CatalogReader(scan.cache).read(), time.time())
    settling.run(NAME, policy[NAME])
    after = settling.nodes

    awake = [name for name in hardware if after[name].state.phase is Phase.AWAKE]
    findings = {
        name: [
            f for f in scan.findings(views[name]) if f.blocker.why.reason is not Reason.NO_DEVICE
        ]
        for name in awake
        if not views[name].state.fenced
    }
    diagnosis = Diagnosis(scan, findings)
    blocked = [name for name, found in findings.items() if found]
    verdicts = blocker_costs(after.values(), diagnosis.blockers, policy, blocked)
    # Pods may move to a node of the control plane, and draw their watts there.
    saved = _watts(before) - _watts(after.values())
    estimate = Estimate(
        source.server,
        "Snapshot",
        hardware,
        len(hardware) - len(awake),
        _watts([node for node in before if node.pool]),
        _over_loads(saved, after.values(), blocked),
        [
            _ONE_MOMENT,
            f"Pods are moved as the preset {preset} allows, and sized by their requests.",
        ],
        sleepers=sorted(hardware.keys() - set(awake)),
        blockers=diagnosis.owners_json(verdicts),
        gaps=[*gaps(source, read, scan.cache), *_about_workers([views[n] for n in hardware])],
    )
    # A Job ends by itself, and a replay has it run where it began.
    lasting = {
        name
        for name, whys in diagnosis.blockers.items()
        if any(why.reason is not Reason.RUNNING_JOB for why in whys)
    }
    return Reading(estimate, lasting)


def _require_objects(source: Client, scan: ClusterScan) -> None:
    if not isinstance(source, Dump):
        return
    for kind, watch in (("Node", scan.cache.nodes), ("running or pending Pod", scan.cache.pods)):
        if not watch.items:
            unreadable = "".join(
                f" that can be read: {bad.why.message}" for bad in [*watch.aside][:1]
            )
            raise BadInputError(
                f"{source.server}: has no {kind}{unreadable}; "
                "`wattnap estimate --help` has the command that makes a dump"
            )


def _hardware(scan: ClusterScan, view: NodeView) -> tuple[Profile, Source]:
    device = scan.fleet.device_of(view.name)
    if device and device.profile.idle_watts != device.entry.profile.idle_watts:
        return device.profile, Source.MEASURED
    if device and device.profile.trusted:
        return device.profile, Source.DECLARED
    return guess_profile(view.allocatable, view.labels), Source.GUESSED


def _as_if_on(view: NodeView, profile: Profile) -> NodeView:
    """Count a node that Wattnap has put to sleep as awake, to compare with always on."""
    usable = view.usable or view.state.fenced
    return replace(view, profile=profile, state=DeviceState(), usable=usable)


def _watts(nodes: Collection[NodeView]) -> float:
    return sum(
        n.profile.off_watts if n.state.phase is Phase.ASLEEP else n.profile.watts_at(cpu_load(n))
        for n in nodes
    )


def _over_loads(saved: float, nodes: Collection[NodeView], blocked: Collection[str]) -> Range:
    workers = [node for node in nodes if node.pool]
    busy = [node for node in workers if node.workload]
    asleep = sum(node.state.phase is Phase.ASLEEP for node in workers)
    woken = min(math.ceil(len(busy) / 2), asleep)
    freed = [node for node in busy if node.name not in blocked][: len(busy) // 3]
    more = sum(node.profile.idle_watts - node.profile.off_watts for node in freed)
    return saved * (1 - woken / (asleep or 1)), saved, saved + more


def _about_workers(workers: list[NodeView]) -> list[str]:
    if not workers:
        return ["The cluster has no worker, and a node of the control plane never sleeps."]
    if virtual := sum(node.labels.get(_VIRTUAL) == "true" for node in workers):
        return [f"Of the workers, {virtual:,} are virtual. They save little while their hosts run."]
    return []
