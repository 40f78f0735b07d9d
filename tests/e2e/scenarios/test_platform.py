"""A lab full of the software that platform clusters run, as a new user would try it."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from support.cluster import condition, eventually, stays
from wattnap_sim.lab.lab import Lab, State

_HERE = Path(__file__).parent
_RESIDENTS = "/api/v1/pods?labelSelector=resident=true"
_PODS = 22


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab.up(tmp_path_factory.mktemp("lab"), nodes=8) as lab:
        yield lab


def ready_pods(lab):
    """The app of each pod that is Ready, by its UID."""
    return {
        pod["metadata"]["uid"]: pod["metadata"]["labels"]["app"]
        for pod in lab.api("GET", _RESIDENTS)["items"]
        if condition(pod).get("status") == "True" and "deletionTimestamp" not in pod["metadata"]
    }


def test_six_of_eight_nodes_go_off_and_no_pod_is_evicted_twice(lab):
    lab.kubectl("apply", "-f", _HERE / "platform.yaml")
    eventually(lambda: len(ready_pods(lab)), _PODS)
    first = ready_pods(lab)
    seen, replicas, fewest = dict(first), Counter(first.values()), Counter(first.values())
    policy, pool = yaml.safe_load_all((_HERE / "lab-pool.yaml").read_text())
    policy["spec"]["drain"] = {"preset": "Standard"}

    def state():
        ready = ready_pods(lab)
        seen.update(ready)
        for app in replicas:
            fewest[app] = min(fewest[app], list(ready.values()).count(app))
        return sum(machine.state is State.OFF for machine in lab.machines().values()), len(ready)

    lab.apply(policy, pool)
    eventually(state, (6, _PODS))
    stays(state, (6, _PODS), 7)

    assert seen.keys() - ready_pods(lab).keys() <= first.keys()
    assert all(fewest[app] >= replicas[app] - 1 for app in ("dns", "ingress", "storefront"))
    assert not [entry for entry in lab.record() if entry.pods or entry.value == "On"]
    assert "Traceback" not in lab.operator_log()
