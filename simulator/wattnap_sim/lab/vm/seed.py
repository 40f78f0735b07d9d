"""The seed of one guest: the files that make it a node of this lab, unpacked at each boot.

Each guest has a user network of QEMU's to itself. It has no default route, so it reaches only this
host's loopback, and pods on different nodes cannot reach each other.
"""

import json
from dataclasses import dataclass
from importlib.resources import files
from string import Template

from wattnap_sim.lab.vm.images import PAUSE, archive

GUEST_ADDRESS = "10.0.2.15"
HOST_ADDRESS = "10.0.2.2"
"""Where a guest finds this host's 127.0.0.1."""
API_SERVICE_ADDRESS = "10.96.0.1"

_UNITS = "etc/systemd/system"
_TEMPLATES = {
    "containerd.toml": "etc/containerd/config.toml",
    "kubelet.service": f"{_UNITS}/kubelet.service",
    "kubelet.yaml": "etc/kubernetes/kubelet.yaml",
    "network.service": f"{_UNITS}/lab-network.service",
    "images.service": f"{_UNITS}/lab-images.service",
    "pods.conflist": "etc/cni/net.d/10-pods.conflist",
}


@dataclass(frozen=True)
class Membership:
    """What a guest needs to join the lab's cluster."""

    name: str
    max_pods: int
    token: str
    authority: bytes
    api_port: int
    kubelet_port: int


def seed(node: Membership, images: bytes) -> bytes:
    """Return the tar that the guest's initramfs unpacks over its root."""
    values = {
        "name": node.name,
        "max_pods": node.max_pods,
        "api_port": node.api_port,
        "kubelet_port": node.kubelet_port,
        "guest": GUEST_ADDRESS,
        "host": HOST_ADDRESS,
        "api_service": API_SERVICE_ADDRESS,
        "pause": PAUSE,
    }
    folder = files("wattnap_sim.lab.vm") / "node"
    content = {
        target: Template((folder / source).read_text()).substitute(values).encode()
        for source, target in _TEMPLATES.items()
    }
    content |= {
        "etc/hostname": f"{node.name}\n".encode(),
        "etc/hosts": f"127.0.0.1 localhost\n{GUEST_ADDRESS} {node.name}\n".encode(),
        "etc/kubernetes/ca.crt": node.authority,
        "etc/kubernetes/kubeconfig": _kubeconfig(node),
        "var/lib/lab/images.tar": images,
    }
    enabled = {f"{_UNITS}/multi-user.target.wants/kubelet.service": "../kubelet.service"}
    return archive(content, enabled)


def _kubeconfig(node: Membership) -> bytes:
    cluster = {
        "server": f"https://{HOST_ADDRESS}:{node.api_port}",
        "certificate-authority": "ca.crt",
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "node", "user": {"token": node.token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "node"}}],
        "current-context": "lab",
    }
    return json.dumps(config).encode()
