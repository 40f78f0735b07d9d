"""The live page in headless Chromium, with the rights that the chart gives it."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
import urllib3
import yaml
from playwright.sync_api import expect

from support.accounts import kubeconfig_of, verbs_of
from support.cluster import TEST_LABEL, Cluster, eventually
from support.commands import hourly_schedule
from wattnap.api.base.status import timestamp
from wattnap.assets import asset_dir
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec
from wattnap_sim.lab.page import browser_page, serving_page

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is missing")
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    machines = [
        MachineSpec(f"n{n}", labels={TEST_LABEL: "shop", "example.com/rack": f"r{n // 2}"})
        for n in range(4)
    ]
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=machines) as lab:
        chart = "wattnap", asset_dir("charts") / "wattnap", "--namespace", NAMESPACE
        shown = lab.helm("template", *chart, "--set=ui.enabled=true", "-s", "templates/ui.yaml")
        lab.kubectl("apply", "--dry-run=server", "-f", "-", stdin=shown.stdout)
        lab.apply(*(o for o in yaml.safe_load_all(shown.stdout) if o["kind"] != "Deployment"))
        cluster = Cluster(lab, "shop", [machine.name for machine in machines])
        cluster.pod("bare", nodeName="n0")
        cluster.edit_node("n1", annotations={"wattnap.io/hold": MARKUP})
        cluster.pool()
        cluster.reach("Asleep", "n2", "n3")
        yield cluster


@pytest.fixture(scope="module")
def address(cluster):
    with serving_page(kubeconfig_of(cluster.lab, "wattnap-ui")) as address:
        yield address


@pytest.fixture
def page(address):
    errors = []
    with browser_page(viewport={"width": 375, "height": 700}, color_scheme="dark") as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or errors.append(r.url))
        page.goto(address)
        yield page
    assert not errors


def node(page, name):
    return page.locator(f'.node[data-name="{name}"]')


@needs_chromium
def test_the_fleet_its_blockers_and_a_node_are_shown_by_keyboard_on_a_phone(page):
    expect(page.locator("#figures")).to_contain_text("2 of 4nodes asleep")
    expect(page.locator("#grid h3")).to_have_text(["shop · Enforce", "r0", "r1", "In no pool"])
    expect(page.locator("#blockers")).to_contain_text("Pod shop/bare")
    expect(page.locator("#problem")).to_be_hidden()

    for key in ("Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#subject")).to_have_text("n1")
    expect(page.locator("#explanation")).to_contain_text(MARKUP)
    assert not page.locator("img").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_be_hidden()

    node(page, "n2").click()
    expect(page.locator("#explanation")).to_contain_text("Events")


@needs_chromium
def test_changes_appear_and_a_pending_pod_is_explained(page, cluster):
    expect(node(page, "n3")).to_have_class("node Asleep")
    cluster.pod("wanted", nodeSelector={"kubernetes.io/hostname": "n3"})
    cluster.pod("huge", cpu=99)
    expect(node(page, "n3")).to_have_class("node Awake")
    page.get_by_role("button", name="shop/huge").click()
    expect(page.locator("#explanation")).to_contain_text("nothing is woken")
    assert verbs_of(cluster.lab, "wattnap-ui") == {"list", "watch"}


@needs_chromium
def test_the_next_day_has_prices_caps_and_bookings(page, cluster):
    hour = time.time() // 3600 * 3600
    prices = [50] * 6 + [300] * 2 + [50] * 20
    cluster.lab.apply(hourly_schedule("power", timestamp(hour, "seconds"), *prices))
    rule = {"name": "dear", "when": {"schedule": "power", "above": 200}, "maxNodes": 3}
    cluster.edit("energypolicies", "shop", rules=[rule])
    booking = {"pool": "shop", "nodes": 2, "start": timestamp(hour + 7200, "seconds")}
    head = {"apiVersion": "wattnap.io/v1alpha1", "kind": "Booking"}
    cluster.lab.apply(head | {"metadata": {"name": "train", "namespace": "shop"}, "spec": booking})

    for text in ("power, EUR/MWh", "3 nodes (dear)", "2 nodes (shop/train)"):
        expect(page.locator("#charts")).to_contain_text(text)


@needs_chromium
def test_a_cluster_that_cannot_be_reached_is_said_to_be(cluster, tmp_path):
    config = yaml.safe_load(cluster.lab.kubeconfig.read_text())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{closed.getsockname()[1]}"
        (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        with serving_page(path) as address, browser_page() as page:
            page.goto(address)
            expect(page.get_by_role("alert")).to_contain_text("cannot reach the API server")
            expect(page.locator("main")).to_be_hidden()


def test_only_reads_under_its_own_name_are_answered(address):
    def status(method="GET", **headers):
        return urllib3.request(method, f"{address}/api/fleet", headers=headers).status

    assert (status(), status(Host="localhost:9000"), status("POST")) == (200, 200, 405)
    assert status(Host="localhost.example.com") == status(Host="example.com") == 403


def test_status_watch_prints_each_change_and_ends_on_a_signal(cluster):
    command = [sys.executable, "-m", "wattnap", "status", "--watch", "-ojson"]
    log = cluster.lab.dir / "watch.json"
    with (
        log.open("w") as file,
        subprocess.Popen(
            [*command, f"--kubeconfig={cluster.lab.kubeconfig}"], stdout=file
        ) as child,
    ):
        try:
            eventually(lambda: '"mode": "Enforce"' in log.read_text())
            cluster.edit("powerpools", "shop", mode="Observe")
            eventually(lambda: '"mode": "Observe"' in log.read_text())
        finally:
            child.send_signal(signal.SIGTERM)
    assert child.returncode == 0
    assert json.JSONDecoder().raw_decode(log.read_text())[0]["pools"][0]["name"] == "shop"
