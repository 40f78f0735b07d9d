"""Bursts of pods on a lab of three generations, placed with the extender and without it.

Both use the chart's second scheduler, which scores every node. A burst is a new ReplicaSet, and
is timed from its first binding to its last, as a watch shows them.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from wattnap.assets import asset_dir
from wattnap.kube.client.node_marks import AVOID, NODES, has_taint
from wattnap.kube.client.rest import Client, Json, connect
from wattnap.kube.client.watch import Watch
from wattnap.kube.types.objects import Node
from wattnap.kube.types.pods import Pod
from wattnap_sim.lab.directory import RELEASE
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec
from wattnap_sim.lab.nodes.manifests import GROUP
from wattnap_sim.studies import harness
from wattnap_sim.studies.generations import GENERATIONS, LABEL, R730

PODS_PER_BEST_NODE = 8
_REPLICA_SETS = "/apis/apps/v1/namespaces/default/replicasets"
_SCHEDULER_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/wattnap-scheduler"
# No node sleeps, so each burst has the whole fleet to choose from.
_POLICY = {"sleep": {"idleTimeout": "1d"}}
_VALUES = {"scheduler": {"enabled": True}, "pollInterval": "30m"}
_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Burst:
    """The speed at which one burst of pods was bound, and the nodes that it used."""

    pods_per_second: float
    on_best_percent: float
    nodes_used: int


def fleet(nodes: int) -> list[MachineSpec]:
    """Return machines of three generations, a third of each.

    A generation's names are adjacent, because shuffled names would hide any sampling.
    """
    kinds = (GENERATIONS[number * len(GENERATIONS) // nodes] for number in range(nodes))
    return [kind.machine(f"{kind.name}-{number:04}") for number, kind in enumerate(kinds)]


def _replica_set(name: str, pods: int) -> Json:
    requests = {"cpu": str(R730.threads // PODS_PER_BEST_NODE)}
    container = {"name": "work", "image": "work", "resources": {"requests": requests}}
    spec = {"containers": [container], "schedulerName": "wattnap-scheduler"}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    controller = {"replicas": pods, "selector": {"matchLabels": {"app": name}}}
    return {"metadata": {"name": name}, "spec": controller | {"template": template}}


class _Bench:
    def __init__(self, lab: Lab, client: Client, machines: Sequence[MachineSpec]) -> None:
        self._lab, self._client = lab, client
        self._generation = {machine.name: machine.labels[LABEL] for machine in machines}
        self._bound: dict[str, tuple[float, str]] = {}
        self.pods = Watch(client, harness.PODS, Pod, self._on_pod)
        self.nodes = Watch(client, NODES, Node, lambda *_: None)

    def _on_pod(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and pod.spec.node_name:
            self._bound.setdefault(pod.metadata.uid, (time.monotonic(), pod.spec.node_name))

    async def enrol(self) -> None:
        for generation in GENERATIONS:
            await self._client.create(f"{GROUP}/powerprofiles", generation.manifest())
        for name, profile in self._generation.items():
            await self._client.patch(f"{harness.DEVICES}/{name}", {"spec": {"profile": profile}})
        await harness.enforce(self._client, _POLICY, min_awake=0)

    def _at_rest(self) -> bool:
        nodes = self.nodes.items
        tainted = (
            has_taint(nodes[n], AVOID) == (g != R730.name) for n, g in self._generation.items()
        )
        return not self.pods.items and all(tainted)

    async def burst(self, name: str, pods: int) -> Burst:
        await harness.wait_until(self._at_rest, "the soft taints", _PATIENCE_SECONDS)
        self._bound.clear()
        await self._client.create(_REPLICA_SETS, _replica_set(name, pods))
        await harness.wait_until(lambda: len(self._bound) >= pods, "bindings", _PATIENCE_SECONDS)
        times, homes = zip(*self._bound.values(), strict=True)
        await self._client.request("DELETE", f"{_REPLICA_SETS}/{name}")
        await self._client.request("DELETE", harness.PODS, params={"gracePeriodSeconds": "0"})
        on_best = sum(self._generation[home] == R730.name for home in homes)
        rate = (len(times) - 1) / (max(times) - min(times))
        return Burst(rate, 100 * on_best / len(homes), len(set(homes)))

    async def use_extender(self, used: bool) -> None:
        """Turn the extender on or off, and wait until the reconfigured scheduler leads."""
        before = await self._leader()
        upgrade = ("upgrade", RELEASE, asset_dir("charts") / "wattnap", f"--namespace={NAMESPACE}")
        values = ("--reuse-values", f"--set=scheduler.extender={str(used).lower()}")
        await asyncio.to_thread(self._lab.helm, *upgrade, *values)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while await self._leader() in (before, ""):
                await asyncio.sleep(0.5)

    async def _leader(self) -> str:
        return str((await self._client.get(_SCHEDULER_LEASE))["spec"].get("holderIdentity", ""))


async def _measure(
    lab: Lab, machines: Sequence[MachineSpec], pods: int, rounds: int, say: harness.Progress
) -> dict[str, list[Burst]]:
    bursts: dict[str, list[Burst]] = {"extender": [], "stock": []}
    async with connect(lab.kubeconfig, None) as client:
        bench = _Bench(lab, client, machines)
        say("Giving each machine its profile")
        await bench.enrol()
        async with harness.following(bench.pods, bench.nodes):
            for name, measured in bursts.items():
                if name == "stock":
                    await bench.use_extender(False)
                for number in range(1, rounds + 1):
                    say(f"Burst {number} of {rounds}: {pods} pods, {name}")
                    measured.append(await bench.burst(f"{name}-{number}", pods))
    return bursts


def run_bursts(nodes: int, pods: int, rounds: int, say: harness.Progress) -> dict[str, list[Burst]]:
    """Start a lab, and time bursts of pods with the extender and without it."""
    machines = fleet(nodes)
    with harness.temporary_lab(machines, say, _VALUES) as lab:
        return asyncio.run(_measure(lab, machines, pods, rounds, say))
