"""What the cache makes of claims, templates and admission, above all for a pod's replacement."""

import itertools

import msgspec
import pytest

from wattnap.controllers.state.node_fit import NodeFit
from wattnap.core.model.device import DeviceState
from wattnap.core.model.snapshot import node_view
from wattnap.core.scheduling.simulation import Simulation
from wattnap.kube import cache as cache_module
from wattnap.kube.cache import Cache

HOST = "kubernetes.io/hostname"
LATE = "WaitForFirstConsumer"


class World:
    """A cache that is fed by hand, with the nodes a, b and c."""

    def __init__(self):
        self.cache, self._versions = Cache(None, lambda: None), itertools.count(1)
        for watch in self.cache.watches:
            watch.served = True
        for name in "abc":
            allocatable = {"cpu": "4", "pods": "110"}
            self.put("nodes", name, {"labels": {HOST: name}}, status={"allocatable": allocatable})

    def put(self, plural, name, metadata=(), **body):
        [watch] = (each for each in self.cache.watches if each.path.endswith(f"/{plural}"))
        metadata = {"name": name, "uid": name, **dict(metadata)}
        metadata["resourceVersion"] = str(next(self._versions))
        item = msgspec.convert({"metadata": metadata} | body, watch._shape)
        watch._shrink(item)
        watch._store(item)

    def put_inside(self, plural, name, metadata=(), **body):
        self.put(plural, name, {"namespace": "app", **dict(metadata)}, **body)

    def pod(self, name, node="a", labels=None, status=None, **spec):
        owner = {"kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}
        metadata = {"ownerReferences": [owner], "labels": labels or {}}
        spec = {"nodeName": node, "containers": [container()]} | spec
        self.put_inside("pods", name, metadata, spec=spec, status=status or {})

    def controller(self, plural="replicasets", status=None, replicas=1, **spec):
        template = {"spec": {"containers": [container()]} | spec}
        spec = {"replicas": replicas, "template": template}
        self.put_inside(plural, "web", spec=spec, status=status or {})

    def disk(self, name, mode="ReadWriteOnce", node=None):
        spec = {"accessModes": [mode], "csi": {"driver": "san", "volumeHandle": name}}
        spec |= {"claimRef": {"namespace": "app", "name": name}} | on(node)
        self.put("persistentvolumes", name, spec=spec, status={"phase": "Bound"})
        spec = {"accessModes": [mode], "volumeName": name}
        self.put_inside("persistentvolumeclaims", name, spec=spec)
        return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]

    def view(self, name):
        self.cache.settle()
        pods = [*self.cache.pending(), *(p for node in "abc" for p in self.cache.pods_on(node))]
        return next(pod for pod in pods if pod.name == name)

    def simulation(self):
        self.cache.settle()
        fit = NodeFit(self.cache)
        nodes = {
            name: node_view(
                name,
                fit.allocatable(it, DeviceState()),
                fit.pods(it),
                labels=it.metadata.labels,
                dra_devices=fit.dra_devices(it, DeviceState()),
            )
            for name, it in self.cache.nodes.items.items()
        }
        return Simulation(nodes.values()), nodes

    def homes(self, name):
        """Where the replacement of a pod on node a could go."""
        pod, (simulation, nodes) = self.view(name), self.simulation()
        simulation.remove(nodes["a"], pod)
        moved = msgspec.structs.replace(pod, needs=pod.replacement or pod.needs)
        return "".join(name for name, node in nodes.items() if simulation.admits(node, moved))


def container(cpu="1", name="main"):
    return {"name": name, "resources": {"requests": {"cpu": cpu}} if cpu else {}}


