"""One lab for each file, and in it fresh machines for each test.

A test asks for them with `@pytest.mark.machines(count, **fields_of_MachineSpec)`. A file may
set `CHART_VALUES`.
"""

import re
from collections import Counter

import pytest

from support.cluster import TEST_LABEL, Cluster
from wattnap_sim.lab.lab import Lab, MachineSpec

_QUICK = {"boot_seconds": 0.3, "shutdown_seconds": 0.2}
_TROUBLE = re.compile(r"Traceback|forbidden(?!: ValidatingAdmissionPolicy)|HTTP 403", re.IGNORECASE)


def pytest_configure(config):
    config.addinivalue_line("markers", "machines(count, **spec): the machines that a test needs")


def _machines(owner, count, labels=None, **spec):
    labels = {TEST_LABEL: owner, "wattnap.io/lab": "false"} | (labels or {})
    return [MachineSpec(f"{owner}-{n + 1}", labels=labels, **_QUICK | spec) for n in range(count)]


@pytest.fixture(scope="module")
def machines_by_test(request):
    tests = [item for item in request.session.items if item.path == request.path]
    markers = {test.nodeid: test.get_closest_marker("machines") for test in tests}
    return {
        test: _machines(f"t{number}", *marker.args, **marker.kwargs)
        for number, (test, marker) in enumerate(markers.items(), 1)
    }


@pytest.fixture(scope="module")
def lab(request, tmp_path_factory, machines_by_test):
    machines = [machine for each in machines_by_test.values() for machine in each]
    values = getattr(request.module, "CHART_VALUES", None)
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=machines, values=values) as lab:
        yield lab


@pytest.fixture(scope="module")
def log_seen():
    return Counter()


@pytest.fixture
def cluster(request, lab, machines_by_test, log_seen):
    machines = machines_by_test[request.node.nodeid]
    cluster = Cluster(lab, machines[0].labels[TEST_LABEL], [machine.name for machine in machines])
    yield cluster
    record = [entry for entry in lab.record() if entry.node in cluster.nodes]
    log = list((Counter(lab.operator_log().splitlines()) - log_seen).elements())
    log_seen.update(log)
    # pytest shows these only for a test that failed.
    print(*record, *log, sep="\n")
    cluster.clear()
    harmed = [entry for entry in record if entry.pods and entry.node not in cluster.crashed]
    assert not harmed, "a machine lost power under a pod"
    assert not [line for line in log if _TROUBLE.search(line)]
