"""Objects as `kubectl get -o json` prints them."""

import json


def node(name, cpus=8, labels=None, **allocatable):
    size = {"cpu": str(cpus), "memory": "32Gi", "pods": "110"} | allocatable
    labels = {"kubernetes.io/hostname": name} | (labels or {})
    status = {"allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
    return _object("v1", "Node", name, labels=labels) | {"status": status}


def pod(name, home, cpu="1", owner="ReplicaSet", phase="Running", **spec):
    owners = [{"kind": owner, "name": name, "uid": f"of-{name}", "controller": True}] * bool(owner)
    containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
    return _object("v1", "Pod", name, namespace="shop", ownerReferences=owners) | {
        "spec": {"nodeName": home, "containers": containers} | spec,
        "status": {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def _object(version, kind, name, **metadata):
    identity = {"name": name, "uid": f"{kind}-{name}", "resourceVersion": "1"}
    return {"apiVersion": version, "kind": kind, "metadata": identity | metadata}


def as_list(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List", "metadata": {}}


def write_dump(folder, *items):
    (path := folder / "dump.json").write_text(json.dumps(as_list(*items), indent=4))
    return path
