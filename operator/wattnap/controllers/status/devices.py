"""Works out the status of a PowerDevice."""

import math

from wattnap.api.base.status import readiness, store_state
from wattnap.controllers.accounting.energy import cpu_load
from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.state.device import Device
from wattnap.controllers.state.statuses import differs
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.plan import Plan
from wattnap.core.reasons import Reason
from wattnap.kube.client.rest import Json

_NOTABLE_WATTS = 0.1
_UNFIT = (
    Reason.IDENTITY_MISMATCH,
    Reason.IDENTITY_UNVERIFIED,
    Reason.UNTESTED,
    Reason.NO_GRACEFUL_SHUTDOWN,
)


def device_status(fleet: Fleet, plan: Plan, device: Device, state: DeviceState, now: float) -> Json:
    """Return the status to write for a device in this state, or {} if the stored one will do."""
    node, stored = device.entry.key, device.resource.status
    view = fleet.views.get(node)
    why = state.why
    if state.phase is Phase.AWAKE and state is device.state:
        why = plan.why(view) if view else device.problem or plan.reasons.get(node, why)
    elif state.phase is Phase.ASLEEP:
        why = plan.reasons.get(node, why)
    problem = device.problem or fleet.inventory.contested.get(node)
    if not problem and view and view.blocker and view.blocker.reason in _UNFIT:
        problem = view.blocker
    if state.phase is Phase.FAILED:
        problem = problem or state.why
    watts, measured = device.draw(cpu_load(view))
    facts = {
        "pool": fleet.inventory.pool_of.get(node),
        "power": device.poller.reading.power.value if device.poller else None,
        "wattsSource": watts_source({measured}),
        "meterProblem": device.meter_problem(),
    } | device.meter.unsaved(stored)
    drifted = abs(watts - stored.get("watts", math.inf)) > max(_NOTABLE_WATTS * watts, 2)
    basis = (device.resource, state, why, problem, facts)
    if basis == device.settled and not drifted:
        return {}
    generation = device.resource.metadata.generation
    status = store_state(state, why) | readiness(stored, generation, problem, now) | facts
    if drifted or differs(status, stored):
        return status | {"watts": round(watts, 1)}
    device.settled = basis
    return {}


def watts_source(measured: set[bool]) -> str:
    """Return the value of wattsSource, given whether each part of the watts was measured."""
    return "Mixed" if len(measured) > 1 else "Measured" if True in measured else "Modelled"
