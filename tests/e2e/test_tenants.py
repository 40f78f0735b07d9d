"""What someone with few rights can and cannot make the operator do."""

import json
import urllib.error
import urllib.request

import pytest

from support.certificates import client_context, issue
from support.cluster import GROUP, TEST_LABEL, Cluster, condition, eventually
from support.commands import manifest
from support.provider import Provider
from wattnap.assets import asset_dir
from wattnap.kube.client.rest import ApiError
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec

NODES = {"metered": 1, "booked": 4, "steered": 3}
HERE, THERE = "http://127.0.0.1:1", "http://127.0.0.1:2"
PIN = "ab" * 32
PROFILE = {"idleWatts": 100, "busyWatts": 200}
PRICE = {"type": "Price", "unit": "EUR/MWh"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """`editor` may write Wattnap's resources. `keeper` may also get the Secrets named own-N."""
    quick = {"boot_seconds": 0.3, "shutdown_seconds": 0.2}
    machines = [
        MachineSpec(f"{owner}-{n}", labels={TEST_LABEL: owner}, **quick)
        for owner, count in NODES.items()
        for n in range(count)
    ]
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=machines) as lab:
        kinds = "powerdevices,powerprofiles,energyschedules,energypolicies"
        lab.kubectl("create", "clusterrole", "edit-power", "--verb=*", f"--resource={kinds}")
        users = ("--user=editor", "--user=keeper")
        lab.kubectl("create", "clusterrolebinding", "power", "--clusterrole=edit-power", *users)
        home, names = f"--namespace={NAMESPACE}", [f"--resource-name=own-{n}" for n in range(5)]
        lab.kubectl("create", home, "role", "own", "--verb=get", "--resource=secrets", *names)
        lab.kubectl("create", home, "rolebinding", "own", "--role=own", "--user=keeper")
        # The API server takes a moment to load a role or a policy.
        for kind, spec in {kind: spec for kind, spec, *_ in USES.values()}.items():
            probe = manifest(kind, "probe", **spec("own-0"))
            eventually(
                lambda p=probe: [refusal(lab, u, p) for u in ("editor", "keeper")], ["own-0", ""]
            )
        yield lab
        assert "Traceback" not in lab.operator_log()


def part(lab, name):
    return Cluster(lab, name, [f"{name}-{n}" for n in range(NODES[name])])


def refused_secret(result):
    """The Secret for which kubectl was refused, any other error whole, or nothing."""
    named = result.stderr.partition(f"to name the Secret {NAMESPACE}/")[2].partition(",")[0]
    return (named or result.stderr) if result.returncode else ""


def refusal(lab, user, resource):
    command = ("apply", f"--as={user}", "--dry-run=server", "--validate=false", "-f", "-")
    return refused_secret(lab.kubectl(*command, stdin=json.dumps(resource), check=False))


def patch(lab, user, kind, name, body, *flags):
    command = ("patch", kind, name, f"--as={user}", "--type=merge", "-p", json.dumps(body), *flags)
    return refused_secret(lab.kubectl(*command, check=False))


def meter(secret, url=HERE):
    return {"url": url, "query": "watts", "token": {"secretName": secret}}


def outlet(secret):
    urls = {key: f"{HERE}/{key}" for key in ("powerOnURL", "powerOffURL", "statusURL")}
    return urls | {"secretName": secret}


def ssh(secret):
    return {"host": "127.0.0.1", "port": 1, "hostKey": "ssh-ed25519 AAAA", "secretName": secret}


def rules(*secrets, url=HERE):
    return [
        {"name": f"r{n}", "when": {"monthlyKwh": 1}, "webhook": {"url": url, "secretName": secret}}
        for n, secret in enumerate(secrets)
    ]


