"""Lists, watches and lasting tasks that meet a bad object."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

import pytest

from wattnap.kube.client import set_aside
from wattnap.kube.client.rest import ApiError
from wattnap.kube.client.set_aside import SetAside
from wattnap.kube.client.watch import Watch, list_all, list_readable
from wattnap.kube.types.objects import Meta, Object
from wattnap.kube.types.pods import PODS, Pod


class Server:
    """Lists the pods good and bad."""

    def __init__(self):
        self.starts = {"good": "2026-01-01T00:00:00Z", "bad": "0000-01-01T00:00:00Z"}

    @contextlib.asynccontextmanager
    async def open(self, *_, **__):
        items = [
            {"metadata": {"name": name}, "spec": {}, "status": {"startTime": start}}
            for name, start in self.starts.items()
        ]
        page = {"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items}
        yield SimpleNamespace(read=lambda: asyncio.sleep(0, json.dumps(page).encode()))


async def test_a_list_that_must_be_whole_fails_and_any_other_goes_on():
    with pytest.raises(ApiError, match="bad in /api/v1/pods cannot be read"):
        await list_all(Server(), PODS, Pod)
    assert [pod.metadata.name for pod in await list_readable(Server(), PODS, Pod)] == ["good"]


async def test_a_relist_takes_back_an_object_whose_deletion_was_missed():
    server = Server()
    watch = Watch(server, PODS, Pod, lambda *_: None)
    await watch.read_once()
    assert (list(watch.items), watch.aside.keys(), watch.fresh) == (["good"], {"bad"}, True)
    del server.starts["bad"]
    await watch.read_once()
    assert watch.aside.keys() == set()


async def test_a_lasting_task_is_started_again_and_its_object_is_taken_back(monkeypatch):
    monkeypatch.setattr(set_aside, "_RESTART_SECONDS", 0)
    aside, taken_back, seen = SetAside("PowerDevice"), asyncio.Event(), []

    async def poll():
        seen.append(aside.keys())
        if len(seen) == 1:
            raise ZeroDivisionError
        aside.on_change = taken_back.set
        await taken_back.wait()

    await aside.supervise(Object(Meta("a")), "polling it", poll)
    assert (seen, aside.keys()) == ([set(), {"a"}], set())