def on(node):
    terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]
    return {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if node else {}


def cpu(needs):
    return dict(needs.requests)["cpu"]


@pytest.fixture
def world():
    return World()


def test_a_pod_that_equals_its_template_has_no_separate_replacement(world):
    world.controller()
    world.pod("web-1", tolerations=[{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}])
    assert world.view("web-1").replacement is None


def test_a_replacement_has_its_templates_requests_and_the_injected_sidecar(world):
    world.pod("web-1", containers=[container("100m"), container("500m", "proxy")])
    world.controller(containers=[container("2")])
    pod = world.view("web-1")
    assert (cpu(pod.needs), cpu(pod.replacement)) == (600, 2500)


def test_a_template_that_names_its_node_keeps_the_replacement_there(world):
    world.controller(nodeName="a")
    world.pod("web-1")
    assert world.homes("web-1") == "a"


def test_a_runtime_class_and_a_limit_range_apply_to_replacements_and_daemons(world):
    spec = {"containers": [container(None)], "runtimeClassName": "vm"}
    world.put("namespaces", "app")
    world.controller(**spec)
    world.put_inside("daemonsets", "agent", spec={"template": {"spec": spec}})
    world.pod("web-1", **spec)
    assert "RuntimeClass vm" in world.view("web-1").needs.unmodelled
    scheduling = {"nodeSelector": {HOST: "b"}}
    world.put("runtimeclasses", "vm", overhead={"podFixed": {"cpu": "1"}}, scheduling=scheduling)
    limits = [{"type": "Container", "defaultRequest": {"cpu": "250m"}}]
    world.put_inside("limitranges", "defaults", spec={"limits": limits})
    assert cpu(world.view("web-1").replacement) == cpu(world.cache.daemons["agent"].needs) == 1250
    assert world.homes("web-1") == "b"


@pytest.mark.parametrize(("revision", "kept"), [("new", True), ("old", False)])
def test_a_toleration_is_lost_only_if_the_stateful_set_has_moved_on(world, revision, kept):
    world.controller("statefulsets", {"updateRevision": "new"})
    tolerations = [{"key": "team", "operator": "Exists"}]
    world.pod("web-1", labels={"controller-revision-hash": revision}, tolerations=tolerations)
    pod = world.view("web-1")
    assert bool((pod.replacement or pod.needs).tolerations) == kept


def test_a_pod_under_an_exceeded_quota_cannot_be_shown_to_come_back(world):
    world.controller()
    world.pod("web-1")
    for used, blocked in ("2", False), ("3", True), ("1", False):
        world.put_inside(
            "resourcequotas", "q", status={"hard": {"pods": "2"}, "used": {"pods": used}}
        )
        assert ("ResourceQuota app/q" in world.view("web-1").needs.unmodelled) == blocked


def test_a_replica_set_without_replicas_keeps_no_template(world):
    world.controller(replicas=0)
    [watch] = (each for each in world.cache.watches if each.path.endswith("replicasets"))
    assert watch.items["app/web"].spec.template is None


def test_an_ephemeral_claim_is_made_anew_and_does_not_pin_its_pod(world):
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    world.put("storageclasses", "san", default, provisioner="san", volumeBindingMode=LATE)
    world.disk("web-1-scratch", node="a")
    world.pod("web-1", volumes=[{"name": "scratch", "ephemeral": {}}])
    world.pod("web-2", volumes=world.disk("kept", node="a"))
    assert (world.homes("web-1"), world.homes("web-2")) == ("abc", "a")


@pytest.mark.parametrize(("mode", "homes"), [("ReadWriteOnce", ""), ("ReadWriteMany", "abc")])
def test_a_pod_that_shares_a_volume_moves_only_if_it_attaches_to_many_nodes(world, mode, homes):
    volumes = world.disk("data", mode)
    world.pod("web-1", volumes=volumes)
    assert world.homes("web-1") == "abc"
    world.pod("web-2", volumes=volumes)
    assert world.homes("web-1") == homes


def test_a_volume_moves_only_to_a_node_with_its_driver_and_room_to_attach_it(world):
    for node in "ab":
        world.put(
            "csinodes", node, spec={"drivers": [{"name": "san", "allocatable": {"count": 1}}]}
        )
    world.pod("web-1", volumes=world.disk("data"))
    assert world.homes("web-1") == "ab"
    world.pod("web-2", "b", volumes=world.disk("other"))
    assert world.homes("web-1") == "a"


def test_a_free_volume_serves_one_claim_and_is_given_back_with_its_pod(world):
    static = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": LATE}
    world.put("storageclasses", "local", **static)
    for name in ("one", "two"):
        world.put_inside("persistentvolumeclaims", name, spec={"storageClassName": "local"})
        world.pod(name, "", volumes=[{"persistentVolumeClaim": {"claimName": name}}])
    world.put("persistentvolumes", "disk", spec={"storageClassName": "local"} | on("b"))
    (simulation, nodes), one, two = world.simulation(), world.view("one"), world.view("two")
    assert [name for name, node in nodes.items() if simulation.admits(node, one)] == ["b"]
    simulation.add(nodes["b"], one)
    assert not simulation.admits(nodes["b"], two)
    simulation.remove(nodes["b"], one)
    assert simulation.admits(nodes["b"], two)


@pytest.mark.parametrize("volume", [{"csi": {}}, {"iscsi": {}}])
def test_an_inline_volume_of_a_driver_is_named_as_not_modelled(world, volume):
    world.pod("web-1", volumes=[{"name": "inline"} | volume])
    assert "the volume inline" in world.view("web-1").needs.unmodelled


def test_a_templated_resource_claim_is_made_anew_on_a_node_with_a_free_device(world):
    world.put("deviceclasses", "gpu")
    wanted = {"devices": {"requests": [{"exactly": {"deviceClassName": "gpu"}}]}}
    world.put_inside("resourceclaimtemplates", "gpu", spec={"spec": wanted})
    for node in "abc":
        spec = {"driver": "d", "nodeName": node, "pool": {"name": node}, "devices": [{"name": "0"}]}
        world.put("resourceslices", node, spec=spec)
    for node in "ac":
        devices = {"results": [{"driver": "d", "pool": node, "device": "0"}]}
        allocation = {"devices": devices, "nodeSelector": on(node)["nodeAffinity"]["required"]}
        world.put_inside("resourceclaims", node, spec=wanted, status={"allocation": allocation})
    world.pod(
        "web-1",
        resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}],
        status={"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "a"}]},
    )
    assert (world.homes("web-1"), world.view("web-1").needs.unmodelled) == ("ab", "")
    world.put("deviceclasses", "gpu", spec={"selectors": [{"cel": {"expression": "false"}}]})
    assert (world.homes("web-1"), world.view("web-1").needs.unmodelled) == ("", "")


