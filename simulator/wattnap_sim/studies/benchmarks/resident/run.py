"""Measures the draw of clusters full of resident software, beside the least possible.

Each site runs in a lab of its own for each preset. The real scheduler places the pods while every
node is on. Then a pool is enforced, and the meters are read once nothing has changed for a while.
"""

import asyncio
import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass

from wattnap.kube.client.rest import Client, Json, connect
from wattnap.kube.client.watch import Watch
from wattnap.kube.convert.disruption import is_ready
from wattnap.kube.types.objects import Custom
from wattnap.kube.types.pods import Pod
from wattnap_sim.lab.lab import Lab, State
from wattnap_sim.lab.software import apps
from wattnap_sim.lab.software.longhorn import Longhorn
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.resident.optimum import (
    ATTACH_LIMIT,
    INSTANCE_MANAGER,
    least_watts,
)
from wattnap_sim.studies.benchmarks.resident.sites import Site, choose_sites
from wattnap_sim.studies.result import Result, Target

PRESETS = ("Standard", "Cautious")
_SLEEP = {"strategy": "Timeout", "idleTimeout": "5s", "minAwakeTime": "0s"}
_DEFAULT_MAX_SLEEPS = "10%"
_QUIET_SECONDS = 25
_PATIENCE_SECONDS = 900
_TARGET_PERCENT = 5
_NOTES = (
    "The control plane and the scheduler are real. The machines and their watts are simulated, "
    "and so are the CSI attacher and Longhorn's manager.",
    "The optimum is proven by HiGHS. It keeps Jobs where they began, Longhorn's replicas awake, "
    "and replicas that ask to be apart on two nodes.",
    "The policy has the default limits, and an idle timeout of 5 s. The scheduler breaks ties at "
    "random, so the seed does not fix where the pods begin.",
)


@dataclass(frozen=True)
class SiteResult:
    """The watts and the evictions with which one site ended under one preset."""

    always_on_watts: float
    watts: float
    least_watts: float
    awake: int
    evictions: int
    evicted_again: int
    """The evictions of pods that had themselves replaced an evicted pod."""
    harmed: int
    seconds: float
    estimated_saved_watts: float = 0
    """What `wattnap estimate` said before the pool was made."""

    @property
    def gap_percent(self) -> float:
        """The percentage by which the measured draw exceeds the optimum."""
        return 100 * (self.watts / self.least_watts - 1)


class SiteRun:
    """Follows the pods and devices of a site's lab."""

    def __init__(self, lab: Lab, client: Client, site: Site) -> None:
        self._lab, self._client, self._site = lab, client, site
        self._changed_at = time.monotonic()
        self._gone: set[str] = set()
        self.pods = Watch(client, apps.PODS, Pod, self._on_pod)
        self.devices = Watch(client, harness.DEVICES, Custom, self._on_device)

    @property
    def evictions(self) -> int:
        """How many of the site's pods have gone so far."""
        return len(self._gone)

    async def started(self) -> None:
        """Wait until all the site's pods are Ready."""
        await harness.wait_until(lambda: self._at_rest(2), "the pods to start", _PATIENCE_SECONDS)

    async def enforce(self, preset: str) -> None:
        """Put the nodes in a pool with this preset."""
        policy = {"sleep": _SLEEP, "drain": {"preset": preset}}
        await harness.enforce(self._client, policy, 1, _DEFAULT_MAX_SLEEPS)

    async def measure(self, preset: str) -> SiteResult:
        """Let the site settle under the preset."""
        await self.started()
        first = {pod.metadata.uid for pod in self._workload()}
        least = await asyncio.to_thread(least_watts, self._site, self._jobs())
        always_on = sum(machine.watts for machine in self._lab.machines().values())
        asking = "estimate", f"--preset={preset}", f"--kubeconfig={self._lab.kubeconfig}"
        estimate = await asyncio.to_thread(harness.wattnap_json, *asking)
        began = self._changed_at = time.monotonic()
        await self.enforce(preset)
        await harness.wait_until(
            lambda: self._at_rest(_QUIET_SECONDS), "the cluster to settle", _PATIENCE_SECONDS
        )
        machines = self._lab.machines().values()
        return SiteResult(
            always_on_watts=always_on,
            watts=sum(machine.watts for machine in machines),
            least_watts=least,
            awake=sum(machine.state is State.RUNNING for machine in machines),
            evictions=self.evictions,
            evicted_again=len(self._gone - first),
            harmed=sum(
                pod.startswith(apps.NAMESPACE) for e in self._lab.record() for pod in e.pods
            ),
            seconds=self._changed_at - began,
            estimated_saved_watts=estimate["savedWatts"],
        )

    def _workload(self) -> list[Pod]:
        return [pod for pod in self.pods.items.values() if not apps.is_daemon(pod)]

    def _jobs(self) -> dict[str, Counter[str]]:
        homes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for pod in self._workload():
            homes[pod.metadata.labels["app"]][pod.spec.node_name] += 1
        return homes

    def _at_rest(self, quiet_seconds: float) -> bool:
        wanted = sum(app.replicas for app in self._site.apps)
        phases = {device.status.get("phase") for device in self.devices.items.values()}
        return (
            sum(map(is_ready, self._workload())) == len(self._workload()) == wanted
            and phases <= {"Awake", "Asleep"}
            and time.monotonic() >= self._changed_at + quiet_seconds
        )

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod and not apps.is_daemon(pod):
            self._changed_at = time.monotonic()
            if new is None:
                self._gone.add(pod.metadata.uid)

    def _on_device(self, old: Custom | None, new: Custom | None) -> None:
        if not (old and new) or old.status.get("phase") != new.status.get("phase"):
            self._changed_at = time.monotonic()


