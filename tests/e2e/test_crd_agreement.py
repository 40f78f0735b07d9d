"""`validate` and a real API server, through kubectl, judge the same manifests alike."""

import json
import random
import subprocess

import pytest

from support.paths import ROOT
from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.manifests.load import Manifests
from wattnap.manifests.yaml_nodes import parse
from wattnap_sim.lab.lab import Lab

EXAMPLES = [ROOT.parent / "shared/examples" / name for name in ("lab-pool.yaml", "r610.yaml")]


def manifest(kind, spec, metadata="name: x"):
    head = f"apiVersion: wattnap.io/v1alpha1\nkind: {kind}\nmetadata: {{{metadata}}}\n"
    return head + (f"spec: {{{spec}}}\n" if spec is not None else "")


def pool(more="", selector=""):
    return manifest("PowerPool", f"nodeSelector: {{{selector}}}, policy: p, {more}")


def requirement(text):
    return pool(selector=f"matchExpressions: [{{{text}}}]")


def sleep(text):
    return manifest("EnergyPolicy", f"sleep: {{{text}}}")


def profile(text):
    return manifest("PowerProfile", text)


def redfish(text):
    return manifest("PowerDevice", f"nodeName: a, redfish: {{secretName: s, {text}}}")


def metadata(text):
    return manifest("EnergyPolicy", "", text)


# Each row: how to make a manifest of a value, the field to be named, good values, bad values.
TABLE = [
    (lambda v: pool(f"minAwake: {v}"), "minAwake",
     ["0", "1000000", "0%", "100%", "2.0", "1e2", "null"],
     ["-1", "1000001", "101%", "'3'", "1.5", "05%", "true", "[1]"]),
    (lambda v: pool(f"maxConcurrentWakes: {v}"), "maxConcurrentWakes", ["1", "1%"], ["0", "0%"]),
    (lambda v: pool(f"mode: {v}"), "mode", ["Enforce", "~"], ["enforce", "on", "''"]),
    (lambda v: pool(f"allowHardPowerOff: {v}"), "allowHardPowerOff", ["y", "Off"], ["'true'", "1"]),
    (lambda v: pool(f"bootTimeout: {v}"), "bootTimeout",
     ["1h30m", "7d", ".5s", "1µs"],
     ["0s", "'0'", "60", "-5s", "1w", "5 m", "''", '"5m\\n"', "1s" * 17]),
    (pool, "minAwke", [], ["minAwke: 1"]),
    (lambda v: pool(selector=f"matchLabels: {{a: {v}}}"), "matchLabels",
     ["''", "'true'", "2024-01-01"], ["true", "n", "1"]),
    (requirement, "values",
     ["key: a, operator: In, values: [b]", "key: a, operator: Exists, values: []"],
     ["key: a, operator: In", "key: a, operator: Exists, values: [b]",
      "key: a, operator: In, values: [null]"]),
    (requirement, "operator", [], ["key: a, operator: Gt, values: ['1']", "key: a"]),
    (lambda v: manifest("PowerPool", v), "nodeSelector", [],
     ["policy: p", "policy: p, nodeSelector: null", "policy: p, nodeSelector: a=b"]),
    (lambda v: manifest("PowerPool", f"nodeSelector: {{}}, policy: {v}"), "policy",
     ["a.b-c", "a" * 253], ["Quick", "a_b", "''", "a" * 254]),
    (lambda v: manifest("EnergyPolicy", v), "spec", ["", "sleep: null"], [None]),
    (sleep, "targetWait", ["targetWait: 1m, idleTimeout: 5m, spareNodes: 1"],
     ["targetWait: 0s", "strategy: Timeout, targetWait: 1m"]),
    (sleep, "model", ["strategy: WDPM", "strategy: WDPM, model: m", "model: m"],
     ["strategy: Timeout, model: m"]),
    (sleep, "maxCyclesPerDay", ["maxCyclesPerDay: 100"], ["maxCyclesPerDay: 0"]),
    (lambda v: manifest("WorkloadModel", v), "period", ["period: 5m"], ["period: 0s"]),
    (sleep, "idleTimeout", ["idleTimeout: 0s", "strategy: Never"],
     ["strategy: Never, idleTimeout: 5m", "idleTimeout: 0"]),
    (lambda v: sleep(f"spareNodes: {v}"), "spareNodes", ["100_000", "0x10", "3.0"],
     ["-1", "100001", "0.5", "10%", "9" * 30]),
    (profile, "idleWatts", ["idleWatts: 0.1, busyWatts: 0.1", "idleWatts: 1e2, busyWatts: 200.5"],
     ["idleWatts: 0, busyWatts: 1", "offWatts: 5.5, idleWatts: 5, busyWatts: 9", "busyWatts: 1",
      "idleWatts: 100W, busyWatts: 200"]),
    (profile, "busyWatts", [], ["idleWatts: 2, busyWatts: 1.5", "idleWatts: 2, busyWatts: 160000"]),
    (lambda v: redfish(f"url: '{v}'"), "url",
     ["https://bmc", "http://[2001:db8::1]:80/a/redfish/v1/"],
     ["bmc", "https://u:p@bmc", "ftp://bmc", "https://bmc?a", "https://"]),
    (lambda v: redfish(f"url: 'https://bmc', system: {v}"), "system", ["'1'"], ["1", "''"]),
    (lambda v: redfish(f"url: 'https://bmc', certificateSha256: {v}"), "certificateSha256",
     ["ab" * 32, ":".join(["AB"] * 32)], ["ab" * 20]),
    (metadata, "name", ["name: a.b", "name: x, namespace: other, creationTimestamp: null"],
     ["name: A", "name: a_b", ""]),
    (lambda v: metadata(f"name: x, labels: {{{v}}}"), "labels", ["a.io/b: ''", "1: b"],
     ["a: b c", "a/b/c: d", f"a: {'b' * 64}", "a: 1"]),
    (lambda v: manifest("Dataset", v), "blocks",
     ["blocks: [{name: a, nodes: [n1]}]", "files: [{path: /a, blocks: []}]"], ["", "blocks: []"]),
    (lambda v: manifest("Dataset", f"blocks: [{{name: a, nodes: [n1], size: {v}}}]"), "size",
     ["0", "1.5Gi"], ["-1", "64MB"]),
    (metadata, "lables", [], ["name: x, lables: {a: b}"]),
]  # fmt: skip
CASES = [
    pytest.param(make(value), None if good else field, id=f"{field}={str(value)[:40]}")
    for make, field, accepted, refused in TABLE
    for good, values in ((True, accepted), (False, refused))
    for value in values
]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    lab = Lab.up(home, 0, operator=False)

    def run(*arguments, text=None):
        command = [home / "bin/kubectl", "--kubeconfig", home / "kubeconfig"]
        command += ["--cache-dir", home / "kubectl-cache", *arguments]
        return subprocess.run(command, input=text, encoding="utf-8", capture_output=True)

    try:
        yield run
    finally:
        lab.down()


