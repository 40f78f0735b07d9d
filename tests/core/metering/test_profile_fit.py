"""The fit of a machine's curve, boots and tasks, from simulated readings."""

import json
import math
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap.api.v1alpha1.measured import load_fit, store_fit, summarize
from wattnap.controllers.state.meter import Meter
from wattnap.core.metering.profile_fit import LearnedProfile, LoadSource, learned_profile
from wattnap.core.metering.sampling import Sample, Watcher
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import ASSUMED_PROFILE, interpolate

PRIOR = replace(ASSUMED_PROFILE, trusted=True)
BENT = (70, 119, 133, 146, 160, 175, 191, 209, 230, 255, 285)
TENTHS = [step / 10 for step in range(11)]


class Bench:
    """A machine that is read every 30 s."""

    def __init__(self, prior=PRIOR, noise=0.0, seed=0, watcher=None):
        self.prior, self.noise, self.random = prior, noise, random.Random(seed)
        self.watcher, self.now = watcher or Watcher(LearnedProfile()), 0

    def read(self, load, watts, times=1, source=LoadSource.REQUESTS):
        for _ in range(times):
            self.now += 30
            self.watcher.see_load(load, source)
            sample = Sample(self.now, watts * self.random.gauss(1, self.noise))
            self.watcher.see_sample(self.prior, sample, load)
        return self

    def boot(self, seconds, watts, attempts=1):
        self.watcher.see_state(DeviceState(Phase.ASLEEP))
        self.watcher.see_state(DeviceState(Phase.WAKING, since=self.now, attempts=attempts))
        began = self.now
        self.read(None, 5).read(None, watts, 2)
        self.watcher.see_state(DeviceState(woke_at=began + seconds))

    @property
    def profile(self):
        return learned_profile(self.prior, self.watcher.learned)


def test_without_readings_the_profile_is_the_prior():
    assert Bench().profile == PRIOR
    assert Bench(ASSUMED_PROFILE).read(0, 80, 5).profile == ASSUMED_PROFILE


def test_a_bent_curve_is_found_from_a_straight_prior_and_noisy_readings():
    bench = Bench(noise=0.05)
    for _ in range(150):
        load = bench.random.choice((0, bench.random.random()))
        bench.read(load, interpolate(BENT, load), 20)
    curve = bench.profile.curve
    assert (curve[0], *curve[2:]) == pytest.approx((BENT[0], *BENT[2:]), rel=0.03)
    # Pooling the readings on both sides of the knee rounds it off.
    assert curve[1] == pytest.approx(BENT[1], rel=0.05)


def test_a_machine_seen_only_idle_keeps_the_shape_of_its_profile():
    profile = Bench().read(0, 115 * 1.1, 100).profile
    assert profile.idle_watts == pytest.approx(115 * 1.1, rel=0.002)
    assert 242 * 1.05 < profile.busy_watts <= 242 * 1.1


def test_machines_a_tenth_apart_are_told_apart_through_noise_and_spikes():
    for seed in range(50):
        fits = []
        for scale in (0.95, 1.05):
            bench = Bench(noise=0.05, seed=f"{seed}{scale}")
            for load in (0, 0.5):
                for _ in range(30):
                    spike = 2 if bench.random.random() < 0.05 else 1
                    bench.read(load, PRIOR.watts_at(load) * scale * spike)
            fits.append(bench.profile)
        assert all(fits[0].watts_at(load) < fits[1].watts_at(load) for load in TENTHS), seed


@pytest.mark.parametrize("absurd", [0, -1, 3, 65535, math.nan, math.inf])
def test_absurd_readings_teach_nothing_however_many(absurd):
    assert Bench().read(0.5, absurd, 100).profile == PRIOR


def test_a_short_run_of_outliers_is_ignored_and_a_lasting_change_is_followed():
    bench = Bench().read(0, 115, 1000)
    assert bench.read(0, 160, 8).read(0, 115, 5).profile.idle_watts == pytest.approx(115)
    assert bench.read(0, 160, 20).profile.idle_watts == pytest.approx(160, rel=0.01)


def test_a_slow_drift_is_followed_since_old_readings_fade():
    bench = Bench().read(0, 115, 12_000).read(0, 119, 12_000)
    assert bench.profile.idle_watts == pytest.approx(119, abs=0.2)


def test_a_meter_that_lags_behind_the_load_does_not_bend_the_curve():
    bench, last = Bench(), 0
    for load in (0, 0.2) * 40:
        bench.read(load, PRIOR.watts_at(last)).read(load, PRIOR.watts_at(load), 3)
        last = load
    assert bench.profile.curve == pytest.approx([PRIOR.watts_at(load) for load in TENTHS])


