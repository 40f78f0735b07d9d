"""Puts a scan's blockers together with their owners, their cost and their fixes."""

import json
from collections.abc import Mapping, Sequence

from wattnap.admin.cluster_scan import ClusterScan, Finding
from wattnap.admin.owner_remedies import Owner, by_owner
from wattnap.core.explain.blocker_cost import Verdict
from wattnap.core.model.blocker import Blocker
from wattnap.core.reasons import Reason
from wattnap.kube.client.rest import Json

_LOSSES = {
    Reason.NO_CONTROLLER: "If the pod is evicted, it may not be started again.",
    Reason.RUNNING_JOB: "An eviction loses the pod's work, and counts as a failure of the Job.",
    Reason.LOCAL_DATA: "An eviction loses the data that the pod keeps on its node.",
    Reason.TOLERATES_CORDON: "Narrow its tolerations, or an eviction may not empty the node.",
}


class Diagnosis:
    """The blockers of some nodes. The verdicts of `blocker_costs` give them their cost."""

    def __init__(self, scan: ClusterScan, findings: Mapping[str, Sequence[Finding]]) -> None:
        self.blockers = {n: [each.blocker.why for each in found] for n, found in findings.items()}
        self._findings, self._owners = findings, by_owner(scan, findings)
        self._owner_of = {(n, f.blocker.why): o for o in self._owners for n, f in o.findings}

    def owners_json(self, verdicts: Mapping[str, Verdict]) -> list[Json]:
        """Return each owner with its blockers and their fix, the dearest first."""
        shares = {node: self._share(node, verdicts) for node in self._findings}
        return sorted(
            (_owner_json(owner, shares) for owner in self._owners),
            key=lambda each: (-each["kwhPerDay"], each["owner"]),
        )

    def node_json(self, node: str, verdicts: Mapping[str, Verdict]) -> list[Json]:
        """Return one node's blockers."""
        return [
            {"reason": each.blocker.why.reason.value, "message": each.blocker.why.message}
            | {"owner": owner.name, "fix": _fix(owner, each.blocker)}
            | {"kwhPerDay": round(self._share(node, verdicts), 3)}
            for each in self._findings.get(node, ())
            for owner in [self._owner_of[node, each.blocker.why]]
        ]

    def _share(self, node: str, verdicts: Mapping[str, Verdict]) -> float:
        return verdicts.get(node, Verdict()).kwh_per_day / (len(self._findings[node]) or 1)


def _owner_json(owner: Owner, shares: dict[str, float]) -> Json:
    blockers = [each.blocker for _, each in owner.findings]
    fixes = dict.fromkeys(filter(None, (_fix(owner, blocker) for blocker in blockers)))
    return {
        "owner": owner.name,
        "policy": owner.policy or None,
        "nodes": sorted({node for node, _ in owner.findings}),
        "kwhPerDay": round(sum(shares[node] for node, _ in owner.findings), 3),
        "blockers": [
            {"node": node, "reason": why.reason.value, "message": why.message}
            for node, why in ((node, each.blocker.why) for node, each in owner.findings)
        ],
        "fix": " ".join(fixes) or None,
        "setting": {"drain": {"preset": "Standard"}} if owner.remedy.standard else None,
        "rule": owner.remedy.rule,
    }


def _fix(owner: Owner, blocker: Blocker) -> str | None:
    remedy = owner.remedy
    if remedy.obstacle:
        # No change to the policy helps if another blocker lies behind one that can be waived.
        cause = remedy.obstacle if blocker.waivable else blocker
        advice = cause.fix or cause.why.reason.remedy
        return advice if cause is blocker else f"Also, {cause.why.message}. {advice}"
    changes = ["set drain.preset: Standard"] if remedy.standard else []
    if remedy.rule:
        changes.append(f"put this first in drain.pods: {json.dumps(remedy.rule)}")
    policy = f"the EnergyPolicy {owner.policy}" if owner.policy else "the pool's EnergyPolicy"
    loss = _LOSSES.get(blocker.why.reason)
    change = f"{policy}, {', and '.join(changes)}"
    return f"{loss} To accept that, in {change}" if loss else f"In {change}"