def judge(kubectl, text):
    manifests = Manifests()
    manifests.add_bytes("f", text.encode())
    return manifests, kubectl("apply", "--dry-run=server", "-o", "json", "-f", "-", text=text)


@pytest.mark.parametrize(("text", "field"), CASES)
def test_both_accept_with_the_same_values_or_both_name_the_field(kubectl, text, field):
    manifests, server = judge(kubectl, text)
    if field:
        assert server.returncode != 0
        assert field in server.stderr
        assert any(field in problem.field for problem in manifests.problems), manifests.problems
    else:
        assert (server.returncode, manifests.problems) == (0, []), server.stderr
        stored = json.loads(server.stdout)
        spec = KINDS[stored["kind"]].spec.model_validate(stored["spec"])
        assert spec == manifests.resources[0].spec


@pytest.mark.parametrize(
    "path", [*sorted((ROOT / "policies").glob("*.yaml")), *EXAMPLES], ids=lambda path: path.name
)
def test_both_accept_the_examples(kubectl, path):
    if not path.exists():
        pytest.skip(f"{path.name} is absent")
    manifests, server = judge(kubectl, path.read_text("utf-8"))
    assert (server.returncode, manifests.problems) == (0, []), server.stderr


@pytest.mark.parametrize("text", [pool("policy: q"), pool(selector="matchLabels: {a: null}")])
def test_validate_alone_refuses_what_the_server_would_silently_drop(kubectl, text):
    manifests, server = judge(kubectl, text)
    assert (server.returncode, len(manifests.problems)) == (0, 1), server.stderr


def test_yaml_is_read_as_kubectl_reads_it(kubectl):
    scalars = "y N oN yes Off ~ Null 010 08 0o17 0x1F 0b11 -0 +5 1_000 _1 1e3 1. .5 1.50 1:30 = 1e"
    lines = [f"- {scalar}" for scalar in scalars.split()]
    lines += ["- 2024-01-01", "- !!str 5", "- !!int '5'", "- {on: 1, 2: b}", "- &m {a: 1, b: 1}"]
    lines += ["- {<<: *m, a: 2}", "- {a: 2, <<: *m}", "- {<<: [{a: 3}, *m]}"]
    text = metadata("name: x") + "values:\n" + "\n".join(lines)
    done = kubectl("label", "--local", "-f", "-", "a=b", "-o", "json", text=text)
    (document,) = parse(text)
    assert json.dumps(document.plain()["values"], sort_keys=True) == json.dumps(
        json.loads(done.stdout)["values"], sort_keys=True
    )


