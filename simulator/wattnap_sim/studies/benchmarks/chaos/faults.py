"""Deals out the faults of `bench chaos`, and injects those of processes and hardware."""

import contextlib
import functools
import random
import signal
import time
import urllib.request
from collections import Counter

from wattnap_sim.lab.lab import NAMESPACE, Lab
from wattnap_sim.lab.processes import Process
from wattnap_sim.studies.benchmarks.chaos.load import Load
from wattnap_sim.studies.benchmarks.chaos.meddling import Fault, Meddling
from wattnap_sim.studies.benchmarks.chaos.repairs import Repairs
from wattnap_sim.studies.harness import DEVICES

_OVERLAPPING_SHARE = 0.25
_LONGEST_RESPITE_SECONDS = 5
_LONGER_THAN_THE_LEASE_SECONDS = 20
_OF_HARDWARE: dict[str, dict[str, object]] = {
    "BMC hangs": {"bmc_hangs": True},
    "BMC is down": {"bmc_down": True},
    "BMC is slow": {"bmc_delay_seconds": 3},
    "BMC lies: on": {"reported_power": "On"},
    "BMC lies: off": {"reported_power": "Off"},
    "node never boots": {"never_boots": True},
    "node ignores a shutdown": {"ignores_shutdown": True},
}


class FaultInjector:
    """Injects the faults in a shuffled order, so that even a short run has many kinds."""

    def __init__(self, lab: Lab, load: Load, rng: random.Random, *, spare_operator: bool) -> None:
        """With `spare_operator`, no fault ends the operator's process or takes its Lease."""
        self.done: Counter[str] = Counter()
        self.repairs = Repairs()
        self._lab, self._nodes, self._rng = lab, list(lab.machines()), rng
        self._deck: list[Fault] = []
        meddling = Meddling(lab, load, self.repairs, rng)
        self._faults = meddling.faults()
        self._faults += [functools.partial(self._break, name) for name in _OF_HARDWARE] * 2
        if not spare_operator:
            phases = ("Awake", "Draining", "Stopping", "Asleep", "Waking")
            self._faults += [functools.partial(self._kill_in, phase) for phase in phases]
            self._faults += [self._hand_over, self._freeze_leader, self._restart, self._stall]
            self._faults.append(meddling.interrupt_retire)

    def strike(self) -> None:
        """Inject the next fault.

        A fault waits for a target, such as a leader. If none comes, it is not counted.
        """
        if not self._deck:
            self._deck = self._rng.sample(self._faults, len(self._faults))
        fault = self._deck.pop()
        # An operator that is always down switches nothing, and so could do no harm.
        if self._rng.random() > _OVERLAPPING_SHARE:
            self.repairs.keep_trying(self._leader)
            time.sleep(self._rng.uniform(0, _LONGEST_RESPITE_SECONDS))
        if name := self.repairs.keep_trying(fault):
            self.done[name] += 1

    def _leader(self) -> Process | None:
        """Return the operator that leads, once it is at work."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for process in self._lab.processes("operator"):
            with contextlib.suppress(OSError), opener.open(f"{process.url}/metrics", None, 1) as r:
                if {b"wattnap_leader 1.0", b"wattnap_cache_fresh 1.0"} <= set(
                    r.read().split(b"\n")
                ):
                    return process
        return None

    def _kill_in(self, phase: str) -> str | None:
        # An empty node is Draining for only a moment, so this looks often.
        leader, deadline = self._leader(), time.monotonic() + 1
        while leader and time.monotonic() < deadline:
            devices = self._lab.api("GET", DEVICES)["items"]
            if any(device.get("status", {}).get("phase") == phase for device in devices):
                leader.send(signal.SIGKILL)
                return f"operator killed with a node {phase}"
            time.sleep(0.05)
        return None

    def _break(self, name: str) -> str:
        node = self._rng.choice(self._nodes)
        self._lab.set_faults(node, **_OF_HARDWARE[name])
        self.repairs.add(self._rng.uniform(5, 25), lambda: self._lab.set_faults(node))
        return name

    def _hand_over(self) -> str | None:
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/wattnap"
        if holder := self._lab.api("GET", lease)["spec"].get("holderIdentity"):
            self._lab.api("DELETE", f"/api/v1/namespaces/{NAMESPACE}/pods/{holder}")
        return "leader's pod deleted" if holder else None

    def _freeze_leader(self) -> str | None:
        """Stop the leader's process for longer than its Lease.

        It wakes up deposed, perhaps in the middle of a power-off.
        """
        if leader := self._leader():
            leader.send(signal.SIGSTOP)
            self.repairs.add(_LONGER_THAN_THE_LEASE_SECONDS, lambda: leader.send(signal.SIGCONT))
        return "leader frozen past its Lease" if leader else None

    def _restart(self) -> str | None:
        if not self._lab.processes("kube-apiserver"):
            return None
        self._lab.kill("kube-apiserver")
        return "API server restarted"

    def _stall(self) -> str | None:
        for server in self._lab.processes("kube-apiserver"):
            server.send(signal.SIGSTOP)
            try:
                time.sleep(self._rng.uniform(2, 6))
            finally:
                server.send(signal.SIGCONT)
            return "API server and its watches stalled"
        return None
