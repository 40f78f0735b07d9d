"""Renders the HTML reports from Jinja2 templates, which escape every value.

A page has no script and loads nothing. `wattnap/templates/` holds the layout and the macros that
all pages share.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


@dataclass(frozen=True)
class SvgElement:
    """One shape or label of a chart, which the macro `element` writes out."""

    tag: str
    attributes: Mapping[str, str | float]
    text: str = ""
    tooltip: str = ""


def render_page(package: str, template: str, /, **values: object) -> str:
    """Render a template from the folder `templates` of the package, with the given values."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("wattnap")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)


def amount(value: float) -> str:
    """Write an estimated figure to three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):z,.{0 if abs(value) >= 10 or not value else 2}f}"
