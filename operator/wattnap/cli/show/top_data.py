"""Reads the inputs of `wattnap top` from the cluster: each node's watts and use, and the price."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace
from pydantic import ValidationError

from wattnap.admin.cluster_scan import scan_cluster
from wattnap.api.base.status import epoch, load_state
from wattnap.api.convert import to_profile
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.measured import load_fit
from wattnap.api.v1alpha1.policy import POLICY
from wattnap.api.v1alpha1.profile import PROFILE, ProfileSpec
from wattnap.api.v1alpha1.schedule import SCHEDULE
from wattnap.cli.cluster import nodes_by_name, resources
from wattnap.core.energy.units import convert
from wattnap.core.metering.attribution import Usage
from wattnap.core.metering.profile_fit import LoadSource, learned_profile
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile
from wattnap.core.model.snapshot import NodeView, PodView, node_view
from wattnap.core.reasons import Why
from wattnap.errors import BadInputError
from wattnap.kube.blockers.registry import node_blocker
from wattnap.kube.client.metrics_api import cpus_used
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import list_all
from wattnap.kube.convert import nodes
from wattnap.kube.convert.requests import amounts
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.pod_views import pod_view
from wattnap.kube.types.objects import Custom, Node
from wattnap.kube.types.pods import PODS, UNFINISHED, Pod


@dataclass(frozen=True)
class Price:
    """The current price of a kWh, and the schedule that it came from, if any."""

    per_kwh: float
    currency: str | None = None
    schedule: str | None = None


@dataclass
class Picture:
    """Each node's watts and CPU use at one moment, with the source of each figure."""

    nodes: list[Usage] = field(default_factory=list)
    watts_source: dict[str, str] = field(default_factory=dict)
    load_source: dict[str, LoadSource] = field(default_factory=dict)
    price: Price | None = None
    notes: list[str] = field(default_factory=list)


async def read(client: Client, price: float | None, schedule: str | None) -> Picture:
    """Read the nodes' watts, the CPU use and the price from the cluster."""
    picture = Picture()
    by_name, devices, profiles, (pods, _) = await asyncio.gather(
        nodes_by_name(client),
        resources(client, DEVICE),
        resources(client, PROFILE),
        list_all(client, PODS, Pod, fieldSelector=UNFINISHED),
    )
    try:
        node_cpus, pod_cpus = await cpus_used(client, "nodes"), await cpus_used(client, "pods")
    except ApiError as error:
        node_cpus, pod_cpus = {}, {}
        if error.status != 404:
            picture.notes.append(f"The metrics API failed: {error}")
    picture.price = Price(price) if price is not None else await _price(client, schedule, picture)

    bound: defaultdict[str, list[PodView]] = defaultdict(list)
    blockers = await _blockers_under_policies(client, picture)
    for pod in pods:
        if pod.spec.node_name:
            seen = pod_view(pod, Storage())
            bound[pod.spec.node_name].append(
                replace(seen, eviction_blocker=blockers.get(seen.uid, seen.eviction_blocker))
            )
    priors = {each.metadata.name: _prior(each) for each in profiles}
    device_of = {device.spec.get("nodeName"): device for device in devices}
    for name, node in sorted(by_name.items()):
        if not (device := device_of.get(name)) or "watts" not in device.status:
            continue
        prior = priors.get(device.spec.get("profile", ""), ASSUMED_PROFILE)
        view = _view(node, device, prior, bound[name])
        used = {
            pod.key: pod_cpus.get(pod.key, 0) if name in node_cpus else _requested_cpus(pod)
            for pod in view.pods
        }
        cpus = max(node_cpus.get(name, 0), sum(used.values()))
        picture.nodes.append(Usage(view, device.status["watts"], used, cpus))
        picture.watts_source[name] = device.status.get("wattsSource", "Modelled")
        if name in node_cpus or view.state.phase in (Phase.AWAKE, Phase.DRAINING):
            source = LoadSource.METRICS if name in node_cpus else LoadSource.REQUESTS
            picture.load_source[name] = source
    if unknown := sorted(by_name.keys() - picture.watts_source.keys()):
        names = ", ".join(unknown[:5]) + (f" and {len(unknown) - 5} more" if unknown[5:] else "")
        picture.notes.append(f"Left out, since no PowerDevice gives their watts: {names}.")
    return picture


async def _blockers_under_policies(client: Client, picture: Picture) -> dict[str, Why | None]:
    """Return each pod's eviction blocker by its UID, unless all policies are plain Cautious."""
    try:
        drains = [each.spec.get("drain", {}) for each in await resources(client, POLICY)]
        if not any(d.get("preset") == "Standard" or d.get("pods") for d in drains):
            return {}
        views = (await scan_cluster(client)).fleet.views.values()
    except ApiError as error:
        if error.status != 403:
            raise
        picture.notes.append(f"Pods are shown as pinned under the Cautious preset: {error}")
        return {}
    return {pod.uid: pod.eviction_blocker for view in views for pod in view.pods}


def _requested_cpus(pod: PodView) -> float:
    return dict(pod.needs.requests).get("cpu", 0) / 1000


def _prior(profile: Custom) -> Profile:
    try:
        return to_profile(ProfileSpec.model_validate(profile.spec))
    except ValidationError:
        return ASSUMED_PROFILE


def _view(node: Node, device: Custom, prior: Profile, pods: list[PodView]) -> NodeView:
    return node_view(
        node.metadata.name,
        dict(amounts(node.status.allocatable)),
        pods,
        pool=device.status.get("pool", ""),
        state=load_state(device.status) or DeviceState(),
        profile=learned_profile(prior, load_fit(device.status.get("learned"))),
        labels=node.metadata.labels,
        taints=nodes.lasting_taints(node, awake=True),
        usable=node.ready and not node.spec.unschedulable,
        blocker=node_blocker(node),
        hold=nodes.hold(node),
    )


async def _price(client: Client, name: str | None, picture: Picture) -> Price | None:
    prices = {
        each.metadata.name: each
        for each in await resources(client, SCHEDULE)
        if each.spec.get("type") == "Price"
    }
    if name is not None and name not in prices:
        known = ", ".join(sorted(prices)) or "none"
        raise BadInputError(f"--schedule: {name!r} is no Price EnergySchedule; there are: {known}")
    if name is None and len(prices) != 1:
        choices = f" or --schedule ({', '.join(sorted(prices))})" if prices else ""
        picture.notes.append(f"For costs, give --price{choices}.")
        return None
    name = name or next(iter(prices))
    unit, status = prices[name].spec["unit"], prices[name].status
    # The status outlives an operator that has stopped.
    if "value" not in status or any(
        status.get(key) and epoch(status[key]) < time.time() for key in ("nextChange", "knownUntil")
    ):
        picture.notes.append(f"No costs: the EnergySchedule {name} has no price for now.")
        return None
    currency = unit.replace(" per ", "/").partition("/")[0].strip()
    try:
        return Price(convert(status["value"], unit, f"{currency}/kWh"), currency, name)
    except ValueError:
        picture.notes.append(f"No costs: {unit}, the unit of {name}, is not money for energy.")
        return None
