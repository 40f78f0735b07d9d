"""Real kubelets sleep and wake. node-01 is held awake, and node-02 goes through each cycle."""

import pytest

from support.cluster import GROUP, HOSTNAME, ON, SHUTDOWN
from support.guests import NODES, slowly
from support.lab_checks import is_ready

KEPT, SLEEPER = NODES


@pytest.fixture(scope="module", autouse=True)
def agents(site):
    """A DaemonSet whose pods take some seconds to end, which makes a shutdown last."""
    site.hold(KEPT)
    site.daemon_set("agent", "100m", linger_seconds=8)
    slowly(lambda: all(site.witness.times("agent", node, "started") for node in NODES))


def agent_is_back(site):
    pods = [pod for pod in site.pods("agent") if pod["spec"].get("nodeName") == SLEEPER]
    return len(pods) == 1 and is_ready(pods[0])


def cycle(site, app, in_mid_shutdown=lambda: None):
    """Drain the sleeper, let it sleep and wake it. Returns what its hardware was asked to do."""
    heard, before = site.witness.times, site.lab.machines()[SLEEPER]
    entries, console = len(site.lab.record()), len(site.console(SLEEPER))
    starts, ends = (len(heard("agent", SLEEPER, what)) for what in ("started", "finished"))
    site.deployment(app, 1, "100m", prefer=SLEEPER)
    slowly(lambda: heard(app, SLEEPER, "started"))

    site.pool(app)
    slowly(lambda: site.lab.machines()[SLEEPER].state in ("ShuttingDown", "Off"))
    in_mid_shutdown()
    site.reach("Asleep", SLEEPER)

    # The container had its SIGTERM, and had ended, before the button was pressed.
    assert heard(app, SLEEPER, "finished")[0] < site.last_time(SLEEPER, "ShuttingDown")
    slowly(lambda: heard(app, KEPT, "started"))
    # The kubelet held the shutdown for its daemon, and systemd then took the machine down.
    assert len(heard("agent", SLEEPER, "finished")) == ends + 1
    assert "reboot: Power down" in site.console(SLEEPER)[console:]
    assert len(site.lab.processes("qemu")) == 1 + site.runs_image

    site.pod(f"{app}-work", "1", nodeSelector={HOSTNAME: SLEEPER})
    slowly(lambda: heard(f"{app}-work", SLEEPER, "started"))
    site.reach("Awake", SLEEPER)
    slowly(lambda: len(heard("agent", SLEEPER, "started")), starts + 1)
    slowly(lambda: agent_is_back(site))

    after, record = site.lab.machines()[SLEEPER], site.lab.record()[entries:]
    assert (after.boots, after.hard_cuts) == (before.boots + 1, 0)
    assert site.node(SLEEPER)["status"]["nodeInfo"]["bootID"] == after.boot_id != before.boot_id
    assert [entry for entry in record if entry.pods or entry.node != SLEEPER] == []

    site.lab.api("DELETE", f"{GROUP}/powerpools/{app}")
    slowly(lambda: not site.exists(f"{GROUP}/powerpools/{app}") and not site.marks(SLEEPER))
    site.lab.api("DELETE", site.path(f"pods/{app}-work"))
    site.scale(app, 0)
    slowly(lambda: site.pods(app) + site.pods(f"{app}-work"), [])
    return [(entry.kind, entry.value) for entry in record if entry.kind != "state"]


def test_the_nodes_have_real_kubelets(site):
    for node in NODES:
        info = site.node(node)["status"]["nodeInfo"]
        assert info["containerRuntimeVersion"].startswith("containerd://")
        assert info["systemUUID"] == site.lab.machines()[node].uuid
    pod = site.pods("agent")[0]
    slowly(lambda: all(map(is_ready, site.pods("agent"))))
    log = site.lab.kubectl("logs", "-n", site.name, pod["metadata"]["name"]).stdout
    assert log == f"agent runs on {pod['spec']['nodeName']}\n"


def test_a_guest_is_drained_shuts_down_cleanly_and_boots_for_a_pending_pod(site):
    assert cycle(site, "web") == [("reset", SHUTDOWN), ("reset", ON)]


def test_an_operator_that_is_killed_in_mid_shutdown_recovers(site):
    kill = site.operator_killer()

    def interrupt():
        kill()
        assert site.phase(SLEEPER) != "Asleep"

    asked = cycle(site, "shop", interrupt)
    # The new operator cannot know that the request was sent, so it may send it again.
    assert set(asked[:-1]) == {("reset", SHUTDOWN)}
    assert asked[-1] == ("reset", ON)
    assert site.operator_pod()["status"]["containerStatuses"][0]["restartCount"] >= 1


def test_the_cycle_passes_through_an_independent_bmc(site, tmp_path):
    with site.behind_ipmi_sim(SLEEPER, tmp_path):
        assert cycle(site, "mail") == [("button", SHUTDOWN), ("button", ON)]
