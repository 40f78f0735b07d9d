"""`wattnap doctor`: finds what would keep nodes awake, and what their sleep would disturb."""

from collections import defaultdict

from wattnap.cli.cluster import on_cluster
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, emit
from wattnap.kube.client.rest import Client, Json

_NAMED = 5


def command(
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Say what would keep nodes awake, and what their sleep would disturb. It changes nothing."""
    result = on_cluster(kubeconfig, context, examine)
    emit(output, result, lambda: _render(result))


async def examine(client: Client) -> Json:
    """Scan the cluster, and return its blockers with their costs, and the risks of sleeping."""
    from wattnap.admin.checks import CHECKS, find_risks
    from wattnap.admin.cluster_scan import scan_cluster
    from wattnap.admin.diagnosis import Diagnosis
    from wattnap.core.explain.blocker_cost import blocker_costs

    scan = await scan_cluster(client)
    views, findings = scan.fleet.views, scan.all_findings()
    scope = sorted(view.name for view in scan.in_scope)
    diagnosis = Diagnosis(scan, {name: findings[name] for name in scope if name in findings})
    blockers = {name: [each.blocker.why for each in found] for name, found in findings.items()}
    verdicts = blocker_costs(views.values(), blockers, scan.fleet.policy, scope)
    nodes: list[Json] = []
    for name in scope:
        verdict = verdicts.get(name)
        kwh = verdict.kwh_per_day if verdict else 0
        nodes.append(
            {
                "node": name,
                "pool": views[name].pool or None,
                "phase": views[name].state.phase.value,
                "neededAnyway": verdict.needed.message if verdict and verdict.needed else None,
                "kwhPerDay": round(kwh, 3),
                "wattsAssumed": not views[name].profile.trusted,
                "blockers": diagnosis.node_json(name, verdicts),
            }
        )
    disturbed = [
        {"check": each.check, "subject": each.subject, "nodes": list(each.nodes)}
        | dict(zip(("message", "fix"), CHECKS[each.check], strict=True))
        for each in await find_risks(scan)
    ]
    return {
        "energySource": "Modelled",
        "freeKwhPerDay": round(sum(n["kwhPerDay"] for n in nodes if not n["blockers"]), 3),
        "blockedKwhPerDay": round(sum(n["kwhPerDay"] for n in nodes if n["blockers"]), 3),
        "nodes": nodes,
        "owners": diagnosis.owners_json(verdicts),
        "disturbed": disturbed,
        "unchecked": scan.unchecked,
    }


def owner_lines(owner: Json, cost: str) -> list[str]:
    """Describe one owner's blockers, with their fix and, if they have any, this cost."""
    cost = cost if owner["kwhPerDay"] else "no cost at this load"
    lines = [f"{owner['owner']} blocks {_some(owner['nodes'])}: {cost}"]
    by_reason = defaultdict(list)
    for each in owner["blockers"]:
        by_reason[each["reason"]].append(each["message"])
    for reason, (first, *others) in by_reason.items():
        lines.append(f"  {reason}: {first}" + (f" (and {len(others)} more)" if others else ""))
    return [*lines, f"  Fix: {owner['fix']}"] if owner["fix"] else lines


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (" and more" if len(names) > _NAMED else "")


def node_lines(node: Json) -> list[str]:
    """Describe one node's blockers, with the cost and the fix of each."""
    lines = []
    for each in node["blockers"]:
        cost = f" ({each['kwhPerDay']:.2f} kWh a day, modelled)" if each["kwhPerDay"] else ""
        lines.append(f"  {each['reason']}: {each['message']}{cost}")
        if each["fix"]:
            lines.append(f"    Fix: {each['fix']}")
    needed = node["neededAnyway"]
    if needed and all(needed != each["message"] for each in node["blockers"]):
        lines.append(f"  It is needed anyway: {needed}.")
    return lines


def hazard_lines(disturbed: list[Json]) -> list[str]:
    """Describe the risks of sleeping, grouped by check, with one fix for each group."""
    by_check = defaultdict(list)
    for each in disturbed:
        by_check[each["check"]].append(each)
    lines = []
    for check, alike in by_check.items():
        lines.append(f"  {check}: {alike[0]['message']}")
        lines += [f"    - {each['subject']}" for each in alike]
        lines.append(f"    Fix: {alike[0]['fix']}")
    return lines


def _render(result: Json) -> str:
    nodes = result["nodes"]
    free = [n["node"] for n in nodes if n["kwhPerDay"] and not n["blockers"]]
    blocked = [n for n in nodes if n["blockers"]]
    asleep = sum(n["phase"] != "Awake" for n in nodes)
    lines = [
        f"Nodes: {len(free)} could sleep now, {len(blocked)} blocked, "
        f"{len(nodes) - len(free) - len(blocked) - asleep} needed, {asleep} not awake."
    ]
    if free:
        lines.append(f"Sleep would save {result['freeKwhPerDay']:.1f} kWh a day: {_some(free)}.")
    if blocked:
        lines.append(f"Blockers cost {result['blockedKwhPerDay']:.1f} kWh a day.")
    lines.append("Energy is modelled, for a day at the present load.")
    if assumed := sum(n["wattsAssumed"] for n in nodes):
        lines.append(f"Watts are assumed for {assumed} of the nodes, which have no PowerProfile.")
    for owner in result["owners"]:
        lines += ["", *owner_lines(owner, f"{owner['kwhPerDay']:.2f} kWh a day")]
    if result["disturbed"]:
        lines += ["", "Sleeping nodes would disturb", *hazard_lines(result["disturbed"])]
    else:
        lines += ["", "Nothing was found that sleeping nodes would disturb."]
    if result["unchecked"]:
        lines += ["", f"Not checked, for lack of rights: {', '.join(result['unchecked'])}."]
    return "\n".join(lines)