def test_a_burst_between_two_readings_spoils_both():
    bench = Bench()
    for _ in range(50):
        bench.read(0, 125).watcher.see_load(1, LoadSource.REQUESTS)
    assert bench.profile == PRIOR


def test_a_stuck_meter_does_not_make_work_look_free():
    bench = Bench()
    for load in TENTHS:
        bench.read(load, 150, 50)
    assert bench.profile.busy_watts - bench.profile.idle_watts > 15


def test_a_machine_without_a_profile_is_trusted_once_it_was_seen_at_two_loads():
    bench = Bench(ASSUMED_PROFILE).read(0, 4, 40)
    assert not bench.profile.trusted
    profile = bench.read(0.8, 7, 40).profile
    assert profile.trusted
    assert (profile.idle_watts, profile.watts_at(0.8)) == pytest.approx((4, 7), rel=0.03)
    assert 0 < profile.break_even_seconds < 1000


def test_readings_against_requests_are_dropped_when_a_metrics_api_appears():
    bench = Bench().read(0.5, 130, 100).read(0, 115, 30, LoadSource.METRICS)
    assert bench.profile.watts_at(0.5) == pytest.approx(PRIOR.watts_at(0.5))


def test_boots_are_timed_and_metered_and_one_freak_is_outvoted():
    bench = Bench()
    for seconds in (100, 900, 102):
        bench.boot(seconds, 200)
    bench.boot(500, 200, attempts=2)
    bench.boot(500, 200, attempts=0)
    assert (bench.profile.boot_seconds, bench.profile.boot_watts) == (102, 200)
    assert bench.profile.curve is None


def test_a_task_costs_the_energy_of_the_time_with_pods():
    bench = Bench()
    for minute in range(0, 200, 2):
        bench.watcher.see_work(60 * minute, 200)
        bench.watcher.see_work(60 * minute + 50, None, finished=2)
    assert bench.profile.joules_per_task == pytest.approx(5000)
    assert bench.profile.tasks_per_second == pytest.approx(2 / 50)


def test_an_idle_machine_with_a_noisy_meter_is_stored_only_a_few_times_in_a_week():
    gauge, profiles = Meter({}), []
    bench = Bench(noise=0.03, watcher=gauge.watcher)
    for _ in range(7 * 288):
        gauge.review(PRIOR, bench.read(0, 120, 10).now)
        profiles.append(gauge.profile(PRIOR))
    assert 2 <= len(set(map(id, profiles))) <= 6
    restarted = Meter(gauge.unsaved({}))
    assert restarted.profile(PRIOR) == gauge.profile(PRIOR) != PRIOR
    assert not gauge.unsaved(gauge.unsaved({}))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from([PRIOR, ASSUMED_PROFILE, replace(PRIOR, off_watts=110, busy_watts=115)]),
    st.lists(st.tuples(st.floats(0, 1), st.floats(1, 900) | st.floats(), st.integers(1, 30))),
)
def test_any_readings_give_a_usable_profile_that_is_stored_small(prior, runs):
    bench = Bench(prior)
    for run in runs:
        bench.read(*run)
    profile = bench.profile
    watts = [profile.watts_at(load) for load in TENTHS]
    assert watts == sorted(watts)
    assert profile.off_watts < profile.idle_watts == watts[0]
    assert 0 < profile.break_even_seconds < math.inf
    stored = json.dumps(store_fit(prior, bench.watcher.learned, "now"), allow_nan=False)
    assert len(stored) < 1500
    again = learned_profile(prior, load_fit(json.loads(stored)))
    assert [again.watts_at(load) for load in TENTHS] == pytest.approx(watts, rel=0.01)


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 2},
        {"loadSource": "Other"},
        {"points": [{"load": 7, "watts": 100, "weight": 20}]},
        {"points": [{"load": 0, "watts": 0, "weight": 20}]},
        {"recentBootSeconds": ["soon"]},
    ],
)
def test_a_stored_fit_that_cannot_be_read_is_learned_anew(damage):
    stored = store_fit(PRIOR, Bench().read(0, 120, 20).watcher.learned, "now")
    assert load_fit(stored | {"addedLater": 1}).has_curve
    assert load_fit(stored | damage) == LearnedProfile()


def test_a_profile_shows_the_medians_of_its_devices():
    benches = [Bench().read(0, watts, 200) for watts in (100, 110, 130)]
    summary = summarize([store_fit(PRIOR, each.watcher.learned, "now") for each in benches])
    assert (summary["devices"], round(summary["loadCurve"][0])) == (3, 110)
    assert summary["bootSeconds"] is None
