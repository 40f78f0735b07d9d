"""What keeps a large cluster's bursts and pods from costing more than they have to."""

import asyncio
import random

import aiohttp
import msgspec
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from wattnap.kube.cache import Cache
from wattnap.kube.client.node_marks import UNCOUNTED
from wattnap.kube.client.rest import Client
from wattnap.kube.types.interning import Siblings
from wattnap.kube.types.objects import Custom, Meta, Node
from wattnap.kube.types.pods import Pod
from wattnap_sim.studies.benchmarks.scale.load import apps


async def test_a_full_lane_holds_up_no_other_request():
    release, waiting = asyncio.Event(), asyncio.Queue()

    async def answer(request):
        if request.path == "/slow":
            waiting.put_nowait(request)
            await release.wait()
        return web.json_response({"waiting": waiting.qsize()})

    app = web.Application()
    app.router.add_get("/{name}", answer)
    connector = aiohttp.TCPConnector(limit=3)
    async with Server(app) as server, aiohttp.ClientSession(connector=connector) as session:
        client = Client(str(server.make_url("")), session)
        lane = client.lane(2)
        burst = asyncio.gather(*(lane.get("/slow") for _ in range(10)))
        await waiting.get()
        await waiting.get()
        assert await client.get("/lease") == {"waiting": 0}
        release.set()
        assert len(await burst) == 10


def test_replicas_share_what_is_equal_and_keep_what_is_not():
    manifest = next(apps(random.Random(0))).manifest("owner")
    first, second = (msgspec.json.decode(msgspec.json.encode(manifest), type=Pod) for _ in "ab")
    second.metadata.labels["canary"] = "true"
    before = msgspec.to_builtins([first, second])
    siblings = Siblings()
    siblings.share(first)
    siblings.share(second)
    assert second.spec.containers is first.spec.containers
    assert msgspec.to_builtins([first, second]) == before


def changes(labels, pool=None):
    """Whether a node's new version starts a pass, and whether the inventory is then resolved."""
    passes = []
    cache = Cache(None, lambda: passes.append(True))
    cache.custom["PowerPool"].items["pool"] = Custom(Meta("pool"), pool or {})
    cache.nodes._store(Node(Meta("node", resource_version="1")))
    cache.inventory_changed, passes[:] = False, []
    cache.nodes._store(Node(Meta("node", resource_version="2", labels=labels)))
    return bool(passes), cache.inventory_changed


def test_a_heartbeat_starts_no_pass():
    assert changes({}) == (False, False)


def test_a_sleepers_label_redraws_the_pools_only_if_one_selects_by_it():
    assert changes({"rack": "1"}) == (True, True)
    assert changes({UNCOUNTED: "wattnap"}) == (True, False)
    pool = {"nodeSelector": {"matchLabels": {UNCOUNTED: "wattnap"}}}
    assert changes({UNCOUNTED: "wattnap"}, pool) == (True, True)
