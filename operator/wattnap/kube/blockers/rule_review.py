"""Finds the rules of drain.pods that do not do what their author meant."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from wattnap.core.model.constraints import Needs, Requirement
from wattnap.core.reasons import Reason
from wattnap.kube.blockers.pod_policy import PodPolicy, PodRule
from wattnap.kube.blockers.registry import DAEMON_RULES, PodVerdict
from wattnap.kube.blockers.subjects import DrainSituation, Facts, PodSubject
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.types.objects import Meta
from wattnap.kube.types.pods import Pod, PodSpec

_DAEMON_KINDS = frozenset({"DaemonSet", "Node"})


@dataclass
class RuleUse:
    """The rules, by index, that matched some pod, and those that a blocker overruled."""

    matched: set[int] = field(default_factory=set)
    overruled: dict[int, str] = field(default_factory=dict)
    """For a rule that says Evict, a blocker that remains on one of its pods."""

    def count(self, verdict: PodVerdict) -> None:
        """Record what a pod's verdict shows about the rule that matched it."""
        if verdict.rule is None or (verdict.daemon and not verdict.blockers):
            return
        self.matched.add(verdict.rule.index)
        for blocker in verdict.blockers if verdict.rule.evicts else ():
            if blocker.why.reason is not Reason.OUTSIDE_WINDOW:
                self._overrule(verdict.rule.index, blocker.why.message)
                break

    def add(self, other: "RuleUse") -> None:
        """Merge in the uses counted on other pods."""
        self.matched |= other.matched
        for index, message in other.overruled.items():
            self._overrule(index, message)

    def _overrule(self, index: int, message: str) -> None:
        # Always the same example, or the status would change with the order of the pods.
        self.overruled[index] = min(message, self.overruled.get(index, message))


@dataclass(frozen=True)
class Fault:
    """A rule that does not work as meant, with the cause, and whether that is certain."""

    rule: PodRule
    cause: str
    certain: bool
    """Whether the rule would fail in any cluster, and not just on the pods at hand."""


def review(policy: PodPolicy, uses: Iterable[RuleUse], where: str) -> Iterator[Fault]:
    """Yield a fault for each rule that has one. `where` says which pods `uses` has counted."""
    total, flaws = RuleUse(), _flaws(policy.rules, standard=policy.standard)
    for use in uses:
        total.add(use)
    for rule, flaw in zip(policy.rules, flaws, strict=True):
        if flaw:
            yield Fault(rule, flaw, certain=True)
        elif rule.index not in total.matched:
            yield Fault(rule, f"matches no pod {where}", certain=False)
        elif rule.index in total.overruled:
            yield Fault(rule, f"cannot waive this: {total.overruled[rule.index]}", certain=False)


@lru_cache(maxsize=64)
def _flaws(rules: tuple[PodRule, ...], *, standard: bool) -> tuple[str | None, ...]:
    return tuple(_flaw(rule, PodPolicy(standard, rules)) for rule in rules)


def _flaw(rule: PodRule, policy: PodPolicy) -> str | None:
    if earlier := next((e for e in policy.rules[: rule.index] if _covers(e, rule)), None):
        return f"matches nothing, because {earlier} matches all its pods first"
    if key := _contradicted_label(rule):
        return f"matches nothing, because no value of the label {key} meets its selector"
    if rule.owner_kinds and rule.owner_kinds <= _DAEMON_KINDS:
        return "matches nothing that a drain moves: DaemonSet pods and static pods stay"
    if rule.evicts and (protection := _protection(rule, policy)):
        return f"cannot waive what it selects: such a pod {protection}"
    return None


def _covers(first: PodRule, second: PodRule) -> bool:
    pairs = (first.namespaces, second.namespaces), (first.owner_kinds, second.owner_kinds)
    wider = all(not wide or (narrow and narrow <= wide) for wide, narrow in pairs)
    return wider and all(any(_implies(b, a) for b in second.selector) for a in first.selector)


def _implies(given: Requirement, wanted: Requirement) -> bool:
    if given.key == wanted.key and given.operator == "In":
        return all(map(wanted.accepts, given.values))
    return given == wanted


def _contradicted_label(rule: PodRule) -> str | None:
    for key in sorted({each.key for each in rule.selector}):
        requirements = [each for each in rule.selector if each.key == key]
        # No label has a space in its value, so the last stands for all that are not named.
        values = [None, *(value for each in requirements for value in each.values), " "]
        if not any(all(each.accepts(value) for each in requirements) for value in values):
            return key
    return None


def _protection(rule: PodRule, policy: PodPolicy) -> str | None:
    """Return what protects a pod that has only the labels and the namespace that the rule asks."""
    labels = {r.key: r.values[0] for r in rule.selector if r.operator == "In" and not r.values[1:]}
    namespace = min(rule.namespaces) if len(rule.namespaces) == 1 else ""
    pod = Pod(metadata=Meta("any", namespace, labels=labels), spec=PodSpec())
    facts = Facts(longhorn_known=True)
    subject = PodSubject(pod, Needs(()), Storage(), facts, DrainSituation(policy), 0)
    found = next((blocker for each in DAEMON_RULES if (blocker := each(subject))), None)
    return found.why.message.removeprefix(f"pod {pod.metadata.key} ") if found else None
