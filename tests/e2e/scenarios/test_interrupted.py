"""An uninstall that is interrupted, or done in the wrong order."""

import signal
import subprocess
import sys

import pytest

from support.cluster import GROUP, eventually
from wattnap.assets import asset_dir
from wattnap_sim.lab.lab import NAMESPACE

OPERATOR = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/wattnap"


@pytest.mark.machines(2)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_retire_says_so_and_starts_the_operator_again(cluster, number):
    lab = cluster.lab
    cluster.sleeping_pool(sleep={"minAwakeTime": "1h"})
    for node in cluster.nodes:
        lab.set_faults(node, never_boots=True)
    # A test run in the background ignores Ctrl-C, and so would its child.
    start = "import signal; signal.signal(2, signal.default_int_handler); import wattnap.__main__"
    command = [sys.executable, "-Pc", start, "retire", "--kubeconfig", lab.kubeconfig]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            eventually(cluster.powered, cluster.nodes)
        finally:
            child.send_signal(number)
        message = " ".join(child.communicate()[1].split())

    assert "interrupted. Run it again to finish. The operator is started again." in message
    assert child.returncode == 130
    assert lab.api("GET", OPERATOR)["spec"]["replicas"] == 1
    for node in cluster.nodes:
        lab.set_faults(node)
    cluster.reach("Awake", *cluster.nodes)
    eventually(lambda: [cluster.marks(node) for node in cluster.nodes], [set(), set()])


@pytest.mark.machines(2)
def test_deleting_the_crds_first_wakes_everything_and_the_uninstall_still_works(cluster):
    lab = cluster.lab
    cluster.sleeping_pool()
    values = lab.helm("get", "values", "wattnap", "-n", NAMESPACE, "-oyaml").stdout

    lab.kubectl("delete", "crds", "--selector=app.kubernetes.io/part-of=wattnap", "--timeout=3m")

    assert cluster.powered() == cluster.nodes
    eventually(lambda: [cluster.marks(node) for node in cluster.nodes], [set(), set()])
    lab.helm("uninstall", "wattnap", "-n", NAMESPACE)
    assert not cluster.exists(OPERATOR)
    assert cluster.wattnap("retire", "-n", NAMESPACE).returncode == 0

    chart = asset_dir("charts") / "wattnap"
    flags = ("-n", NAMESPACE, "--values=-", "--set=replicas=0")
    lab.helm("install", "wattnap", chart, *flags, stdin=values)
    eventually(lambda: cluster.exists(f"{GROUP}/powerpools"))
