"""Finds each node's idle and busy watts in the meters that Prometheus has scraped."""

from wattnap.core.metering.guess import with_watts
from wattnap.core.model.profile import Profile
from wattnap.signals.past import Server

_MOST_SECONDS = 7 * 86400
_SAMPLES = 250
# Firmware reports a failed reading as 0, or as 4 MW.
_BELIEVABLE = "> 0 < 50000"


def usual_meters(server: Server) -> str:
    """Return the PromQL for ipmi_exporter's watts, and node_exporter's ACPI power meter."""
    ipmi = server.series("ipmi_dcmi_power_consumption_watts", 'node!=""')
    acpi = server.series("node_hwmon_power_average_watt", 'chip=~".*acpi000d.*"')
    names = f"max by (instance, nodename) ({server.series('node_uname_info')})"
    named = f"{acpi} * on (instance) group_left (nodename) {names}"
    return (
        f"max by (node) ({ipmi}) or "
        f'max by (node) (label_replace({named}, "node", "$1", "nodename", "(.*)"))'
    )


async def metered(server: Server, query: str, end: float, seconds: int) -> dict[str, Profile]:
    """Return a profile for each value of the query's label `node`."""
    seconds = min(seconds, _MOST_SECONDS)
    watts = f"(max by (node) ({query}) {_BELIEVABLE})[{seconds}s:{max(seconds // _SAMPLES, 1)}s]"
    idle, busy = [
        {labels.get("node", ""): value for labels, value in await server.query(each, end)}
        for each in (f"quantile_over_time(0.02, {watts})", f"quantile_over_time(0.99, {watts})")
    ]
    return {node: with_watts(idle[node], busy[node]) for node in idle.keys() & busy.keys()}
