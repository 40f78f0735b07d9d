"""Lays an estimate out as text, or as a page."""

import yaml

from wattnap.cli.show.doctor import owner_lines
from wattnap.estimate.proposal import proposal
from wattnap.html_page import amount, render_page
from wattnap.kube.client.rest import Json

_MOST_OWNERS = 10
_MOST_OWNERS_ON_PAGE = 100


def manifests(preset: str) -> str:
    """Return the YAML to start with."""
    return yaml.safe_dump_all(proposal(preset), sort_keys=False)


def _headline(result: Json) -> str:
    when = "on average" if result["history"] else "now"
    return f"{result['couldSleep']:,} of {result['nodes']:,} workers could sleep {when}"


def _yearly(result: Json) -> list[tuple[str, str]]:
    """Return each expected figure with its unit, and its range."""
    units = {"Kwh": "kWh", "Money": result["currency"], "Co2Kg": "kg CO2"}
    ranges = ((result[f"saved{key}PerYear"], unit) for key, unit in units.items())
    return [
        (f"{amount(each['expected'])} {unit}", f"{amount(each['low'])} to {amount(each['high'])}")
        for each, unit in ranges
    ]


def _details(result: Json) -> list[str]:
    if not result["alwaysOnWatts"]:
        return []
    share = result["savedWatts"] / result["alwaysOnWatts"]
    lines = [f"That is {share:.0%} of the {amount(result['alwaysOnWatts'])} W that they draw."]
    if past := result["history"]:
        lines.append(
            f"From {past['start']} to {past['end']}, sleep would have added "
            f"{past['addedWaitSeconds']:g} s to the mean wait of {past['pods']:,} pods. "
            f"Wakes: {past['wakes']:,}."
        )
    return lines


def _cost(owner: Json, result: Json) -> str:
    money = f"{amount(owner['moneyPerYear'])} {result['currency']}"
    return f"{amount(owner['kwhPerYear'])} kWh and {money} a year"


def text(result: Json) -> str:
    """Put the result of `wattnap estimate` into words."""
    lines = [f"{_headline(result)}. In a year, that saves about"]
    lines += [f"  {figure} ({span})" for figure, span in _yearly(result)]
    lines += _details(result)
    for title, key in (("Assumptions", "assumptions"), ("Not known", "gaps")):
        if result[key]:
            lines += ["", title, *(f"  - {each}" for each in result[key])]
    for owner in result["blockers"][:_MOST_OWNERS]:
        lines += ["", *owner_lines(owner, _cost(owner, result))]
    if more := len(result["blockers"][_MOST_OWNERS:]):
        lines += ["", f"-o json lists {more:,} more owners of blockers."]
    start = "To start, install the chart and apply this. It switches nothing:"
    return "\n".join([*lines, "", start, "", result["manifests"].rstrip()])


def page(result: Json) -> str:
    """Render the page of `wattnap estimate --report`."""
    blockers = result["blockers"]
    return render_page(
        "wattnap",
        "estimate.html",
        title=_headline(result),
        result=result,
        totals=[(figure, f"a year ({span})") for figure, span in _yearly(result)],
        details=_details(result),
        owners=[(owner, _cost(owner, result)) for owner in blockers[:_MOST_OWNERS_ON_PAGE]],
        more=len(blockers[_MOST_OWNERS_ON_PAGE:]),
    )
