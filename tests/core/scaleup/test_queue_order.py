"""When a queue admits its waiting jobs."""

from math import inf

from wattnap.core.scaleup.queue_order import Ask, Running, admissions

GROUPS = [[("new", {"gpu": 8}), ("old", {"gpu": 2})]]
RUNNING = [Running("short", {("new", "gpu"): 4}, 100), Running("long", {("new", "gpu"): 2}, inf)]


def foreseen(*, strict=False, **waiting):
    asks = {key: [ask] for key, ask in waiting.items()}
    found = admissions(GROUPS, RUNNING, asks, strict=strict)
    return [(each.key, each.at, each.after, *each.flavors[0]) for each in found]


def gpus(count, **options):
    return Ask({"gpu": count, "pods": 1}, **options)


def test_a_job_that_waits_for_one_without_a_time_limit_is_not_expected():
    assert foreseen(wide=gpus(8), next=gpus(6)) == [("next", 100, ("short",), "new")]


def test_in_a_strict_queue_no_job_overtakes():
    assert foreseen(wide=gpus(8), small=gpus(1)) == [("small", -inf, (), "new")]
    assert foreseen(wide=gpus(8), small=gpus(1), strict=True) == []


def test_a_job_takes_the_first_flavor_that_suits_it_and_has_quota_left():
    assert [each[-1] for each in foreseen(a=gpus(2), b=gpus(2), c=gpus(2))] == ["new", "old", "new"]
    assert foreseen(a=gpus(1, suits="old".__eq__)) == [("a", -inf, (), "old")]


def test_a_job_that_requests_what_no_quota_covers_is_not_expected():
    assert foreseen(odd=Ask({"gpu": 1, "fpga": 1})) == []