WAKES = {"wakeOnLAN": {"mac": "02:00:00:00:00:01", "host": "127.0.0.1"}}
PLUG = {"http": {k: v for k, v in outlet("").items() if v}}
REDIRECTED = [{"url": THERE}, {"token": {"key": "password"}}, {"token": {"queryParameter": "q"}}]
# The kind, its spec for a Secret, the block, changes to it that need the right, and a free one.
USES = {
    "redfish": (
        "PowerDevice",
        lambda secret: {"redfish": {"url": HERE, "secretName": secret, "certificateSha256": PIN}},
        "redfish",
        [{"url": THERE}, {"certificateSha256": None}, {"system": "2"}],
        {"powerCapWatts": 100},
    ),
    "ipmi": (
        "PowerDevice",
        lambda secret: {"ipmi": {"host": "127.0.0.1", "port": 1, "secretName": secret}},
        "ipmi",
        [{"port": 2}],
        {},
    ),
    "ssh": (
        "PowerDevice",
        lambda secret: {"nodeName": "absent", "ssh": ssh(secret)} | WAKES,
        "ssh",
        [{"hostKey": "ssh-ed25519 BBBB"}],
        {},
    ),
    "outlet": (
        "PowerDevice",
        lambda secret: {"http": outlet(secret)},
        "http",
        [{"auth": "Query"}, {"wattsURL": THERE, "wattsPath": "w"}],
        {"statePath": "state"},
    ),
    "device-meter": (
        "PowerDevice",
        lambda secret: PLUG | {"prometheus": meter(secret)},
        "prometheus",
        REDIRECTED,
        {"query": "more_watts"},
    ),
    "profile-meter": (
        "PowerProfile",
        lambda secret: PROFILE | {"prometheus": meter(secret)},
        "prometheus",
        REDIRECTED[:1],
        {"label": "host"},
    ),
    "feed": (
        "EnergySchedule",
        lambda secret: PRICE | {"http": {"url": HERE, "token": {"secretName": secret}}},
        "http",
        [{"url": HERE + "/{today}"}, {"token": {"header": "X-Key"}}],
        {"interval": "1h"},
    ),
    "query": (
        "EnergySchedule",
        lambda secret: PRICE | {"prometheus": meter(secret)},
        "prometheus",
        REDIRECTED[:1],
        {"staleAfter": "1h"},
    ),
    "webhook": ("EnergyPolicy", lambda secret: {"rules": rules(secret)}, None, [], {}),
}


def test_an_editor_cannot_have_a_secret_sent_to_a_meter_of_their_own(lab):
    (node,) = part(lab, "metered").nodes
    profile = lab.api("GET", f"{GROUP}/powerdevices/{node}")["spec"]["profile"]
    for name in ("private", "own-0"):
        secret = {"metadata": {"name": name}, "stringData": {"token": f"token-of-{name}"}}
        lab.api("POST", f"/api/v1/namespaces/{NAMESPACE}/secrets", secret)
    with Provider() as server:
        for user in ("editor", "keeper"):
            for target in (("powerdevice", node), ("powerprofile", profile)):
                change = {"spec": {"prometheus": meter("private", server.url)}}
                assert patch(lab, user, *target, change) == "private"
        change = {"spec": {"prometheus": meter("own-0", server.url)}}
        assert patch(lab, "keeper", "powerdevice", node, change) == ""
        eventually(lambda: server.requests)
        assert patch(lab, "editor", "powerdevice", node, {"spec": {"prometheus": None}}) == ""
    assert {headers["Authorization"] for _, headers in server.requests} == {"Bearer token-of-own-0"}


@pytest.mark.parametrize("use", USES)
def test_naming_or_redirecting_a_secret_needs_the_right_to_it_and_nothing_else_does(lab, use):
    kind, spec, block, guarded, free = USES[use]

    def edit(user, change, **metadata):
        body = {"metadata": metadata, "spec": {block: change} if block else {}}
        return patch(lab, user, kind, use, body, "--dry-run=server")

    stored = manifest(kind, use, **spec("own-1"))
    assert [refusal(lab, user, stored) for user in ("editor", "keeper")] == ["own-1", ""]
    lab.apply(stored)
    assert refusal(lab, "keeper", manifest(kind, use, **spec("private"))) == "private"
    for change in guarded:
        assert [edit(user, change) for user in ("editor", "keeper")] == ["own-1", ""], change
    assert edit("editor", free, labels={"a": "b"}, finalizers=["example.com/mine"]) == ""
    command = ("apply", "--as=editor", "--server-side", "--force-conflicts", "-f", "-")
    assert refused_secret(lab.kubectl(*command, stdin=json.dumps(stored), check=False)) == ""
    lab.kubectl("delete", "--as=editor", kind, use, "--wait=false")


