"""The objects that stand for the lab's machines on a cluster."""

from wattnap.kube.client.rest import Json
from wattnap_sim.lab.hardware.spec import CONTROL_PLANE, MachineSpec
from wattnap_sim.lab.nodes.pods import timestamp

LAB_LABEL = "wattnap.io/lab"
SIMULATED_BY = "lab.wattnap.io/simulated-by"
"""On a Node: which simulator is its kubelet. Not a label, which an experiment may remove."""
CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"
SECRET = "lab-bmc"
SSH_SECRET = "lab-ssh"
GROUP = "/apis/wattnap.io/v1alpha1"

_LABELS = {LAB_LABEL: "true"}
_CONTROLLER_ATTACHES = "volumes.kubernetes.io/controller-managed-attach-detach"

PROFILE: Json = {
    "apiVersion": "wattnap.io/v1alpha1",
    "kind": "PowerProfile",
    "metadata": {"name": "lab", "labels": _LABELS},
    "spec": {
        "offWatts": 5.8,
        "idleWatts": 115,
        "busyWatts": 242,
        "bootWatts": 139,
        "shutdownWatts": 119,
        "bootTime": "3s",
        "shutdownTime": "1s",
    },
}


def device(name: str, base_url: str) -> Json:
    """Return the PowerDevice of a machine, which points at its simulated BMC."""
    return {
        "apiVersion": "wattnap.io/v1alpha1",
        "kind": "PowerDevice",
        "metadata": {"name": name, "labels": _LABELS},
        "spec": {
            "nodeName": name,
            "profile": "lab",
            "redfish": {"url": f"{base_url}/{name}", "secretName": SECRET},
        },
    }


def outlet(name: str, base_url: str) -> Json:
    """Return a PowerDevice's `http` settings for an outlet of the simulated PDU."""
    url = f"{base_url}/_pdu/{name}"
    commands = {"powerOnURL": f"{url}/on", "powerOffURL": f"{url}/off", "statusURL": url}
    return commands | {"statePath": "state", "wattsPath": "watts", "secretName": SECRET}


def secret(username: str, password: str) -> Json:
    """Return the Secret that holds the BMC credentials."""
    return {
        "metadata": {"name": SECRET, "labels": _LABELS},
        "stringData": {"username": username, "password": password},
    }


def node(spec: MachineSpec, simulator: str) -> Json:
    """Return the Node that a machine registers, with its labels and taints."""
    labels = {"kubernetes.io/hostname": spec.name, "kubernetes.io/os": "linux"}
    labels["kubernetes.io/arch"] = "amd64"
    taints = []
    if spec.name == CONTROL_PLANE:
        labels[CONTROL_PLANE_ROLE] = ""
        taints.append({"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"})
    else:
        labels |= _LABELS
    annotations = {SIMULATED_BY: simulator, _CONTROLLER_ATTACHES: "true"}
    metadata = {"labels": labels | spec.labels, "annotations": annotations}
    return {"metadata": {"name": spec.name} | metadata, "spec": {"taints": taints}}


def node_status(spec: MachineSpec, boot_id: str, version: str, *, plugins_up: bool) -> Json:
    """Return the status of a Ready Node. Extended resources are 0 until `plugins_up`."""
    resources = {"cpu": str(spec.cpus), "memory": spec.memory, "pods": str(spec.max_pods)}
    resources["ephemeral-storage"] = "100Gi"
    # After a boot a kubelet zeroes extended resources until their plugins register again.
    resources |= {name: str(n if plugins_up else 0) for name, n in spec.extended_resources.items()}
    times = {"lastHeartbeatTime": timestamp(), "lastTransitionTime": timestamp()}
    conditions = (
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ("Ready", "True", "KubeletReady"),
    )
    return {
        "capacity": resources,
        "allocatable": resources,
        "conditions": [
            {"type": kind, "status": status, "reason": reason, "message": ""} | times
            for kind, status, reason in conditions
        ],
        "addresses": [{"type": "Hostname", "address": spec.name}],
        "nodeInfo": {
            "systemUUID": spec.uuid,
            "bootID": boot_id,
            "kubeletVersion": version,
            "operatingSystem": "linux",
            "architecture": "amd64",
            "osImage": "Wattnap lab",
        },
    }
