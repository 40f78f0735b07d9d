"""The kopf side of the operator: its life cycle, and the few resources that users edit.

Only `on.event` handlers are used, as kopf's others write finalizers and annotations. Decisions
read the cache instead, because kopf misses deletions that happen while its watch is down.
"""

import asyncio
import logging
import time
from typing import Any, cast

import aiohttp
import kopf

from wattnap.api.base.fields import duration_text
from wattnap.api.base.model import GROUP, VERSION
from wattnap.api.base.status import readiness
from wattnap.api.convert import to_profile
from wattnap.api.v1alpha1.policy import POLICY
from wattnap.api.v1alpha1.pool import POOL
from wattnap.api.v1alpha1.profile import PROFILE, ProfileSpec
from wattnap.controllers.state.inventory import parse
from wattnap.core.reasons import Why
from wattnap.kube.client.rest import Client
from wattnap.manager.kopf_session import PatientSession
from wattnap.manager.loop import Loop


def settings() -> kopf.OperatorSettings:
    """Return kopf's settings: no Events, no scanning of the cluster, and bounded requests."""
    result = kopf.OperatorSettings()
    result.posting.enabled = False
    result.scanning.disabled = True
    result.watching.server_timeout = 300
    result.watching.client_timeout = 330
    result.watching.connect_timeout = 10
    result.networking.request_timeout = 20
    logging.getLogger("kopf").setLevel(logging.WARNING)
    return result


def registry(client: Client, loop: Loop) -> kopf.OperatorRegistry:
    """Return kopf's handlers, which log in with our client and follow the edited resources."""
    handlers = kopf.OperatorRegistry()

    @kopf.on.login(registry=handlers)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        # kopf looks for its kinds only once, right after this, and ignores any that are missing.
        while not all(loop.cache.custom[kind.name].served for kind in (POOL, POLICY, PROFILE)):
            await asyncio.sleep(0.1)
        session = cast(aiohttp.ClientSession, PatientSession(client.session))
        return kopf.AiohttpSession(server=client.server, aiohttp_session=session)

    @kopf.on.event(GROUP, VERSION, POOL.plural, registry=handlers)
    @kopf.on.event(GROUP, VERSION, POLICY.plural, registry=handlers)
    async def spec_seen(body: kopf.Body, **_: Any) -> None:
        meta = body["metadata"]
        loop.expect(body["kind"], meta["name"], meta["uid"], meta["generation"])

    @kopf.on.event(GROUP, VERSION, PROFILE.plural, registry=handlers)
    async def profile_seen(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
        spec = parse(ProfileSpec, body.spec)
        problem = spec if isinstance(spec, Why) else None
        status = readiness(body.status, body["metadata"]["generation"], problem, time.time())
        if not isinstance(spec, Why):
            status["breakEvenTime"] = duration_text(to_profile(spec).break_even_seconds)
        patch.status.update({k: v for k, v in status.items() if body.status.get(k) != v})

    return handlers