def test_each_of_a_policys_many_webhooks_is_checked_and_they_may_be_reordered(lab):
    def policy(*secrets, **options):
        return manifest("EnergyPolicy", "many", rules=rules(*secrets, **options))

    own = [f"own-{n % 5}" for n in range(31)]
    assert refusal(lab, "keeper", policy(*own, "own-0")) == ""
    assert refusal(lab, "keeper", policy(*own, "private")) == "private"
    names = [f"secret-{n}" for n in range(32)]
    lab.apply(policy(*names))
    assert refusal(lab, "editor", policy(*reversed(names[1:]))) == ""
    assert refusal(lab, "editor", policy(names[7], url=THERE)) == names[7]


def test_the_api_server_finds_no_fault_in_the_policies(lab):
    def statuses():
        path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
        ours = (p for p in lab.api("GET", path)["items"] if "-secrets-" in p["metadata"]["name"])
        return [policy["status"].get("typeChecking") for policy in ours]

    eventually(statuses, [{}] * 4)


def test_a_namespaces_bookings_stay_within_the_pools_limit(lab):
    cluster = part(lab, "booked")
    cluster.sleeping_pool(bookings={"maxNodesPerNamespace": "50%"})

    def book(namespace, name, nodes):
        path = f"{GROUP}/namespaces/{namespace}/bookings"
        lab.api("POST", path, manifest("Booking", name, pool="booked", nodes=nodes))
        return f"{path}/{name}"

    def state(path):
        status = (booking := lab.api("GET", path)).get("status", {})
        return status.get("phase"), status.get("ready"), condition(booking).get("reason")

    first = book("booked", "first", 1)
    eventually(lambda: state(first)[:2], ("Ready", 1))
    second, huge = book("booked", "second", 2), book("booked", "huge", 3)
    other = book("default", "other", 1)
    eventually(lambda: state(second), ("Pending", 1, "OverLimit"))
    eventually(lambda: state(huge), ("Refused", 0, "OverLimit"))
    eventually(lambda: state(other)[:2], ("Ready", 1))
    assert "a namespace at most 2 nodes" in condition(lab.api("GET", second))["message"]
    assert len(cluster.powered()) == 3

    lab.api("DELETE", huge)
    cluster.edit("powerpools", "booked", bookings={"maxNodesPerNamespace": None})
    eventually(lambda: state(second)[:2], ("Ready", 2))


def test_with_tls_the_probes_and_the_scheduler_get_in_and_strangers_do_not(lab, tmp_path):
    server = issue(tmp_path / "server", f"wattnap-extender.{NAMESPACE}.svc")
    client, home = issue(tmp_path / "client"), f"--namespace={NAMESPACE}"
    for folder in (server, client):
        lab.kubectl("create", home, "secret", "generic", folder.name, f"--from-file={folder}")
    values = "tls.secretName=server,tls.clientSecretName=client"
    values += ",scheduler.enabled=true,networkPolicy.enabled=true"
    chart = asset_dir("charts") / "wattnap"
    lab.helm("upgrade", "wattnap", chart, home, "--reuse-values", f"--set={values}")
    eventually(lambda: [each.url[:6] for each in lab.processes("operator")], ["https:"])

    def ask(path, identity=None, body=None):
        tls = urllib.request.HTTPSHandler(context=client_context(server, identity))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        try:
            with opener.open(lab.operator_url + path, body, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError as error:
            raise ApiError(0, str(error)) from error

    eventually(lambda: "wattnap_leader 1" in ask("/metrics", client)[1])
    eventually(lambda: [ask(path)[0] for path in ("/healthz", "/readyz")], [200, 200])
    assert ask("/metrics")[0] == 403
    assert [ask(f"/extender/{verb}", body=b"{}")[0] for verb in ("filter", "prioritize")] == [
        403
    ] * 2

    # Left to itself, the scheduler would spread these pods over the three equal nodes.
    cluster = part(lab, "steered")
    cluster.pool(sleep={"idleTimeout": "1h"})
    eventually(lambda: cluster.pool_status().get("awake"), 3)
    cluster.deployment("web", 6, schedulerName="wattnap-scheduler")
    eventually(lambda: len(cluster.homes("web")), 6)
    assert len(set(cluster.homes("web"))) == 1