def test_both_accept_the_same_combinations_of_drivers_roles_and_depths(kubectl):
    url = "http://pdu.example/1"
    drivers = {
        "redfish": {"url": "https://bmc.example", "secretName": "s", "powerCapWatts": 90},
        "ipmi": {"host": "bmc.example", "secretName": "s"},
        "metal3": {"namespace": "a", "name": "b"},
        "http": {"powerOnURL": url, "powerOffURL": url, "statusURL": url},
        "wakeOnLAN": {"mac": "02:00:5e:10:00:01", "host": "lan.example"},
        "ssh": {"host": "node.example", "hostKey": "ssh-ed25519 AAAA", "secretName": "s"},
    }
    draw, texts = random.Random(1), {}
    for number in range(150):
        names = draw.sample(sorted(drivers), draw.randint(0, 3))
        roles = [role for role in ("wake", "shutdown", "meter") if draw.random() < 0.3]
        spec = {name: drivers[name] for name in names} | ({"nodeName": "a"} if number % 4 else {})
        spec["use"] = {role: draw.choice([*names, *names, "http"]) for role in roles}
        spec["sleepDepths"] = [
            draw.choice(["PowerOff", "PowerOff", "Hibernate", "Suspend", "Throttle"])
        ]
        if "http" in spec and number % 5 == 0:
            spec["http"] = spec["http"] | {"statusURL": f"{url}?Password=x"}
        texts[f"d{number}"] = manifest("PowerDevice", json.dumps(spec)[1:-1], f"name: d{number}")
    together = "---\n".join(texts.values())
    manifests, server = (
        Manifests(),
        kubectl("create", "--dry-run=server", "-oname", "-f-", text=together),
    )
    manifests.add_bytes("f", together.encode())
    accepted = {each.name for each in manifests.resources if each.spec}
    assert {line.partition("/")[2] for line in server.stdout.split()} == accepted
    assert 20 < len(accepted) < 130


def test_both_accept_the_same_combinations_of_platforms_and_outlets(kubectl):
    login, url = {"secretName": "s"}, "https://api.example"
    pdu = login | {"host": "pdu.example", "commandOID": "1.3.6.1", "onValue": 1, "offValue": 2}
    plug = {"host": "broker.example", "dialect": "Zigbee2MQTT", "topic": "z/a"}
    outlet = {"powerOnURL": url, "powerOffURL": url, "statusURL": url}
    drivers = {
        "amt": (login | {"url": url}, [{"legacyTLS": True}]),
        "talos": (login | {"host": "node.example"}, [{"port": 0}]),
        "maas": (login | {"url": url, "systemID": "a"}, [{"systemID": "../a"}]),
        "proxmox": (login | {"url": url, "vmid": 100}, [{"host": "a"}]),
        "job": ({"namespace": "a", "cronJob": "b", "machine": "c"}, [{"machine": "$(A)"}]),
        "homeAssistant": (login | {"url": url, "entity": "switch.a"}, [{"standbyWatts": 1}]),
        "mqtt": (plug, [{"relay": 2}, {"standbyWatts": 1}, {"topic": "z/#"}]),
        "snmp": (pdu, [{"onState": 2}, {"onState": 0}, {"offValue": 1}, {"standbyWatts": 1}]),
        "http": (outlet, [{"auth": "Token"}, login | {"auth": "Token"}, {"tokenHeader": "A"}]),
        "wakeOnLAN": ({"mac": "02:00:5e:10:00:01"}, [{"port": 7}]),
    }
    specs = [
        {"nodeName": "a", name: fields | change}
        for name, (fields, changes) in drivers.items()
        for change in ({}, *changes)
    ]
    draw = random.Random(1)
    for number in range(150):
        names = draw.sample(sorted(drivers), draw.randint(1, 3))
        use = {role: draw.choice(names) for role in ("wake", "shutdown") if draw.random() < 0.6}
        node = {"nodeName": "a"} if number % 4 else {}
        specs.append({name: drivers[name][0] for name in names} | node | {"use": use})
    together = "---\n".join(
        manifest("PowerDevice", json.dumps(spec)[1:-1], f"name: d{number}")
        for number, spec in enumerate(specs)
    )
    server = kubectl("create", "--dry-run=server", "-oname", "-f-", text=together)
    (manifests := Manifests()).add_bytes("f", together.encode())
    accepted = {each.name for each in manifests.resources if each.spec}
    assert {line.partition("/")[2] for line in server.stdout.split()} == accepted
    assert 30 < len(accepted) < 140
