"""Whether Wattnap's verdict on a pod and a node is that of the real kube-scheduler."""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Callable

from wattnap.core.model.constraints import node_matches, tolerates
from wattnap.kube.cache import Cache
from wattnap.kube.client.rest import connect
from wattnap.kube.convert.nodes import CORDON
from wattnap_sim.lab.lab import Lab
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.fit.clusters import NODES, machines, random_site
from wattnap_sim.studies.benchmarks.fit.pods import random_pod, resident_pod
from wattnap_sim.studies.benchmarks.fit.verdicts import Fit, VerdictCollector, Verdicts
from wattnap_sim.studies.result import Result, Target

_CASES_PER_CLUSTER = 100
_RESIDENTS = 6
_MOST_SHOWN = 10
# These filters run after the one that turns away every node but the pod's own, or before any node
# is looked at. So their words in the scheduler's message are about that one node.
_PHRASES = {
    "VolumeRestrictions": ("ReadWriteOncePod", "no available disk"),
    "NodeVolumeLimits": ("max volume count",),
    "VolumeZone": ("no available volume zone",),
    "VolumeBinding": (
        "PersistentVolume",
        "persistentvolumeclaim",
        "volume node affinity",
        "persistent volumes to bind",
        "enough free storage",
    ),
    "PodTopologySpread": ("topology spread",),
    "InterPodAffinity": ("pod affinity rules", "anti-affinity rules"),
    "DynamicResources": ("cannot allocate", "resourceclaim", "device class"),
}
FILTERS = (
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    *_PHRASES,
)


def refused_by(outcome: Verdicts) -> str:
    """Return the name of the scheduler's filter that refused the pod.

    The scheduler's message adds up the reasons of all nodes, so for the first few filters the node
    has to be inspected to tell which reason is its own.
    """
    message, needs, node = outcome.refusal or "", outcome.pod.needs, outcome.node
    for name, phrases in _PHRASES.items():
        if any(phrase in message for phrase in phrases):
            return name
    if CORDON in node.taints and not tolerates(needs.tolerations, (CORDON,)):
        return "NodeUnschedulable"
    if not tolerates(needs.tolerations, node.taints):
        return "TaintToleration"
    if not node_matches(needs.node_affinity, node.name, node.labels):
        return "NodeAffinity"
    if any(port.clashes(taken) for port in needs.host_ports for taken in node.host_ports):
        return "NodePorts"
    return "NodeResourcesFit"


def disagrees(outcome: Verdicts) -> bool:
    """Return whether Wattnap's verdict contradicts the scheduler's.

    Where Wattnap names something that it does not model, its yes means only that it may fit.
    """
    if outcome.refusal is None:
        return not outcome.admitted
    return outcome.admitted and not outcome.pod.needs.unmodelled


async def compare(
    lab: Lab, cases: int, seed: int, fit_of: Callable[[Cache], Fit], progress: harness.Progress
) -> list[Verdicts]:
    """Put generated pods before Wattnap and the scheduler, and return both verdicts on each.

    The lab must have the machines of `clusters.machines`, and no pool.
    """
    rng, outcomes = random.Random(seed), []
    async with connect(lab.kubeconfig) as client:
        minor = int((await client.get("/version"))["gitVersion"].split(".")[1])
        collector = VerdictCollector(client, fit_of)
        following = asyncio.create_task(collector.cache.run())
        try:
            for first in range(0, cases, _CASES_PER_CLUSTER):
                last = min(first + _CASES_PER_CLUSTER, cases)
                progress(f"Cases {first + 1} to {last} of {cases}")
                site = random_site(rng, f"cluster-{first // _CASES_PER_CLUSTER}", minor)
                await collector.set_up(site)
                for number in range(_RESIDENTS):
                    await collector.create(resident_pod(rng, site, f"resident-{number}"))
                for number in range(first, last):
                    node = rng.choice(NODES)
                    manifest = random_pod(rng, site, f"case-{number + 1}", node)
                    outcomes.append(outcome := await collector.judge(manifest, node))
                    if disagrees(outcome):
                        progress(_describe(outcome))
        finally:
            following.cancel()
            await asyncio.wait([following])
    return outcomes


def _describe(outcome: Verdicts) -> str:
    ours = "admits" if outcome.admitted else "refuses"
    return (
        f"Wattnap {ours} {outcome.pod.key} on {outcome.node.name}. The scheduler says: "
        f"{outcome.refusal or 'it fits'}. The pod: {json.dumps(outcome.manifest['spec'])}"
    )


def run_fit(
    cases: int, seed: int, fit_of: Callable[[Cache], Fit], progress: harness.Progress
) -> Result:
    """Compare the verdicts in a lab of its own, and count the disagreements."""
    with harness.temporary_lab(machines(), progress) as lab:
        version = lab.api("GET", "/version")["gitVersion"]
        outcomes = asyncio.run(compare(lab, cases, seed, fit_of, progress))
    refusals = Counter(refused_by(each) for each in outcomes if each.refusal is not None)
    wrong = [each for each in outcomes if disagrees(each)]
    unsure = [each for each in outcomes if each.admitted and each.pod.needs.unmodelled]
    rows = [
        ("cases", "In all", len(outcomes)),
        ("boundCases", "Bound by the scheduler", len(outcomes) - refusals.total()),
        *((f"refusedBy{name}Cases", f"Refused by {name}", refusals[name]) for name in FILTERS),
        ("unmodelledCases", "Wattnap said that it may fit, and why it cannot tell", len(unsure)),
        (
            "unmodelledRefusedCases",
            "Of those, refused by the scheduler",
            sum(each.refusal is not None for each in unsure),
        ),
        ("disagreements", "Disagreements", len(wrong)),
    ]
    return Result(
        name="fit",
        title="Whether a pod fits a node: Wattnap beside kube-scheduler",
        settings={"cases": cases, "nodes": len(NODES), "seed": seed, "kubernetes": version},
        figures={key: count for key, _, count in rows},
        table=[("", "cases"), *((label, str(count)) for _, label, count in rows)],
        targets=(Target("disagreements", below=1),),
        notes=(
            "The control plane is real, and the kubelets and the CSI drivers are simulated.",
            "The filter NodeName refuses nothing, since a pod that names its node never reaches "
            "the scheduler. Each cluster starts with some such pods.",
            *map(_describe, wrong[:_MOST_SHOWN]),
        ),
    )
