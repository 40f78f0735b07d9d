"""Sets conditions in the status of another project's resource, and keeps those of others."""

from wattnap.api.base.status import timestamp
from wattnap.kube.client.rest import Json


def true_since(status: Json, kind: str) -> str | None:
    """Return when the condition became true, or None if it is not."""
    found = (each for each in status.get("conditions") or () if each.get("type") == kind)
    return next((c.get("lastTransitionTime") for c in found if c.get("status") == "True"), None)


def with_condition(
    status: Json, kind: str, holds: bool, reason: str, message: str, now: float
) -> Json:
    """Return a copy of the status that has this condition."""
    conditions = {each.get("type"): each for each in status.get("conditions") or ()}
    old = conditions.get(kind, {})
    same = old.get("status") == str(holds)
    since = old.get("lastTransitionTime") if same else timestamp(now, "seconds")
    conditions[kind] = {"type": kind, "status": str(holds), "lastTransitionTime": since}
    conditions[kind] |= {"reason": reason, "message": message}
    return status | {"conditions": list(conditions.values())}
