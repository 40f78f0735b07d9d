"""The job driver on a real API server. The tests end its Jobs, since no pod can run here."""

import uuid

import pytest

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DeclinedError, DriverError
from wattnap.drivers.build import build
from wattnap.kube.client.rest import connect
from wattnap_sim.lab.lab import Lab

BATCH = "/apis/batch/v1/namespaces/default"
TIME = "2026-01-01T00:00:00Z"


class Site:
    def __init__(self, api):
        self.api, self.name = api, f"n-{uuid.uuid4().hex[:8]}"

    async def start(self):
        await self.api.create("/api/v1/nodes", {"metadata": {"name": self.name}})
        await self.boot("first")
        env = [{"name": "WATTNAP_MACHINE", "value": "other"}, {"name": "OWN", "value": "1"}]
        pod = {
            "restartPolicy": "OnFailure",
            "containers": [{"name": "c", "image": "i", "env": env}],
        }
        # With managedBy, the cluster's Job controller leaves the status to the test.
        job = {"ttlSecondsAfterFinished": 0, "managedBy": "example.com/test"}
        template = {
            "metadata": {"labels": {"of": self.name}},
            "spec": job | {"template": {"spec": pod}},
        }
        metadata = {"name": self.name, "annotations": {"wattnap.io/machines": "a, b"}}
        spec = {"schedule": "@yearly", "suspend": True, "jobTemplate": template}
        await self.api.create(f"{BATCH}/cronjobs", {"metadata": metadata, "spec": spec})

    def driver(self, **changes):
        job = {"namespace": "default", "cronJob": self.name, "machine": "b"} | changes
        return build(DeviceSpec.model_validate({"nodeName": self.name, "job": job}), {}, self.api)

    async def boot(self, boot_id, ready="True"):
        status = {
            "nodeInfo": {"bootID": boot_id},
            "conditions": [{"type": "Ready", "status": ready}],
        }
        await self.api.patch(f"/api/v1/nodes/{self.name}/status", {"status": status})

    async def jobs(self):
        return (await self.api.get(f"{BATCH}/jobs", labelSelector=f"of={self.name}"))["items"]

    async def action(self):
        (job,) = await self.jobs()
        return job["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]

    async def end(self, *, well):
        (job,) = await self.jobs()
        kinds = ("SuccessCriteriaMet", "Complete") if well else ("FailureTarget", "Failed")
        status = {"conditions": [{"type": kind, "status": "True"} for kind in kinds]}
        status |= {"startTime": TIME, "completionTime": TIME if well else None}
        await self.api.patch(f"{BATCH}/jobs/{job['metadata']['name']}/status", {"status": status})

    async def power(self):
        """By a new driver each time, as after a restart of the operator."""
        return (await self.driver().read()).power


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab.up(tmp_path_factory.mktemp("lab"), 0, operator=False) as lab:
        yield lab


@pytest.fixture
async def site(lab):
    async with connect(lab.kubeconfig) as api:
        await (site := Site(api)).start()
        yield site


async def test_a_cycle_takes_two_jobs_and_the_state_follows_their_ends(site):
    assert (await site.power(), await site.jobs()) == (Power.ON, [])
    await site.driver().power_off()
    await site.boot("first", ready="Unknown")
    assert (await site.action(), await site.power()) == ("shutdown", Power.UNKNOWN)
    await site.end(well=True)
    assert await site.power() is Power.OFF
    await site.driver().power_on()
    assert await site.action() == "wake"
    await site.end(well=True)
    assert await site.power() is Power.ON


async def test_the_job_is_the_templates_with_two_variables_and_a_deadline(site):
    await site.driver().power_off(hard=True)
    ((spec),) = [job["spec"] for job in await site.jobs()]
    env = spec["template"]["spec"]["containers"][0]["env"]
    assert [tuple(each.values()) for each in env] == [
        ("WATTNAP_ACTION", "cut"),
        ("WATTNAP_MACHINE", "b"),
        ("OWN", "1"),
    ]
    assert (spec["activeDeadlineSeconds"], spec["backoffLimit"]) == (300, 0)
    assert "ttlSecondsAfterFinished" not in spec


async def test_a_repeated_shutdown_makes_no_second_job_and_a_wake_waits_for_it(site):
    await site.driver().power_off()
    first = await site.jobs()
    await site.driver().power_off()
    with pytest.raises(DriverError, match="still running"):
        await site.driver().power_on()
    assert await site.jobs() == first


async def test_a_machine_that_was_started_by_hand_is_on_and_can_be_shut_down_again(site):
    await site.driver().power_off()
    await site.end(well=True)
    await site.boot("second")
    assert await site.power() is Power.ON
    await site.driver().power_off()
    assert not (await site.jobs())[0]["status"]


async def test_a_failed_wake_is_reported_and_tried_again(site):
    await site.boot("first", ready="Unknown")
    await site.driver().power_on()
    await site.end(well=False)
    with pytest.raises(DriverError, match="failed to wake"):
        await site.power()
    await site.driver().power_on()
    assert not (await site.jobs())[0]["status"]


async def test_nothing_runs_that_the_templates_owner_has_not_offered(site):
    with pytest.raises(DeclinedError, match="does not list c"):
        await site.driver(machine="c").power_off()
    with pytest.raises(DeclinedError, match="does not exist"):
        await site.driver(cronJob="absent").power_on()
    unmarked = {"metadata": {"annotations": None}}
    await site.api.patch(f"{BATCH}/cronjobs/{site.name}", unmarked)
    with pytest.raises(DeclinedError, match="does not list b"):
        await site.driver().power_on()
    assert await site.jobs() == []
