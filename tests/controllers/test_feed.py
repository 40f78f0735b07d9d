"""What a schedule holds and says as time passes, refreshes fail and the operator restarts."""

import asyncio
import json
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from support.provider import Provider
from support.signal_files import at
from wattnap.api.v1alpha1.schedule import ScheduleSpec
from wattnap.controllers.schedules import feed as feed_module
from wattnap.controllers.schedules.feed import Feed
from wattnap.controllers.schedules.sources import Batch, Sources
from wattnap.core.reasons import Reason, Why

NOW = at("2026-03-28T12:00")
DOWN = Why(Reason.REFRESH_FAILED, "it is down")
HTTP = {"url": "http://provider.test/"}


def feed(status=None, **source):
    spec = ScheduleSpec.model_validate({"type": "Price", "unit": "EUR/MWh"} | source)
    return Feed(spec, json.loads(json.dumps(status or {})))


def hours(first, *values):
    return Batch([(NOW + 3600 * n, NOW + 3600 * (n + 1), v) for n, v in enumerate(values, first)])


def test_a_new_answer_corrects_the_last_and_keeps_the_hours_that_it_lacks():
    polled = feed(http=HTTP)
    polled.take(hours(-1, 1, 2), NOW)
    polled.take(hours(0, 3, 4), NOW)
    assert polled.signal(NOW).values == (1, 3, 4)


def test_kept_values_serve_only_the_source_and_unit_that_gave_them():
    polled = feed(http=HTTP)
    polled.take(hours(0, -5.5), NOW)
    status = polled.status(NOW)
    later = status | {"kept": status["kept"] | {"version": 2}}
    successors = [
        feed(status, http=HTTP | {"interval": "1h"}),
        feed(status, http=HTTP | {"column": "FR"}),
        feed(status, http=HTTP, unit="ct/kWh"),
        feed(later, http=HTTP),
    ]
    assert [one.signal(NOW).at(NOW) for one in successors] == [-5.5, None, None, None]


def test_a_sample_stands_until_it_is_stale_and_foretells_nothing():
    sampled = feed(prometheus=HTTP | {"query": "up"})
    sampled.take(Batch([(NOW, NOW + 300, 7)]), NOW)
    sampled.take(DOWN, NOW + 30)
    assert (sampled.signal(NOW).sampled, sampled.status(NOW)["nextChange"]) == (True, None)
    assert sampled.problem(NOW + 299).message == "it is down; the last good values are in use"
    assert sampled.problem(NOW + 300).message == "it is down; the value now is unknown"


def test_a_weekly_tariff_never_runs_out_and_is_not_rebuilt_at_each_look():
    flat = feed(weekly={"timeZone": "UTC", "default": 3})
    assert flat.signal(NOW) is flat.signal(NOW + 60)
    status = flat.status(NOW + 400 * 86400)
    assert (status["value"], status["nextChange"], status["knownUntil"]) == (3, None, None)


def test_an_answer_that_would_overflow_the_bills_is_a_failed_refresh():
    polled = feed(http=HTTP)
    polled.take(hours(0, 3), NOW)
    polled.take(hours(0, 1e308), NOW)
    assert (polled.signal(NOW).values, polled.problem(NOW).reason) == ((3,), Reason.REFRESH_FAILED)


@pytest.mark.parametrize(
    ("status", "retry_after", "seconds"),
    [
        (503, None, 15),
        (503, "soon", 15),
        (503, "120", 120),
        (429, None, 900),
        (429, "1", 15),
        (429, "7200", 7200),
        (429, lambda: formatdate(time.time() + 3600, usegmt=True), 3600),
        (429, "9" * 400, 86400),
    ],
    ids=lambda value: str(value)[:9],
)
async def test_a_provider_gets_the_pause_that_it_asks_for(
    monkeypatch, status, retry_after, seconds
):
    pauses = []

    async def sleep(pause):
        pauses.append(pause)
        raise asyncio.CancelledError

    monkeypatch.setattr(feed_module, "asyncio", SimpleNamespace(sleep=sleep))
    text = retry_after() if callable(retry_after) else retry_after
    with Provider() as provider, pytest.raises(asyncio.CancelledError):
        provider.answer = lambda _: (status, "", *[("Retry-After", text)] * bool(text))
        sources = Sources(None, "", lambda _: True, list)
        await feed(http={"url": provider.url}).run(sources.read, lambda: None)
    assert pauses == [pytest.approx(seconds, abs=10)]
