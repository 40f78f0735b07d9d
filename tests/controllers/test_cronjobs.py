"""From a CronJob to the pods that are expected of it."""

import math
from datetime import datetime

import msgspec
import pytest

from wattnap.controllers.demand.cronjobs import GRACE_SECONDS, CronJobs
from wattnap.kube.client.set_aside import SetAside
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.pod_views import pod_view
from wattnap.kube.types.cron import next_time
from wattnap.kube.types.jobs import CronJob
from wattnap.kube.types.pods import Pod

# The last column is what robfig/cron 3.0.1, the library of Kubernetes, answers. Times are in UTC.
ROBFIG = [
    ("*/15 * * * *", "UTC", "2026-03-01T10:00", "2026-03-01T10:15"),
    ("@weekly", "UTC", "2026-03-02T00:00", "2026-03-08T00:00"),
    ("@yearly", "Asia/Kathmandu", "2026-03-02T00:00", "2026-12-31T18:15"),
    ("@every 1h30m", "UTC", "2026-03-02T00:07", "2026-03-02T01:37"),
    ("0 6 ? * MON", "UTC", "2026-03-03T00:00", "2026-03-09T06:00"),
    ("0 0 13 * fri", "UTC", "2026-04-01T00:00", "2026-04-03T00:00"),
    ("0 0 */2 * 1", "UTC", "2026-03-03T00:00", "2026-03-05T00:00"),
    ("0 0 */1 * 1", "UTC", "2026-03-03T00:00", "2026-03-09T00:00"),
    ("0 0 5,* * 1", "UTC", "2026-03-03T00:00", "2026-03-09T00:00"),
    ("0 0 * * 5/2", "UTC", "2026-03-07T00:00", "2026-03-13T00:00"),
    ("0 0 29 2 *", "UTC", "2026-03-03T00:00", "2028-02-29T00:00"),
    ("0 0 31 2 *", "UTC", "2026-03-03T00:00", None),
    ("0 0 31 2 1", "UTC", "2026-03-03T00:00", "2027-02-01T00:00"),
    ("30 2 * * *", "Europe/Berlin", "2026-03-28T12:00", "2026-03-30T00:30"),
    ("30 2 * * *", "Europe/Berlin", "2026-10-25T00:30", "2026-10-25T01:30"),
]
POOLS = frozenset(["main"])
HOUR = 3600


def epoch(text):
    return datetime.fromisoformat(f"{text}Z").timestamp() if text else math.inf


@pytest.mark.parametrize(("schedule", "zone", "after", "expected"), ROBFIG)
def test_a_schedule_fires_when_kubernetes_would(schedule, zone, after, expected):
    assert next_time(schedule, zone, epoch(after), anchor=epoch(after)) == epoch(expected)


def test_an_old_schedule_may_name_its_own_zone():
    assert next_time("CRON_TZ=Asia/Tokyo 0 12 * * *", None, 0) == 3 * HOUR


def cron_job(job=None, active=(), **spec):
    template = {"spec": {"containers": [{"resources": {"requests": {"cpu": "2"}}}]}}
    spec = {
        "schedule": "@hourly",
        "jobTemplate": {"spec": {"template": template} | (job or {})},
    } | spec
    meta = {"name": "report", "namespace": "team", "uid": "c"}
    status = {"active": [{"name": name} for name in active]}
    return msgspec.convert({"metadata": meta, "spec": spec, "status": status}, CronJob)


def following(cron):
    crons = CronJobs(lambda pod: pod_view(pod, Storage()), SetAside("CronJob"))
    crons.on_cron_job(None, cron)
    return crons


def runs(crons, now, pools=POOLS):
    return [(each.at, len(each.pods)) for each in crons.expected(pools, now)]


def pod_of(job):
    owner = {"kind": "Job", "name": job, "uid": "j", "controller": True}
    meta = {"namespace": "team", "ownerReferences": [owner]}
    return msgspec.convert({"metadata": meta, "spec": {}}, Pod)


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        (cron_job(), [(HOUR, 1)]),
        (cron_job({"parallelism": 5}), [(HOUR, 5)]),
        (cron_job({"parallelism": 5, "completions": 2}), [(HOUR, 2)]),
        (cron_job({"parallelism": 0}), []),
        (cron_job({"suspend": True}), []),
        (cron_job(suspend=True), []),
        (cron_job(timeZone="Asia/Kolkata"), [(HOUR / 2, 1)]),
        (cron_job(timeZone="Mars/Olympus"), []),
        (cron_job(schedule="whenever"), []),
        (cron_job(active=["report-0"]), [(HOUR, 1)]),
        (cron_job(active=["report-0"], concurrencyPolicy="Forbid"), []),
        (cron_job(active=["report-0"], concurrencyPolicy="Replace"), []),
        (cron_job(active=["report-60"], concurrencyPolicy="Forbid"), [(HOUR, 1)]),
    ],
)
def test_the_next_run_is_expected_with_the_pods_that_it_will_add(cron, expected):
    assert runs(following(cron), 1) == expected


def test_pods_are_expected_until_each_has_appeared():
    crons = following(cron_job({"parallelism": 2}))
    runs(crons, 1)
    crons.on_new_pod(pod_of("report-0"))
    crons.on_new_pod(pod_of("report-60"))
    assert runs(crons, HOUR + 1) == [(HOUR, 1)]
    crons.on_new_pod(pod_of("report-60"))
    assert runs(crons, HOUR + 2) == [(2 * HOUR, 2)]


def test_a_run_that_never_comes_is_given_up_shortly_after_its_time():
    crons = following(cron_job())
    runs(crons, 1)
    assert runs(crons, HOUR + GRACE_SECONDS - 1) == [(HOUR, 1)]
    assert runs(crons, crons.valid_until) == [(2 * HOUR, 1)]


def test_edits_deletions_and_changes_of_strategy_take_effect_at_once():
    old, new = cron_job(), cron_job(schedule="@daily")
    crons = following(old)
    assert runs(crons, 1, frozenset()) == []
    assert runs(crons, 2) == [(HOUR, 1)]
    crons.on_cron_job(old, new)
    assert runs(crons, 3) == [(24 * HOUR, 1)]
    crons.on_cron_job(new, None)
    assert runs(crons, 4) == []
