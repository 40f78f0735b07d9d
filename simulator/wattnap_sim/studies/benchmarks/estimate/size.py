"""Times `estimate` on a generated dump, beside Python's own reading of that file."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from wattnap.errors import WattnapError
from wattnap.kube.client.rest import Json
from wattnap_sim.lab.nodes import manifests
from wattnap_sim.studies.benchmarks.scale.cluster import machines
from wattnap_sim.studies.benchmarks.scale.load import deal

PODS_PER_NODE = 30
_TIME = "2026-01-01T00:00:00Z"


def _objects(nodes: int, seed: int) -> Iterator[Json]:
    """Yield the nodes and pods of `bench scale`, spread as the stock scheduler leaves them."""
    specs, head = machines(nodes), {"apiVersion": "v1"}
    for spec in specs:
        status = manifests.node_status(spec, spec.uuid, "v1.34.0", plugins_up=True)
        node: Json = manifests.node(spec, "bench") | head | {"kind": "Node", "status": status}
        node["metadata"]["uid"] = spec.uuid
        yield node
    dealt = deal(random.Random(seed), nodes * PODS_PER_NODE, nodes)
    for spec, apps in zip(specs, dealt, strict=True):
        for number, app in enumerate(apps):
            pod, name = app.manifest(app.name), f"{app.name}-{spec.name}-{number}"
            pod["metadata"] |= {"name": name, "uid": name, "creationTimestamp": _TIME}
            pod["spec"]["nodeName"] = spec.name
            yield pod | head | {"kind": "Pod", "status": _running(pod)}


def _running(pod: Json) -> Json:
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    state = {"ready": True, "started": True, "state": {"running": {"startedAt": _TIME}}}
    ids = {"containerID": "containerd://" + "0" * 64, "imageID": "sha256:" + "0" * 64}
    return {
        "phase": "Running",
        "startTime": _TIME,
        "conditions": [{"type": k, "status": "True", "lastTransitionTime": _TIME} for k in kinds],
        "containerStatuses": [
            {key: each[key] for key in ("name", "image", "resources", "volumeMounts")} | state | ids
            for each in pod["spec"]["containers"]
        ],
    }


def write_dump(path: Path, nodes: int, seed: int) -> None:
    """Write the cluster as kubectl would, indented by four spaces."""
    with path.open("w") as file:
        file.write('{\n    "apiVersion": "v1",\n    "kind": "List",\n    "items": [')
        for number, item in enumerate(_objects(nodes, seed)):
            text = "\n" + json.dumps(item, indent=4)
            file.write("," * bool(number) + text.replace("\n", "\n        "))
        file.write("\n    ]\n}\n")


def _cost(*arguments: str) -> tuple[float, float, bytes]:
    """Return the seconds and the peak megabytes of a run of Python, and what it printed."""
    began = time.monotonic()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as child:
        printed = child.stdout.read() if child.stdout else b""
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise WattnapError(f"python {' '.join(arguments)} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.monotonic() - began, usage.ru_maxrss * unit / 1e6, printed


def measure_size(nodes: int, seed: int) -> dict[str, float]:
    """Return the figures for a cluster of this many nodes."""
    with tempfile.TemporaryDirectory(prefix="wattnap-") as folder:
        write_dump(dump := Path(folder) / "dump.json", nodes, seed)
        seconds, megabytes, printed = _cost("-m", "wattnap", "estimate", f"-f{dump}", "-ojson")
        loading = _cost("-c", "import json, sys; json.load(open(sys.argv[1]))", str(dump))
        return {
            "dumpMegabytes": round(dump.stat().st_size / 1e6),
            "couldSleepNodes": json.loads(printed)["couldSleep"],
            "estimateSeconds": round(seconds, 1),
            "estimateMegabytes": round(megabytes),
            "jsonLoadSeconds": round(loading[0], 1),
            "jsonLoadMegabytes": round(loading[1]),
        }
