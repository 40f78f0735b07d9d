"""The usual way to follow a cluster from Python: the `kubernetes` client, with its models.

It does no more than it has to. It lists only nodes and pods, by the same requests as the operator,
and keeps one short tuple of each.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from wattnap.kube.types.pods import UNFINISHED

_PAGE = 1000
_CACHED = {"resource_version": "1", "resource_version_match": "NotOlderThan"}


def _listed(
    list_page: Callable[..., Any], first: dict[str, str], **selectors: str
) -> Iterator[Any]:
    start = first
    while True:
        page = list_page(limit=_PAGE, **start, **selectors)
        yield from page.items
        # The field's name differs between the client's releases.
        fields = vars(page.metadata)
        if not (token := next((v for name, v in fields.items() if "continue" in name), None)):
            return
        start = {"_continue": token}


def sync_with_models(kubeconfig: Path) -> tuple[float, int]:
    """List the cluster with the `kubernetes` client, and return the seconds and the pod count.

    The time runs until the client knows the cluster and could start to watch.
    """
    from kubernetes import client, config

    with config.new_client_from_config(str(kubeconfig), persist_config=False) as connection:
        api = client.CoreV1Api(connection)
        # The client imports its models on first use, which is not part of the time.
        api.list_node(limit=1)
        api.list_pod_for_all_namespaces(limit=1)
        began = time.monotonic()
        nodes = {node.metadata.name: node.status.allocatable for node in _listed(api.list_node, {})}
        pods = {
            pod.metadata.uid: (nodes.get(pod.spec.node_name), pod.status.phase)
            for pod in _listed(api.list_pod_for_all_namespaces, _CACHED, field_selector=UNFINISHED)
        }
        return time.monotonic() - began, len(pods)
