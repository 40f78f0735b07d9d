"""Whole passes over objects with extreme values, which the CRDs and the API server accept.

Setting an object aside is the safety net. These tests ask for more: that nothing falls into it but
for a stated limit. `FUZZ_ROUNDS` makes them longer, and a failure names its seed.
"""

import copy
import os
import random
import re

import pytest
import yaml
from msgspec.structs import replace

from support.fed_operator import POOLS, SLEEP, FedOperator, device_spec, pod_spec, pool_spec
from support.paths import ROOT
from wattnap.api.base.status import timestamp
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.reasons import Reason

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "25"))
LIMITS = re.compile("than Kubernetes can count|a value beyond")
DURATIONS = ["0", "0s", "1ns", ".5us", "1s", "1.5h", "30d", "999999d", "9" * 31 + "d"]
TIMES = [
    "0001-01-01T00:00:00+14:00",
    "0001-01-01T00:00:00Z",
    "0001-01-01T00:00:00-12:00",
    "1969-12-31T23:59:59.999999999Z",
    "2026-02-28T00:00:00+23:59",
    "9999-12-30T00:00:00Z",
    "9999-12-31T23:59:59-12:00",
]
ZONES = ["Pacific/Kiritimati", "Etc/GMT+12", "Australia/Lord_Howe", "Africa/Casablanca", "../x"]
TEXTS = ["", " ", "x", "a", "b1", "/", ",", "%s{0}", "é😀\x00", "0%", "100%", "00:00", "24:00"]
TEXTS += ["https://[", "https://[::1]:99999/", "http://x.test:0/{", "x.test:x", "9" * 19 + "Ei"]
NUMBERS = [0, 5e-324, 1e-300, 0.5, 1, 2, -1, 100, 1e5, 1e300, 1.7e308, -1.7e308]
INTEGERS = [0, 1, 2, -1, 2**31 - 1, 2**63 - 1, -(2**63)]
QUANTITIES = ["0", "1n", "1m", "3", "9e15", "9223372036854775", "8Ei", "1e400", "1e1000000000"]
ANNOTATIONS = [
    *(f"wattnap.io/{name}" for name in ("duration", "deadline", "schedule", "blocks")),
    *(f"wattnap.io/{name}" for name in ("do-not-evict", "hold", "test")),
    "karpenter.sh/do-not-disrupt",
    "controller.kubernetes.io/pod-deletion-cost",
    "batch.kubernetes.io/job-completion-index",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
]
NOTES = [*DURATIONS, *TIMES, *TEXTS, "9" * 5000, "9" * 400 + "s", "²", "x/", "x/b,x/{index}", "-1h"]

PROFILE = {"offWatts": 5, "idleWatts": 100, "busyWatts": 200}
PROFILE |= {"bootTime": "1m", "shutdownTime": "10s"}
RULES = [
    {"name": "dear", "when": {"schedule": "x", "above": 1}, "maxNodes": 1, "evict": True},
    {"name": "peak", "when": {"schedule": "x", "abovePercentile": 10}, "maxWatts": 150},
    {"name": "spent", "when": {"monthlyKwh": 1}, "maxNodes": "50%"},
]
WEEKLY = {"timeZone": "UTC", "default": 1, "periods": [{"from": "8:00", "to": "9:00", "value": 2}]}


def specs(rng, now):
    """A valid resource of each kind, by its plural and its key."""
    run = {"start": timestamp(now - 7200, "seconds"), "step": "1h", "values": [1, 3, 2, 5] * 12}
    strategy = rng.choice(
        [SLEEP, {"strategy": "Adaptive"}, {"strategy": "WDPM", "model": "x"}, {"strategy": "Never"}]
    )
    policy = {"sleep": strategy, "drain": {"preset": rng.choice(["Standard", "Cautious"])}}
    blocks = [{"name": "b", "nodes": ["a1", "a2"]}]
    return {
        ("powerpools", "a"): pool_spec("a"),
        ("energypolicies", "a"): policy | {"rules": rng.sample(RULES, rng.randrange(3))},
        ("powerprofiles", "x"): PROFILE,
        ("powerdevices", "a1"): device_spec("a1") | {"profile": "x"},
        ("powerdevices", "a2"): device_spec("a2") | {"profile": "x"},
        ("energyschedules", "x"): {"type": "Price", "unit": "EUR/MWh"}
        | rng.choice([{"series": [run]}, {"weekly": WEEKLY}]),
        ("workloadmodels", "x"): {},
        ("bookings", "t/x"): {"pool": "a", "nodes": 1, "duration": "10m"},
        ("datasets", "x"): {"blocks": blocks},
    }


