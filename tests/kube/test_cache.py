"""What the cache's subscribers hear."""

import msgspec

from wattnap.kube.cache import Cache
from wattnap.kube.types.pods import Pod


def test_every_subscriber_hears_of_a_gated_pod():
    cache, first, second = Cache(None, lambda: None), [], []
    cache.subscribe(Pod, lambda old, new, view: first.append((old, view.key)))
    cache.subscribe(Pod, lambda old, new, view: second.append((old, view.key)))
    spec = {"containers": [], "schedulingGates": [{"name": "wattnap.io/flexible"}]}
    body = {"metadata": {"name": "job", "namespace": "team", "uid": "1"}, "spec": spec}

    cache.pods._store(msgspec.convert(body, Pod))

    assert first == second == [(None, "team/job")]