def offer(world, node, *models):
    attributes = [{"model": {"string": model}} if model else {} for model in models]
    devices = [{"name": str(n), "attributes": each} for n, each in enumerate(attributes)]
    spec = {"driver": "d", "nodeName": node, "pool": {"name": node}, "devices": devices}
    world.put("resourceslices", node, spec=spec)


def claim_model(world, name, *models):
    """A pending pod that takes one device of any of these models."""
    world.put("deviceclasses", "gpu")
    selectors = ([{"cel": {"expression": f"device.attributes.d.model == '{m}'"}}] for m in models)
    options = [{"deviceClassName": "gpu", "selectors": each} for each in selectors]
    request = {"firstAvailable": options} if options[1:] else {"exactly": options[0]}
    wanted = {"devices": {"requests": [request]}}
    world.put_inside("resourceclaimtemplates", name, spec={"spec": wanted})
    world.pod(name, "", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": name}])


def test_a_selector_that_fails_on_a_device_is_unknown_for_as_long_as_that_is_offered(world):
    offer(world, "a", "small")
    offer(world, "b", "large")
    claim_model(world, "web-1", "large")

    def judged():
        (simulation, nodes), pod = world.simulation(), world.view("web-1")
        fits = "".join(name for name, node in nodes.items() if simulation.admits(node, pod))
        return fits, "CEL selector" in pod.needs.unmodelled

    assert judged() == ("b", False)
    offer(world, "c", None)
    assert judged() == ("bc", True)
    offer(world, "c", "small")
    assert judged() == ("b", False)


def test_first_available_rules_out_the_nodes_that_have_none_of_its_options(world):
    for node, model in zip("abc", ("small", "large", "huge"), strict=True):
        offer(world, node, model)
    claim_model(world, "web-1", "huge", "large")
    (simulation, nodes), pod = world.simulation(), world.view("web-1")
    assert [name for name, node in nodes.items() if simulation.admits(node, pod)] == ["b", "c"]


def test_a_pod_affinity_follows_the_labels_of_namespaces(world):
    term = {
        "topologyKey": HOST,
        "labelSelector": {},
        "namespaceSelector": {"matchLabels": {"x": "1"}},
    }
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    world.put("namespaces", "app")
    world.pod("web-1", affinity={"podAntiAffinity": apart})
    world.pod("web-2", "b")
    assert world.homes("web-1") == "abc"
    world.put("namespaces", "app", {"labels": {"x": "1"}})
    assert world.homes("web-1") == "ac"


def test_a_change_of_one_claim_converts_only_its_own_pod_again(world, monkeypatch):
    for name in ("one", "two", "three"):
        world.pod(name, volumes=world.disk(name))
    world.cache.settle()
    converted, convert = [], cache_module.pod_view
    monkeypatch.setattr(
        cache_module, "pod_view", lambda pod, *rest: converted.append(pod) or convert(pod, *rest)
    )
    world.disk("two", node="a")
    world.cache.settle()
    assert [pod.metadata.name for pod in converted] == ["two"]