SCHEMAS = {
    crd["spec"]["names"]["plural"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for path in sorted((ROOT / "crds").glob("*.yaml"))
    if (crd := yaml.safe_load(path.read_text())).get("kind") == "CustomResourceDefinition"
}


def extreme(rng, schema, value=None):
    """Return the value with one part of it made extreme, within what the schema allows."""
    if "enum" in schema:
        return rng.choice(schema["enum"])
    match schema.get("type"):
        case "object" if fields := schema.get("properties"):
            required = schema.get("required", ())
            value = value or {name: extreme(rng, fields[name]) for name in required}
            name = rng.choice([*fields, *value])
            return value | {name: extreme(rng, fields[name], value.get(name))}
        case "object":
            return {rng.choice(TEXTS): rng.choice(TEXTS)}
        case "array":
            items = list(value or [None])
            at = rng.randrange(len(items))
            return [*items[:at], extreme(rng, schema["items"], items[at]), *items[at + 1 :]]
        case "boolean":
            return rng.random() < 0.5
    low, high = schema.get("minimum", -1e309), schema.get("maximum", 1e309)
    numbers = NUMBERS if schema.get("type") == "number" else INTEGERS
    numbers = [each for each in (*numbers, low, high) if low <= each <= high and abs(each) < 1e309]
    texts = [
        each
        for each in (*DURATIONS, *TIMES, *ZONES, *TEXTS)
        if re.search(schema.get("pattern", ""), each) and len(each) <= schema.get("maxLength", 99)
    ]
    choices = {"string": texts, None: texts + numbers}.get(schema.get("type"), numbers)
    return rng.choice(choices) if choices else value


def prepared(rng, change=lambda plural, spec: spec):
    operator = FedOperator()
    for (plural, key), spec in specs(rng, operator.now).items():
        created = {"creationTimestamp": timestamp(operator.now, "seconds")}
        operator.put(plural, key, created, spec=change(plural, copy.deepcopy(spec)))
    operator.run()
    if rng.random() < 0.5:
        device = operator.fleet.devices["a2"]
        device.state = replace(DeviceState(Phase.ASLEEP), since=operator.now)
    return operator


def add_work(operator, rng, notes, cpu):
    def meta(**notes):
        return {"creationTimestamp": timestamp(operator.now, "seconds"), "annotations": notes}

    terms = {"wattnap.io/duration": "1h", "wattnap.io/deadline": "12h"}
    gate = {"schedulingGates": [{"name": "wattnap.io/flexible"}]}
    operator.pod("t/bound", "a1", cpu(), meta(**notes()), {"startTime": rng.choice(TIMES[1:-1])})
    operator.pod("t/pending", "", cpu(), meta(**notes()), activeDeadlineSeconds=2**31 - 1)
    operator.pod("t/flexible", "", cpu(), meta(**terms | notes()), **gate)
    job = {"template": {"spec": pod_spec(cpu())}, "parallelism": rng.choice([0, 1, 2**31 - 1])}
    job["activeDeadlineSeconds"] = rng.choice([None, 0, 2**63 - 1])
    operator.put("jobs", "t/job", meta(**notes()), spec=job | {"suspend": True})
    schedule = rng.choice(["* * * * *", "0 0 30 2 *", "@every 1ns", "@every 2562047h"])
    cron = {"schedule": schedule, "timeZone": rng.choice(ZONES[:-1]), "jobTemplate": {"spec": job}}
    operator.put("cronjobs", "t/cron", meta(), spec=cron)
    operator.put("daemonsets", "t/daemon", spec={"template": {"spec": pod_spec(cpu())}})


def check(operator, seed):
    for after_seconds in (1, 6, 60, 4000):
        operator.run(after_seconds=after_seconds)
        assert operator.reconciler.failed_at == {}, f"seed {seed}"
        found = (bad.why for watch in operator.cache.watches for bad in watch.aside)
        errors = [why.message for why in found if why.reason is not Reason.INVALID_SPEC]
        assert [each for each in errors if not LIMITS.search(each)] == [], f"seed {seed}"
        if after_seconds == 60:
            operator.delete("pods", "t/bound")
    assert operator.readiness("b") in ("Ready", "PoolConflict"), f"seed {seed}"
    told = {event["involvedObject"]["kind"] for event in operator.events}
    assert operator.set_aside.keys() <= told, f"seed {seed}"


@pytest.mark.parametrize("kind", SCHEMAS)
def test_no_spec_raises_an_error(kind):
    for seed in range(ROUNDS):
        rng = random.Random(f"{kind}{seed}")

        def change(plural, spec, rng=rng):
            for _ in range(rng.randint(1, 3) if plural == kind else 0):
                spec = extreme(rng, SCHEMAS[kind]["properties"]["spec"], spec)
            return spec

        operator = prepared(rng, change)
        add_work(operator, rng, dict, lambda: "1")
        check(operator, seed)


def test_no_quantity_or_annotation_raises_an_error():
    for seed in range(4 * ROUNDS):
        rng = random.Random(seed)

        def notes(rng=rng):
            return {key: rng.choice(NOTES) for key in rng.sample(ANNOTATIONS, 2)}

        def quantity(rng=rng):
            return rng.choice(QUANTITIES) if rng.random() < 0.5 else "1"

        operator = prepared(rng)
        size = {name: rng.choice(QUANTITIES) for name in rng.sample(["cpu", "pods", "x/gpu"], 1)}
        operator.node(rng.choice(list(POOLS)), {"annotations": notes()}, allocatable=size)
        add_work(operator, rng, notes, quantity)
        check(operator, seed)
