"""Rebuilds a recording from what kube-state-metrics has left in Prometheus.

It needs version 2 or later, and only metrics that are on by default.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from wattnap.errors import BadInputError
from wattnap.signals.past import Server, in_windows
from wattnap.signals.prometheus import QuerySample
from wattnap_sim.replay.traces import entries
from wattnap_sim.replay.traces.trace import GPU

MOST_PODS = 2_000_000
_LONGEST_STEP_SECONDS = 60
_LEAST_STEPS = 200
_LEAST_COVERAGE = 0.95
_REQUESTS = "kube_pod_container_resource_requests"
_ALLOCATABLE = "kube_node_status_allocatable"
# What each metric is needed for.
_REQUIRED = {
    "kube_pod_info": "no pod is known",
    "kube_pod_status_phase": "it is unknown when pods ran",
    _REQUESTS: "every pod would seem to need no room",
}
_OPTIONAL = {
    "kube_pod_created": "a pod is taken to arrive when it starts",
    "kube_pod_start_time": "a pod is taken to start when it is created",
    "kube_node_role": "every node counts as a worker, so the saving may be too high",
}

Window = dict[str, list[QuerySample]]
"""The answers for one window, by metric."""


@dataclass(slots=True)
class _Pod:
    namespace: str = ""
    node: str = ""
    daemon: str = ""
    """The key of its DaemonSet, or for a static pod its own."""
    replicated: bool = False
    times: dict[str, float] = field(default_factory=dict)
    """By the metric that gave them."""
    requests: entries.Amounts = field(default_factory=dict)


@dataclass
class History:
    """A cluster's past as the lines of a recording, and what the metrics did not tell."""

    lines: list[entries.Entry]
    gaps: list[str]


