"""Works out the result of `wattnap schedule preview`, and lays it out."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from rich.console import Group, RenderableType
from rich.text import Text

from wattnap.api.v1alpha1.schedule import ScheduleSpec
from wattnap.cli.output import table
from wattnap.cli.resources.schedule_inputs import PreviewInputs, Subject
from wattnap.controllers.schedules.feed import signal_over
from wattnap.core.energy.rules import Budget, Rules, Threshold
from wattnap.core.energy.signal import Signal
from wattnap.core.explain.rule_preview import PreviewPeriod, periods
from wattnap.core.model.policy import PoolPolicy
from wattnap.kube.client.rest import Json

Span = tuple[float, float]


def usual_zone(sources: PreviewInputs) -> str:
    """Return the first time zone other than UTC that a policy or a schedule names, else UTC."""
    zones = [s.policy.rules.time_zone for s in sources.subjects if s.policy.rules]
    zones += [spec.zone for spec, _ in sources.schedules.values()]
    return next((zone for zone in zones if zone != "UTC"), "UTC")


def preview(sources: PreviewInputs, span: Span, now: float, time_zone: str) -> Json:
    """Work out the values, the rules in force and their caps over a span of time."""
    signals = {name: signal_over(*each, span, now) for name, each in sources.schedules.items()}
    notes = list(sources.notes)
    for name, (spec, _) in sources.schedules.items():
        notes += _about_schedule(name, spec, signals[name])
    parts = [_part(each, signals, span, now, time_zone, notes) for each in sources.subjects]
    watched = {name for part in parts for name in part["schedules"]}
    if rest := {name: signal for name, signal in signals.items() if name not in watched}:
        found = [_period(each, time_zone) for each in periods(PoolPolicy(), rest, span)]
        head = {"pool": None, "policy": None, "nodes": None}
        parts.append(head | {"schedules": _described(rest), "periods": found})
    return {"timeZone": time_zone, "previews": parts, "notes": list(dict.fromkeys(notes))}


def _about_schedule(name: str, spec: ScheduleSpec, signal: Signal) -> Iterator[str]:
    if not (spec.series or spec.weekly or signal.values):
        yield f"The schedule {name} is read by the operator ({spec.source}); no value is at hand."
    elif signal.sampled:
        yield f"The schedule {name} is only sampled. Its reading now, marked ~, is taken to stay."


def _part(
    subject: Subject,
    signals: Mapping[str, Signal],
    span: Span,
    now: float,
    time_zone: str,
    notes: list[str],
) -> Json:
    rules, status = subject.policy.rules, subject.status
    assert rules is not None
    names = (rule.when.schedule for rule in rules.each if isinstance(rule.when, Threshold))
    watched = {name: signals[name] for name in names if name in signals}
    in_force = frozenset(rule["name"] for rule in status.get("rules") or ())
    month = f"{datetime.fromtimestamp(span[0], ZoneInfo(rules.time_zone)):%Y-%m}"
    month_kwh = status.get("monthKwh", 0) if status.get("month") == month else 0
    # The status does not say where a ramp stands, so that has to be worked out from the day before.
    holding = in_force if status and span[0] == now and not rules.ramp else None
    found = periods(subject.policy, watched, span, holding, month_kwh)
    notes += _about_rules(rules, found, month_kwh)
    return {
        "pool": subject.pool,
        "policy": subject.policy_name,
        "nodes": rules.pool_size,
        "schedules": _described(watched),
        "periods": [_period(each, time_zone) for each in found],
    }


def _about_rules(rules: Rules, found: list[PreviewPeriod], month_kwh: float) -> Iterator[str]:
    unknown = dict(each for period in found for each in period.outlook.unknown)
    for rule in rules.each:
        if isinstance(rule.when, Budget):
            yield (
                f"The rule {rule.name} is judged by the {month_kwh:,.1f} kWh known to be used in "
                "the month. What the pool will use is not known, so it may hold for longer."
            )
        if cause := unknown.get(rule.name):
            yield (
                f"Where it is marked ?, the rule {rule.name} follows its whenUnknown, "
                f"{rule.fallback}: {cause.removesuffix(' for now')}."
            )


def _described(signals: Mapping[str, Signal]) -> Json:
    return {n: {"type": s.kind, "unit": s.unit, "sampled": s.sampled} for n, s in signals.items()}


def _period(period: PreviewPeriod, time_zone: str) -> Json:
    start, end = (
        datetime.fromtimestamp(at, ZoneInfo(time_zone)).isoformat(timespec="seconds")
        for at in (period.start, period.end)
    )
    outlook = period.outlook
    return {
        "start": start,
        "end": end,
        "values": dict(outlook.values),
        "rules": list(outlook.rules),
        "rulesWithoutSignal": [name for name, _ in outlook.unknown],
        "maxNodes": outlook.max_nodes,
        "maxWatts": outlook.max_watts,
        "inWave": outlook.in_wave,
    }


def render(result: Json) -> RenderableType:
    """Lay out a preview's tables and notes for a terminal."""
    parts: list[RenderableType] = []
    for each in result["previews"]:
        parts += [*_render_part(each, ZoneInfo(result["timeZone"])), Text()]
    last = f"Times are in {result['timeZone']}." if parts else "There is no schedule and no rule."
    return Group(*parts, *map(Text, (*result["notes"], last)))


def _render_part(part: Json, zone: ZoneInfo) -> Iterator[RenderableType]:
    found, schedules = part["periods"], part["schedules"]
    exact = any(not each["start"][:19].endswith(":00") for each in found[1:])

    def local(text: str) -> str:
        moment = datetime.fromisoformat(text).astimezone(zone)
        return moment.strftime(f"%a %d %b %H:%M{':%S' if exact else ''} %Z")

    columns = {"FROM": [local(each["start"]) for each in found]}
    for name, about in schedules.items():
        mark, values = "~" if about["sampled"] else "", (each["values"][name] for each in found)
        cells = ["unknown" if value is None else f"{mark}{value:g}" for value in values]
        columns[f"{name}\n{about['unit']}"] = cells
    title = "Schedules that no rule reads"
    if part["policy"]:
        pool = f"Pool {part['pool']}, policy" if part["pool"] else "Policy"
        title = f"{pool} {part['policy']}, {part['nodes']:,} nodes"
        columns["RULES"] = [_rules_cell(each) for each in found]
        columns["MAX NODES"] = [f"{p['maxNodes']}{' (wave)' * p['inWave']}" for p in found]
        watts = [each["maxWatts"] for each in found]
        if any(each is not None for each in watts):
            columns["MAX WATTS"] = ["-" if each is None else f"{each:,.0f}" for each in watts]
    yield Text(f"{title}, until {local(found[-1]['end'])}", style="bold")
    shown = table(list(columns), zip(*columns.values(), strict=True))
    shown.columns[0].no_wrap = True
    yield shown


def _rules_cell(period: Json) -> str:
    holding, unknown = period["rules"], period["rulesWithoutSignal"]
    names = [f"{name}?" if name in unknown else name for name in holding]
    return ", ".join(names + [f"not {name}?" for name in unknown if name not in holding]) or "-"
