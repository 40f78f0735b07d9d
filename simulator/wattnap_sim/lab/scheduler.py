"""Fits the chart's second kube-scheduler to the lab, which has no volumes and no Services."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap_sim.lab.directory import NAMESPACE, LabDirectory
from wattnap_sim.lab.processes import free_port


async def scheduler_commands(
    directory: LabDirectory,
    client: Client,
    pod: Json,
    kubeconfig: Path,
    port: int,
    relocate: Callable[[str], str],
) -> tuple[list[str], list[str]]:
    """Return the scheduler's command, and that of the stand-in for the Service that it calls.

    `relocate` turns a path in the pod into one on this machine.
    """
    try:
        name = pod["spec"]["volumes"][0]["configMap"]["name"]
        source = await client.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/{name}")
        config = yaml.safe_load(source["data"]["config.yaml"])
    except (ApiError, KeyError) as error:
        raise ValueError(f"its configuration cannot be read: {error}") from error
    # The same limits as the lab's first scheduler has.
    config["clientConnection"] = {"kubeconfig": str(kubeconfig), "qps": 500, "burst": 1000}
    service_port = free_port()
    for extender in config.get("extenders", ()):
        url = urlsplit(extender["urlPrefix"])
        extender["urlPrefix"] = f"{url.scheme}://127.0.0.1:{service_port}{url.path}"
        if tls := extender.get("tlsConfig"):
            extender["tlsConfig"] = {key: relocate(value) for key, value in tls.items()}
    file = kubeconfig.with_suffix(".json")
    file.write_text(json.dumps(config))

    tools = Path(directory.read_request().tools)
    # Of two values for a flag, the later counts.
    flags = [f"--config={file}", "--bind-address=127.0.0.1", f"--secure-port={port}"]
    scheduler = [str(tools / "kube-scheduler"), *pod["spec"]["containers"][0]["args"], *flags]
    service = [sys.executable, "-m", "wattnap_sim.lab.service", str(directory.path)]
    return scheduler, [*service, str(service_port)]
