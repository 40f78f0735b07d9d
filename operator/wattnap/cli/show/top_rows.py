"""Turns a picture of the cluster into the results of `wattnap top`."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from wattnap.cli.show.top_data import Picture
from wattnap.core.metering.attribution import attribute, best_moves

Row = dict[str, Any]


class Report:
    """Builds the rows of `wattnap top`.

    Energy and cost are what the present draw and price come to over the period.
    """

    def __init__(self, picture: Picture, period_seconds: float) -> None:
        self._picture = picture
        self._period_seconds = period_seconds
        self._shares = {usage.view.name: attribute(usage) for usage in picture.nodes}

    def summary(self) -> Row:
        """Return the fields that every result has: the period, the price, the totals and notes."""
        picture, shares, price = self._picture, self._shares.values(), self._picture.price
        return {
            "periodSeconds": self._period_seconds,
            "pricePerKwh": price and price.per_kwh,
            "currency": price and price.currency,
            "schedule": price and price.schedule,
            "wattsSource": _common(picture.watts_source.values()),
            "loadSource": _common(picture.load_source.values()),
            "totals": {
                "pods": self._amounts(sum(sum(each.pods.values()) for each in shares)),
                "system": self._amounts(sum(each.system for each in shares)),
                "idle": self._amounts(sum(each.idle for each in shares)),
                "standby": self._amounts(sum(each.standby for each in shares)),
                "total": self._amounts(sum(usage.watts for usage in picture.nodes)),
            },
            "notes": picture.notes,
        }

    def nodes(self) -> list[Row]:
        """Return a row for each node, with its watts and its efficiency."""
        rows = []
        for usage in self._picture.nodes:
            name, profile = usage.view.name, usage.view.profile
            shares = self._shares[name]
            work = profile.speed and profile.speed * usage.capacity
            rows.append(
                {"name": name, "phase": usage.view.state.phase.value}
                | self._amounts(usage.watts)
                | {
                    "idleWatts": shares.idle,
                    "podWatts": sum(shares.pods.values()),
                    "systemWatts": shares.system,
                    "standbyWatts": shares.standby,
                    "cpus": usage.cpus,
                    "wattsPerCpu": None if shares.standby else _ratio(usage.watts, usage.cpus),
                    "fullLoadWattsPerCpu": _ratio(profile.busy_watts, usage.capacity),
                    "fullLoadWorkPerJoule": work and work / profile.busy_watts,
                    "joulesPerTask": profile.joules_per_task,
                }
                | self._sources(name)
            )
        return rows

    def pods(self) -> list[Row]:
        """Return a row for each pod, with its share of the watts and what moving it would save."""
        moves, rows = best_moves(self._picture.nodes), []
        for usage in self._picture.nodes:
            node = usage.view.name
            for pod in usage.view.pods:
                watts, cpus = self._shares[node].pods[pod.key], usage.pod_cpus[pod.key]
                move = moves.get(pod.key)
                gains = move is not None and move.saved_watts > 0.05
                rows.append(
                    {"namespace": pod.namespace, "name": pod.name, "node": node, "cpus": cpus}
                    | self._amounts(watts)
                    | {
                        "wattsPerCpu": _ratio(watts, cpus),
                        "moveSavesWatts": move and (move.saved_watts if gains else 0.0),
                        "moveTo": move.target if move and gains else None,
                        "pinned": pod.eviction_blocker and pod.eviction_blocker.reason.value,
                    }
                    | self._sources(node)
                )
        return rows

    def namespaces(self) -> list[Row]:
        """Return a row for each namespace, which adds up the shares of its pods."""
        members: defaultdict[str, list[tuple[str, float, float]]] = defaultdict(list)
        for usage in self._picture.nodes:
            node = usage.view.name
            for pod in usage.view.pods:
                share = (node, self._shares[node].pods[pod.key], usage.pod_cpus[pod.key])
                members[pod.namespace].append(share)
        rows = []
        for name, pods in members.items():
            nodes, watts, cpus = zip(*pods, strict=True)
            rows.append(
                {"name": name, "pods": len(pods), "cpus": sum(cpus)}
                | self._amounts(sum(watts))
                | {"wattsPerCpu": _ratio(sum(watts), sum(cpus))}
                | self._sources(*nodes)
            )
        return rows

    def _amounts(self, watts: float) -> Row:
        price, kwh = self._picture.price, watts * self._period_seconds / 3.6e6
        return {"watts": watts, "energyKwh": kwh, "cost": price and kwh * price.per_kwh}

    def _sources(self, *nodes: str) -> Row:
        watts, load = self._picture.watts_source, self._picture.load_source
        return {
            "wattsSource": _common(watts[node] for node in nodes),
            "loadSource": _common(load[node] for node in nodes if node in load),
        }


def _ratio(watts: float, cpus: float) -> float | None:
    return watts / cpus if cpus else None


def _common(sources: Iterable[str]) -> str | None:
    distinct = set(map(str, sources))
    return "Mixed" if len(distinct) > 1 else next(iter(distinct), None)
