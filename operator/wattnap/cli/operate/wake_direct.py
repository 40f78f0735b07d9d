"""`wattnap wake --direct` and `--inventory`: waking from this machine, without the operator."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NoReturn

from wattnap.admin.direct_wake import DirectWake, Machine, with_dependencies
from wattnap.admin.installation import Installation, find_installation
from wattnap.admin.takeover import Takeover, profile_for
from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.api.v1alpha1.profile import ProfileSpec
from wattnap.cli.cluster import interruptibly, require_nodes
from wattnap.cli.output import Output, emit, read_input, stderr, table
from wattnap.controllers.state.secrets import Credentials
from wattnap.core.model.device import DeviceState
from wattnap.core.reasons import Reason, Why
from wattnap.drivers.hosts import AllowedHosts
from wattnap.errors import BadInputError, WattnapError
from wattnap.importers.inventory.devices import Choices, make_devices
from wattnap.importers.inventory.read import MAX_FILE_BYTES, read_inventory
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.client.scheduling_gates import lift_all
from wattnap.manifests.load import Manifests, read_manifests
from wattnap.tables.text import decode

_MAX_SECRET_BYTES = 1 << 20


async def wake_directly(
    client: Client,
    names: list[str],
    reason: str,
    seconds: float,
    namespace: str | None,
    hosts: list[str],
) -> Json:
    """Hold and power on the nodes in place of an operator that is down, and return the result."""
    # Whoever can write a PowerDevice must not get more from this machine than from the operator.
    found = Installation(namespace, None, tuple(hosts)) if namespace and hosts else None
    found = found or await find_installation(client, namespace)
    stand_in = Takeover(client, found.namespace, hosts or found.allowed_hosts)
    await stand_in.read()
    chosen = _choose(stand_in.machines, names)
    await stand_in.hold((stand_in.machines[name] for name in chosen), reason)
    await stand_in.reopen()
    stderr.print(f"Waking {len(chosen)} devices from this machine, for up to {seconds:g} s.")
    result = _outcome(await stand_in.wake(chosen, seconds))
    if not names:
        result["devices"] += [
            {"device": name, "node": None, "up": False, "poweredOn": False, "message": cause}
            for name, cause in stand_in.unreadable.items()
        ]
        result["releasedPods"] = await lift_all(client)
    return result


def wake_from_file(
    inventory: Path, names: list[str], seconds: float, credentials: Path | None, hosts: list[str]
) -> Json:
    """Power on the devices of an inventory file, without the API server, and return the result."""
    if credentials and not credentials.is_dir():
        raise BadInputError(f"--credentials: {credentials} is not a directory")
    machines = _read_inventory(inventory)
    chosen = {name: machines[name] for name in _choose(machines, names)}

    async def nothing_to_hand_back(_: Machine) -> None:
        """Do nothing. The operator lifts the fences, once it is back."""

    allowed = AllowedHosts(hosts or ["*"])
    direct_wake = DirectWake(
        _LocalSecrets(credentials), allowed, _NoApi(), {}, nothing_to_hand_back
    )
    stderr.print(f"Waking {len(chosen)} devices from this machine, for up to {seconds:g} s.")
    interruptibly(lambda: direct_wake.run(chosen, seconds))
    return _outcome(chosen.values())


def report(output: Output, result: Json) -> None:
    """Print the result of a direct wake, and raise if any device did not come up."""
    rows = [(d["device"], "yes" if d["up"] else "no", d["message"]) for d in result["devices"]]
    emit(output, result, lambda: table(("DEVICE", "UP", "MESSAGE"), rows))
    if released := result.get("releasedPods"):
        stderr.print(f"Flexible pods released: {len(released)}")
    if late := [each["device"] for each in result["devices"] if not each["up"]]:
        raise WattnapError(f"these did not wake: {', '.join(late)}")


def _choose(machines: Mapping[str, Machine], nodes: list[str]) -> list[str]:
    devices = {each.spec.node_name or name: name for name, each in machines.items()}
    require_nodes(nodes, devices)
    return with_dependencies(machines, [devices[node] for node in nodes] or machines.keys())


def _outcome(machines: Collection[Machine]) -> Json:
    return {
        "devices": [
            {"device": each.name, "node": each.spec.node_name, "up": each.up}
            | {"poweredOn": each.switched_on, "message": each.message}
            for each in machines
        ]
    }


def _read_inventory(path: Path) -> dict[str, Machine]:
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        sheet = make_devices(read_inventory(*read_input(path, MAX_FILE_BYTES + 1)), Choices())
        manifests = Manifests()
        for each in sheet.manifests:
            manifests.add_bytes(str(path), json.dumps(each).encode())
    else:
        manifests = read_manifests([path], recursive=True)
    manifests.raise_problems()
    profiles = {r.name: r.spec for r in manifests.resources if isinstance(r.spec, ProfileSpec)}
    machines = {
        r.name: Machine(
            r.name, r.spec, profile_for(r.spec, profiles.get(r.spec.profile or "")), DeviceState()
        )
        for r in manifests.resources
        if isinstance(r.spec, DeviceSpec)
    }
    if not machines:
        raise BadInputError(f"{path}: holds no PowerDevice")
    return machines


class _LocalSecrets:
    """A key is the file DIRECTORY/SECRET/KEY, or else the variable WATTNAP_SECRET_SECRET_KEY."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory

    async def get(
        self, name: str, keys: Collection[str], max_age_seconds: float
    ) -> Credentials | Why:
        found = Credentials()
        for key in (*sorted(keys), "ca.crt"):
            variable = re.sub(r"\W", "_", f"WATTNAP_SECRET_{name}_{key}").upper()
            if (value := self._file(name, key) or os.environ.get(variable)) is not None:
                found[key] = value.rstrip("\r\n")
            elif key in keys:
                where = f"set {variable}, or put it in {name}/{key} under --credentials"
                return Why(Reason.SECRET_NOT_FOUND, f"its {key} is missing: {where}")
        return found

    def _file(self, name: str, key: str) -> str | None:
        if self._directory is None:
            return None
        path = self._directory / name / key
        try:
            with path.open("rb") as stream:
                data = stream.read(_MAX_SECRET_BYTES)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise WattnapError(f"{path}: cannot be read: {error.strerror}") from error
        return decode(data)


class _NoApi:
    async def get(self, path: str) -> NoReturn:
        raise WattnapError("Metal3 switches it, and that needs the API server")

    async def patch(self, path: str, body: object) -> NoReturn:
        await self.get(path)
