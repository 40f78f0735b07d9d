"""Checks that a policy's rules can be evaluated with the schedules that come with it."""

from collections.abc import Sequence

from wattnap.api.v1alpha1.policy import PolicySpec
from wattnap.api.v1alpha1.schedule import ScheduleSpec
from wattnap.core.energy.units import convert
from wattnap.errors import BadInputError
from wattnap.manifests.load import Resource
from wattnap.manifests.problems import suggestion


def require_schedules(policy: Resource, resources: Sequence[Resource]) -> None:
    """Raise if a rule names a missing schedule, or a unit that does not fit its schedule.

    The operator would call such a policy not Ready.
    """
    assert isinstance(policy.spec, PolicySpec)
    units = {r.name: r.spec.unit for r in resources if isinstance(r.spec, ScheduleSpec)}
    for index, rule in enumerate(policy.spec.rules):
        name, unit, place = rule.when.schedule, rule.when.unit, ("spec", "rules", index, "when")
        if name and name not in units:
            cause = f"no EnergySchedule {name!r} in these files{suggestion(name, units) or ''}"
            raise BadInputError(str(policy.problem((*place, "schedule"), cause)))
        try:
            if name and unit:
                convert(0, units[name], unit)
        except ValueError as error:
            raise BadInputError(str(policy.problem((*place, "unit"), str(error)))) from None
