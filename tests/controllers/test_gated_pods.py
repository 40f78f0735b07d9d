"""What the operator makes of a pod's gate and annotations."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from wattnap.controllers.demand.gated_pods import FlexiblePods, once_released
from wattnap.kube.client.scheduling_gates import DEADLINE, DURATION, GATE, read_terms
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.pod_views import pod_view
from wattnap.kube.types.objects import Meta, Owner
from wattnap.kube.types.pods import Gate, Pod, PodSpec

CREATED = datetime(2026, 3, 1, tzinfo=UTC)
NOW = CREATED.timestamp()


def gated(name="a", duration="1h", deadline="6h", owner=None):
    meta = Meta(name, "ns", name, annotations={DURATION: duration, DEADLINE: deadline})
    meta.creation_timestamp = CREATED
    meta.owner_references = (Owner("Job", owner, owner, True),) if owner else ()
    return Pod(metadata=meta, spec=PodSpec(scheduling_gates=(Gate(GATE),)))


def lifted(pod):
    return replace(pod, spec=PodSpec())


def see(pods, old, new):
    pods.on_pod(old, new, new and pod_view(new, Storage()), NOW)


@pytest.mark.parametrize(
    "text",
    ["6h", " 360m\n", "2026-03-01T06:00:00Z", "2026-03-01t06:00:00z", "2026-03-01 07:00+01:00"],
)
def test_a_deadline_is_a_time_or_counts_from_the_pods_creation(text):
    assert read_terms(gated(deadline=text).metadata, NOW + 99) == (3600, NOW + 6 * 3600, None)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"duration": ""}, "duration: the pod has no such"),
        ({"duration": "90"}, "duration: '90' is not a duration"),
        ({"duration": "0s"}, "duration: '0s' is not between"),
        ({"duration": "31d"}, "duration: '31d' is not between"),
        ({"deadline": "-1h"}, "deadline: '-1h' is neither"),
        ({"deadline": "2026-03-01T06:00:00"}, "deadline: .* has no zone"),
        ({"deadline": "9" * 400 + "d"}, "deadline: it is longer"),
    ],
)
def test_a_bad_annotation_is_named(terms, message):
    with pytest.raises(ValueError, match=message):
        read_terms(gated(**terms).metadata, NOW)


def test_an_owners_pods_are_one_piece_of_work_that_suits_the_most_pressing():
    pods = FlexiblePods()
    for pod in (gated("a", "2h", "9h", "job"), gated("b", "1h", "3h", "job"), gated("c")):
        see(pods, None, pod)
    work = {each.key: each for each in pods.work()}
    assert {key: len(each.pods) for key, each in work.items()} == {"job": 2, "c": 1}
    assert work["job"].deadline - work["job"].seconds == NOW + 2 * 3600
    assert pods.work() == list(work.values())


def test_a_pod_follows_its_owners_others_at_once_for_as_long_as_they_run():
    pods, first = FlexiblePods(), lifted(gated("a", owner="job"))
    see(pods, None, first)
    see(pods, None, gated("b", owner="job"))
    assert (pods.work(), pods.ends(NOW)) == ([], {"a": NOW + 3600})
    assert pods.gated["b"].due

    see(pods, first, None)
    see(pods, None, gated("c", owner="job"))
    assert [[pod.uid for pod in each.pods] for each in pods.work()] == [["c"]]


def test_the_forecasts_hear_of_a_flexible_pod_only_when_it_is_released():
    heard, pod = [], gated()
    on_pod = once_released(lambda old, new, _: heard.append((old, new)))
    on_pod(None, pod, pod_view(pod, Storage()))
    assert heard == []
    on_pod(pod, lifted(pod), pod_view(pod, Storage()))
    ((old, new),) = heard
    assert (old, new.metadata.uid, new.metadata.creation_timestamp) == (None, "a", None)
