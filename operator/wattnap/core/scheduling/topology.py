"""The checks of kube-scheduler that depend on other pods: affinity, anti-affinity and spread."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable

from wattnap.core.model.constraints import Needs, PodTerm, Spread, Taint, node_matches, tolerates
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.scheduling.label_index import PodIndex, TermIndex

_FENCE = (Taint("wattnap.io/asleep", "", "NoSchedule"),)


class _Tally:
    """Counts some pods in each domain."""

    def __init__(self, key: str, counts: Callable[[PodView], bool]) -> None:
        self._key, self._counts = key, counts
        self.by_domain: Counter[str] = Counter()

    def add(self, node: NodeView, pods: Collection[PodView], times: int = 1) -> None:
        if self._key in node.labels:
            self.by_domain[node.labels[self._key]] += times * sum(map(self._counts, pods))

    def beside(self, node: NodeView) -> int:
        return self.by_domain[node.labels[self._key]] if self._key in node.labels else 0


class _Domains:
    """The nodes that a topology spread covers. Most applications have them in common."""

    def __init__(self, key: str, nodes: Iterable[NodeView]) -> None:
        self.of_node = {node.name: node.labels[key] for node in nodes}
        self.sizes = Counter(self.of_node.values())


class _SpreadTally(_Tally):
    """Counts the pods of a topology spread, on the nodes that it covers and that are open."""

    def __init__(self, key: str, counts: Callable[[PodView], bool], domains: _Domains) -> None:
        super().__init__(key, counts)
        self.by_domain = Counter(dict.fromkeys(domains.sizes, 0))
        self._domains = domains
        self._by_node: Counter[str] = Counter()
        self._closed: set[str] = set()
        self._closed_in: Counter[str] = Counter()
        self._least: int | None = None

    def add(self, node: NodeView, pods: Collection[PodView], times: int = 1) -> None:
        domain = self._domains.of_node.get(node.name)
        if domain is not None and (count := times * sum(map(self._counts, pods))):
            self._by_node[node.name] += count
            if node.name not in self._closed:
                self.by_domain[domain] += count
                self._least = None

    def leave_out(self, closed: set[str]) -> None:
        """Count as if these nodes, and no others, did not exist."""
        if closed == self._closed:
            return
        for name in closed ^ self._closed:
            if (domain := self._domains.of_node.get(name)) is not None:
                sign = 1 if name in closed else -1
                self.by_domain[domain] -= sign * self._by_node[name]
                self._closed_in[domain] += sign
        for domain, count in self._closed_in.items():
            if count == self._domains.sizes[domain]:
                self.by_domain.pop(domain, None)
        self._closed, self._least = set(closed), None

    def least(self) -> int:
        if self._least is None:
            self._least = min(self.by_domain.values(), default=0)
        return self._least


class Topology:
    """Counts pods by topology domain as a simulation moves them. Each count is made on demand."""

    def __init__(self, nodes: Collection[NodeView]) -> None:
        self._nodes = nodes
        self._pods = PodIndex(nodes)
        self.closed: set[str] = set()
        """The names of the nodes that count as cordoned."""
        self._moves: dict[Hashable, tuple[NodeView, PodView, int]] = {}
        self._tallies: dict[Hashable, _Tally] = {}
        self._spreads: dict[tuple[Spread, Needs], _SpreadTally] = {}
        self._counting: TermIndex[_Tally] = TermIndex()
        self._domains: dict[Hashable, _Domains] = {}
        self._repelled: dict[PodTerm, dict[str | None, int]] = {}
        self._repelling: TermIndex[PodTerm] = TermIndex()
        for node in nodes:
            if node.repels:
                self._repel(node, node.repels, 1)

    def move(self, node: NodeView, pod: PodView, sign: int) -> None:
        """Put the pod on the node, or with sign -1, take it off."""
        # The key holds all that a tally reads of a pod, so a move and its reverse cancel out.
        key = (node.name, pod.namespace, id(pod.labels), pod.terminating)
        earlier = self._moves.pop(key, None)
        if net := sign + (earlier[2] if earlier else 0):
            self._moves[key] = (node, pod, net)
        if pod.needs.anti_affinity:
            self._repel(node, pod.needs.anti_affinity, sign)
        if self._tallies or self._spreads:
            for tally in self._counting.near(pod.labels):
                tally.add(node, (pod,), sign)

    def ignores(self, needs: Needs) -> bool:
        """Return whether such pods are allowed anywhere, wherever the other pods are."""
        return not (self._repelled or needs.anti_affinity or needs.affinity or needs.spreads)

    def allows(self, pod: PodView, node: NodeView) -> bool:
        """Return whether affinity, anti-affinity and topology spread allow the pod on the node."""
        needs = pod.needs
        for term in self._repelling.near(pod.labels) if self._repelled else ():
            repellers = self._repelled[term].get(node.labels.get(term.topology_key), 0)
            if repellers > 0 and _selects(term, pod):
                return False
        for term in needs.anti_affinity:
            if self._matching(term.topology_key, (term,)).beside(node):
                return False
        for spread in needs.spreads:
            if not self._spreads_evenly(pod, node, spread):
                return False
        return not needs.affinity or self._attracted(pod, node)

    def _repel(self, node: NodeView, terms: tuple[PodTerm, ...], sign: int) -> None:
        for term in terms:
            if (domain := node.labels.get(term.topology_key)) is not None:
                if (domains := self._repelled.get(term)) is None:
                    domains = self._repelled[term] = {}
                    self._repelling.add(term, term)
                domains[domain] = domains.get(domain, 0) + sign

    def _attracted(self, pod: PodView, node: NodeView) -> bool:
        terms = pod.needs.affinity
        if any(term.topology_key not in node.labels for term in terms):
            return False
        # Only a pod that matches all the terms counts for any of them.
        tallies = [self._matching(term.topology_key, terms) for term in terms]
        if all(tally.beside(node) for tally in tallies):
            return True
        # The first of a group that is attracted to itself may go anywhere.
        first = not any(tally.by_domain.total() for tally in tallies)
        return first and all(_selects(term, pod) for term in terms)

    def _spreads_evenly(self, pod: PodView, node: NodeView, spread: Spread) -> bool:
        term = spread.term
        if term.topology_key not in node.labels:
            return False
        tally = self._spreads.get((spread, pod.needs)) or self._spreading(pod.needs, spread)
        if spread.honor_taints and not tolerates(pod.needs.tolerations, _FENCE):
            tally.leave_out(self.closed)
        least = tally.least() if len(tally.by_domain) >= spread.min_domains else 0
        return tally.beside(node) + _selects(term, pod) - least <= spread.max_skew

    def _spreading(self, needs: Needs, spread: Spread) -> _SpreadTally:
        term, key = spread.term, spread.term.topology_key
        # All that `_in_spread` reads.
        scope = (
            key,
            tuple(each.term.topology_key for each in needs.spreads),
            needs.node_affinity if spread.honor_affinity else None,
            needs.tolerations if spread.honor_taints else None,
        )
        if scope not in self._domains:
            covered = (node for node in self._nodes if _in_spread(needs, spread, node))
            self._domains[scope] = _Domains(key, covered)
        tally = self._spreads[spread, needs] = _SpreadTally(
            key,
            # The scheduler counts no pod for an empty selector.
            lambda other: bool(term.selector) and not other.terminating and _selects(term, other),
            self._domains[scope],
        )
        self._start(term, tally)
        return tally

    def _matching(self, key: str, terms: tuple[PodTerm, ...]) -> _Tally:
        if (tally := self._tallies.get((key, terms))) is None:
            tally = _Tally(key, lambda pod: all(_selects(term, pod) for term in terms))
            self._tallies[key, terms] = tally
            self._start(terms[0], tally)
        return tally

    def _start(self, term: PodTerm, tally: _Tally) -> None:
        """Fill a new tally with the term's pods.

        The tally must count no pod that the term does not select.
        """
        self._counting.add(term, tally)
        for node in self._pods.hosts(term):
            tally.add(node, node.pods)
        for node, pod, times in self._moves.values():
            if _selects(term, pod):
                tally.add(node, (pod,), times)


def _selects(term: PodTerm, pod: PodView) -> bool:
    return term.selects(pod.namespace, pod.labels)


def _in_spread(needs: Needs, spread: Spread, node: NodeView) -> bool:
    """Whether the node is a domain of the spread. By default a sleeping node is one."""
    if any(each.term.topology_key not in node.labels for each in needs.spreads):
        return False
    if spread.honor_affinity and not node_matches(needs.node_affinity, node.name, node.labels):
        return False
    if not spread.honor_taints:
        return True
    ours = () if node.state.phase in (Phase.AWAKE, Phase.WAKING) else _FENCE
    return tolerates(needs.tolerations, node.taints + ours)