async def read_history(
    server: Server, end: float, seconds: int, progress: Callable[[float], object]
) -> History:
    """Read the span before `end`. `progress` hears the share that is done."""
    step = max(1, min(_LONGEST_STEP_SECONDS, seconds // _LEAST_STEPS))
    reader = _Reader(server, step)
    async for left, window in in_windows(reader.ask, end, seconds, step):
        reader.take(window)
        progress(1 - left / seconds)
    gaps = list(reader.gaps(seconds))
    return History(sorted(reader.lines(), key=lambda line: line.time), gaps)


class _Reader:
    def __init__(self, server: Server, step: int) -> None:
        self._server, self._step = server, step
        self._pods: defaultdict[str, _Pod] = defaultdict(_Pod)
        self._nodes: dict[str, entries.Amounts] = {}
        self._ever: set[str] = set()
        self._control_plane: set[str] = set()
        self._seen: set[str] = set()
        self._first, self._last, self._covered_seconds = math.inf, -math.inf, 0.0

    async def ask(self, end: float, seconds: int) -> Window:
        """Each query takes the maximum, which also merges the replicas of a Prometheus."""
        series, steps = self._server.series, f"[{seconds}s:{self._step}s]"

        def latest(metric: str, by: str, *matchers: str) -> str:
            return f"max by ({by}) (max_over_time({series(metric, *matchers)}[{seconds}s]))"

        cpus = series(_ALLOCATABLE, 'resource="cpu"')
        scraped = f"max by (cluster) (timestamp({cpus}))"
        window = {"last": await self._server.query(f"max_over_time({scraped}{steps})", end)}
        if not window["last"]:
            return {}
        active = series("kube_pod_status_phase", 'phase=~"Pending|Running"')
        owned = "uid, namespace, node, created_by_kind, created_by_name"
        queries = {
            "first": f"min_over_time({scraped}{steps})",
            "steps": f"count_over_time({scraped}{steps})",
            _ALLOCATABLE: latest(_ALLOCATABLE, "node, resource"),
            "kube_node_role": latest("kube_node_role", "node, role"),
            "kube_pod_info": latest("kube_pod_info", owned),
            "kube_pod_created": latest("kube_pod_created", "uid"),
            "kube_pod_start_time": latest("kube_pod_start_time", "uid"),
            "kube_pod_completion_time": latest("kube_pod_completion_time", "uid"),
            "kube_pod_status_phase": (
                f"max by (uid) (max_over_time((timestamp({active}) and {active} == 1){steps}))"
            ),
            _REQUESTS: f"sum by (uid, resource) ({latest(_REQUESTS, 'uid, container, resource')})",
        }
        return window | {key: await self._server.query(q, end) for key, q in queries.items()}

    def take(self, window: Window) -> None:
        if not window:
            return
        if len(window["last"]) > 1:
            names = sorted(each.labels.get("cluster", "") for each in window["last"])
            raise BadInputError(
                f"{self._server.name} has the clusters {', '.join(names[:10])}; "
                f"choose one with --prometheus-selector 'cluster=\"{names[-1]}\"'"
            )
        self._seen.update(metric for metric, samples in window.items() if samples)
        self._last = window["last"][0].value
        self._first = min([self._first, *(each.value for each in window["first"])])
        self._covered_seconds += sum(each.value for each in window["steps"]) * self._step
        self._take_nodes(window)
        self._take_pods(window)

    def _take_nodes(self, window: Window) -> None:
        nodes: defaultdict[str, entries.Amounts] = defaultdict(dict)
        for labels, value in window[_ALLOCATABLE]:
            nodes[labels.get("node", "")] |= _amount(labels, value)
        self._nodes = dict(nodes) or self._nodes
        self._ever.update(nodes)
        self._control_plane.update(
            labels.get("node", "")
            for labels, _ in window["kube_node_role"]
            if labels.get("role") in ("control-plane", "master", "etcd")
        )

    def _take_pods(self, window: Window) -> None:
        for labels, _ in window["kube_pod_info"]:
            if not (uid := labels.get("uid")):
                raise BadInputError(
                    f"{self._server.name}: kube_pod_info has no label uid; "
                    "that takes kube-state-metrics 2 or later, with the label kept"
                )
            pod = self._pods[uid]
            pod.namespace, pod.node = labels.get("namespace", ""), labels.get("node", pod.node)
            kind = labels.get("created_by_kind")
            pod.replicated = kind in ("ReplicaSet", "StatefulSet", "ReplicationController")
            if kind in ("DaemonSet", "Node"):
                name = labels.get("created_by_name", "") if kind == "DaemonSet" else uid
                pod.daemon = f"{pod.namespace}/{name}"
        if len(self._pods) > MOST_PODS:
            raise BadInputError(f"--since: the span has more than {MOST_PODS:,} pods; shorten it")
        for metric in ("created", "start_time", "completion_time", "status_phase"):
            for labels, value in window[f"kube_pod_{metric}"]:
                if (known := self._pods.get(labels.get("uid", ""))) and math.isfinite(value):
                    known.times[metric] = value
        for labels, value in window[_REQUESTS]:
            if known := self._pods.get(labels.get("uid", "")):
                known.requests |= _amount(labels, value)

    def gaps(self, seconds: int) -> Iterator[str]:
        name = self._server.name
        if not self._nodes:
            raise BadInputError(
                f"{name} has no {self._server.series(_ALLOCATABLE)} in that span; "
                "does it scrape kube-state-metrics?"
            )
        for metric in (each for each in _REQUIRED if each not in self._seen):
            raise BadInputError(f"{name} has no {metric}, without which {_REQUIRED[metric]}")
        if not {"kube_pod_created", "kube_pod_start_time"} & self._seen:
            raise BadInputError(f"{name} has neither kube_pod_created nor kube_pod_start_time")
        for metric in (each for each in _OPTIONAL if each not in self._seen):
            yield f"There is no {metric}: {_OPTIONAL[metric]}."
        span = self._last - self._first
        if span < _LEAST_COVERAGE * seconds:
            yield f"The metrics cover only {span / seconds:.0%} of --since. The rest is left out."
        if self._covered_seconds < _LEAST_COVERAGE * span:
            yield (
                f"The metrics are missing for {1 - self._covered_seconds / span:.0%} of the time. "
                "Pods that ran only then are not seen, so the saving may be too high."
            )
        if gone := len(self._ever - self._nodes.keys()):
            yield f"Of the nodes, {gone:,} have left. Their pods run on those that are there now."

    def lines(self) -> Iterator[entries.Entry]:
        first, last = self._first, self._last
        workers = {n: a for n, a in self._nodes.items() if n not in self._control_plane}
        yield from (entries.Node(first, name, amounts) for name, amounts in workers.items())
        for uid, pod in self._pods.items():
            times = pod.times
            created = times.get("created", times.get("start_time"))
            if created is None or not pod.node or pod.node in self._control_plane:
                continue
            started = max(times.get("start_time", created), created)
            ended = max(times.get("status_phase", started), started) + self._step / 2
            # A container that has restarted leaves a completion time too.
            if times.get("completion_time", -math.inf) >= ended - self._step / 2:
                ended = times["completion_time"]
            elif "status_phase" not in times:
                ended = min(ended, times.get("completion_time", ended))
            if pod.daemon and ended >= last - self._step:
                yield entries.Daemon(first, pod.node, pod.daemon, pod.requests | {"pods": 1})
            elif not pod.daemon and first < ended and started < last:
                yield entries.Arrived(max(created, first), uid, pod.namespace, pod.requests)
                # The metrics show no blockers, so replicas begin packed instead of being moved.
                node = pod.node if started < first and not pod.replicated else ""
                yield entries.Started(max(started, first), uid, node)
                yield entries.Finished(min(max(ended, started + 1), last), uid)
        yield entries.Tick(last)


def _amount(labels: dict[str, str], value: float) -> entries.Amounts:
    resource = labels.get("resource", "")
    name = GPU if resource.endswith("_gpu") else resource
    factor = {"cpu": 1000, GPU: 1000, "memory": 1, "pods": 1}.get(name, 0)
    return {name: round(value * factor)} if 0 < value * factor < 1e18 else {}
