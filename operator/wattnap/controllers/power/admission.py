"""Makes sure that the API server refuses new pods for a node that is about to be powered off.

The chart's admission policy reads the Nodes from a cache, which learns of a label some time after
it was written. The same policy refuses a dry run with the annotation PROBE once that cache has the
Node's current version. The label alone would not do: it may be that of the shutdown before.
"""

import asyncio

from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import MERGE_PATCH, ApiError, Client
from wattnap.kube.types.pods import REFUSAL

PROBE = "wattnap.io/admission-probe"

_PAUSES_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2)
_IN_FLIGHT_SECONDS = 0.5
"""Lets a pod that was admitted just before be stored, and other API servers catch up."""
_NOT_IN_FORCE = Why(
    Reason.CHECK_FAILED,
    "the API server does not refuse pods for it; the chart's ValidatingAdmissionPolicy for "
    "admission.fence is missing or not in force yet",
)


async def await_refusals(client: Client, node: str) -> Why | None:
    """Return None once no pod can be given the node any more, or else why one still can."""
    probe = {"metadata": {"annotations": {PROBE: ""}}}
    for pause in _PAUSES_SECONDS:
        try:
            await client.request(
                "PATCH",
                f"{NODES}/{node}",
                probe,
                params={"dryRun": "All"},
                content_type=MERGE_PATCH,
            )
        except ApiError as error:
            if REFUSAL not in str(error):
                raise
            await asyncio.sleep(_IN_FLIGHT_SECONDS)
            return None
        await asyncio.sleep(pause)
    return _NOT_IN_FORCE
