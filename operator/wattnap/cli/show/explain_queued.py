"""`wattnap explain` for a Job, a PodGroup or a ProvisioningRequest: what it waits for.

Caps and estimates live in the running operator, so this passes on what the operator has written.
"""

from urllib.parse import quote

from wattnap.errors import BadInputError
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.types.gangs import AUTOSCALING, COSCHEDULING, VOLCANO, pod_group_of
from wattnap.kube.types.kueue import KUEUE
from wattnap.kube.types.objects import Meta

KINDS = {
    **dict.fromkeys(("job", "jobs"), "Job"),
    **dict.fromkeys(("podgroup", "podgroups", "pg"), "PodGroup"),
    **dict.fromkeys(
        ("provisioningrequest", "provisioningrequests", "provreq"), "ProvisioningRequest"
    ),
}
"""By the names that kubectl takes for them."""

_APIS = {
    "Job": ("batch/v1",),
    "PodGroup": (VOLCANO, COSCHEDULING),
    "ProvisioningRequest": (f"{AUTOSCALING}/v1",),
}
_Answer = tuple[str, str]


async def explain_queued(client: Client, kind: str, namespace: str, name: str) -> Json:
    """Say what the object waits for, and when it should start if that is known."""
    space = f"namespaces/{quote(namespace, safe='')}"
    found = await _first(client, kind, space, name)
    if not found:
        raise BadInputError(f"there is no {kind} {namespace}/{name}; is --namespace right?")
    if kind == "Job":
        reason, message = await _job(client, space, found)
    elif kind == "PodGroup":
        reason, message = await _group(client, space, found)
    else:
        reason, message = _request(found)
    return {"kind": kind, "name": f"{namespace}/{name}", "reason": reason, "message": message}


def render_queued(answer: Json) -> str:
    """Return the answer as one sentence."""
    return f"{answer['kind']} {answer['name']}: {answer['message']} ({answer['reason']})."


async def _optional(client: Client, path: str, **params: str) -> Json:
    try:
        return await client.get(path, **params)
    except ApiError as error:
        if error.status != 404:
            raise
        return {}


async def _first(client: Client, kind: str, space: str, name: str) -> Json:
    for api in _APIS[kind]:
        path = f"/apis/{api}/{space}/{kind.lower()}s/{quote(name, safe='')}"
        if name and (found := await _optional(client, path)):
            return found
    return {}


def _conditions(item: Json) -> dict[str, Json]:
    return {each["type"]: each for each in item.get("status", {}).get("conditions") or ()}


def _request(request: Json) -> _Answer:
    conditions = _conditions(request)
    ended = [conditions.get(kind, {}) for kind in ("Failed", "BookingExpired")]
    last = next((c for c in ended if c.get("status") == "True"), conditions.get("Provisioned"))
    if last is None:
        return "NotSeen", "nothing has answered it; is its class wake.wattnap.io?"
    return last["reason"], last["message"]


async def _last_event(client: Client, space: str, about: Json) -> _Answer | None:
    selector = f"source=wattnap,involvedObject.uid={about['metadata']['uid']}"
    events = await client.get(f"/api/v1/{space}/events", fieldSelector=selector)
    # The name of each ends in the time at which it was made.
    if last := max(events["items"], key=lambda each: each["metadata"]["name"], default=None):
        return last["reason"], f"as of {last['lastTimestamp']}, {last['message']}"
    return None


async def _group(client: Client, space: str, group: Json) -> _Answer:
    quiet = "NotWaiting", "it has not waited for nodes within the life of an Event"
    return await _last_event(client, space, group) or quiet


async def _job(client: Client, space: str, job: Json) -> _Answer:
    selector = f"kueue.x-k8s.io/job-uid={job['metadata']['uid']}"
    path = f"/apis/{KUEUE}/{space}/workloads"
    for workload in (await _optional(client, path, labelSelector=selector)).get("items", ()):
        conditions = _conditions(workload)
        if conditions.get("Finished", {}).get("status") == "True":
            return "Finished", "it has ended"
        if (quota := conditions.get("QuotaReserved", {})).get("status") != "True":
            cause = quota.get("message") or "Kueue has not given it quota yet"
            estimate = await _last_event(client, space, workload)
            return "WaitsForQuota", f"{cause}; {estimate[1]}" if estimate else cause
        for check in workload["status"].get("admissionChecks", ()):
            if check["state"] != "Ready":
                return "WaitsForAdmissionCheck", f"{check['name']}: {check['message']}"
    if job["spec"].get("suspend"):
        return "Suspended", "it is suspended, and nothing wakes for it"
    given = job["spec"]["template"].get("metadata", {})
    meta = Meta(labels=given.get("labels", {}), annotations=given.get("annotations", {}))
    if (named := pod_group_of(meta)) and (
        group := await _first(client, "PodGroup", space, named[1].partition("/")[2])
    ):
        return await _group(client, space, group)
    return "NotQueued", "no queue holds it back; for a pod that is pending, explain pod/NAME"