def _csi_nodes(site: Site) -> list[Json]:
    drivers = sorted({app.driver for app in site.apps if app.driver})
    limit = {"allocatable": {"count": ATTACH_LIMIT}}
    return [
        {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node}}
        | {"spec": {"drivers": [{"name": name, "nodeID": node} | limit for name in drivers]}}
        for node in site.machines
    ]


@contextlib.asynccontextmanager
async def following_site(lab: Lab, site: Site) -> AsyncIterator[SiteRun]:
    """Watch the site's lab during a `with` block."""
    async with connect(lab.kubeconfig, None) as client:
        run = SiteRun(lab, client, site)
        async with harness.following(run.pods, run.devices):
            yield run


@contextlib.contextmanager
def site_lab(site: Site) -> Iterator[Lab]:
    """Run a lab with the site's machines and software during a `with` block."""
    machines = site.machines
    specs = [spec for spec, _ in machines.values()]
    with harness.temporary_lab(specs, lambda _: None) as lab, contextlib.ExitStack() as stack:
        lab.apply(*(model.profile() for model, _ in site.fleet), *_csi_nodes(site))
        for name, (_, model) in machines.items():
            lab.api("PATCH", f"{harness.DEVICES}/{name}", {"spec": {"profile": model.name}})
        if site.longhorn_holders:
            cpu = f"{INSTANCE_MANAGER.millicpus}m"
            stack.enter_context(Longhorn(lab, list(machines), site.longhorn_holders, cpu))
        lab.apply(*apps.manifests(site.apps))
        yield lab


def run_site(site: Site, preset: str, say: harness.Progress) -> SiteResult:
    """Run the site in a new lab until it has settled under the preset."""

    async def measure(lab: Lab) -> SiteResult:
        async with following_site(lab, site) as run:
            return await run.measure(preset)

    say(f"{site.name} under {preset}")
    with site_lab(site) as lab:
        return asyncio.run(measure(lab))


def run_resident(names: Sequence[str], seed: int, say: harness.Progress) -> Result:
    """Run the named sites, or all of them, under both presets."""
    sites = choose_sites(names)
    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [
        ("Site", "Preset", "On", "All on", "Drawn", "Optimum", "Above", "Evicted", "Again")
    ]
    for site in sites:
        for preset in PRESETS:
            end = run_site(site, preset, say)
            prefix = f"{site.name}{preset}"
            figures |= {
                f"{prefix}AlwaysOnWatts": round(end.always_on_watts, 1),
                f"{prefix}Watts": round(end.watts, 1),
                f"{prefix}OptimumWatts": round(end.least_watts, 1),
                f"{prefix}GapPercent": round(end.gap_percent, 2),
                f"{prefix}AwakeNodes": end.awake,
                f"{prefix}Evictions": end.evictions,
                f"{prefix}RepeatedEvictions": end.evicted_again,
                f"{prefix}HarmedPods": end.harmed,
                f"{prefix}SettledSeconds": round(end.seconds, 1),
            }
            watts = (f"{w:.0f} W" for w in (end.always_on_watts, end.watts, end.least_watts))
            counts = f"{end.gap_percent:.1f}%", str(end.evictions), str(end.evicted_again)
            table.append((site.name, preset, f"{end.awake}/{len(site.machines)}", *watts, *counts))
    return Result(
        "resident",
        "The watts of clusters with resident software, beside the optimum",
        {"sites": " ".join(site.name for site in sites), "seed": seed},
        figures,
        table,
        tuple(Target(f"{site.name}StandardGapPercent", _TARGET_PERCENT) for site in sites),
        _NOTES,
    )
