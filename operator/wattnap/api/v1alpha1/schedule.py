"""EnergySchedule: a price, carbon or temperature signal, from one source."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from wattnap.api.base.fields import Duration, LabelSelector, Name, is_positive
from wattnap.api.base.model import Check, Column, Kind, Model, Status
from wattnap.api.base.url_template import check_placeholders
from wattnap.api.v1alpha1.series import Run, Series, pieces_of
from wattnap.api.v1alpha1.weekly import WeeklySpec, Zone
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.energy.units import kind_of

# No user name or password, which belong in a Secret, and no placeholder in the host.
_HOST = r"^https?://([-A-Za-z0-9._]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?"
_KEY = "^[-._a-zA-Z0-9]+$"
_SOURCES = ("series", "weekly", "configMap", "http", "prometheus", "inlet")


class Token(Model):
    """The Secret that holds a source's token, and how the token is sent."""

    secret_name: Name = Field(description="A Secret in the operator's namespace.")
    key: str = Field("token", max_length=253, pattern=_KEY, description="Its key.")
    header: str | None = Field(
        None,
        max_length=64,
        pattern="^[-_A-Za-z0-9]+$",
        description="The header to send it in. By default it is sent as a bearer token.",
    )
    query_parameter: str | None = Field(
        None, max_length=64, pattern=_KEY, description="The query parameter to send it in."
    )

    checks = (
        Check(
            "queryParameter",
            "cannot be given together with header",
            "!has(self.header) || !has(self.queryParameter)",
            lambda self: self["header"] is None or self["queryParameter"] is None,
        ),
    )


class FileSource(Model):
    """The options for reading a provider's file, which ConfigMap and HTTP sources share."""

    column: str | None = Field(
        None, min_length=1, max_length=200, description="Read the column whose title contains this."
    )
    resolution: Duration | None = Field(
        None, description="Of several resolutions for one period, this one and not the finest."
    )
    date_order: Literal["DayFirst", "MonthFirst"] | None = Field(
        None, description="For a file whose dates may all be like 01/02/2026."
    )
    decimal_mark: Literal["Point", "Comma"] | None = Field(
        None, description="For a file whose numbers may all be like 1,234."
    )
    times_are: Literal["Start", "End"] | None = Field(
        None, description="Whether a row's time starts or ends its period, if the file is silent."
    )
    start_column: str | None = Field(
        None, min_length=1, max_length=200, description="The column or JSON field with the times."
    )
    end_column: str | None = Field(
        None, min_length=1, max_length=200, description="The one with the periods' ends."
    )
    records: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="In JSON, the path of the list to read, as data.prices.",
    )

    checks: ClassVar[tuple[Check, ...]] = (is_positive("resolution"),)


class ConfigMapSource(FileSource):
    """A provider's file that is kept in a ConfigMap."""

    name: Name = Field(description="A ConfigMap in the operator's namespace.")
    key: str | None = Field(
        None, max_length=253, pattern=_KEY, description="The file's key, if there are several."
    )
    interval: Duration = Field("10s", description="How often it is read.")

    checks = (*FileSource.checks, is_positive("interval"))


class HttpSource(FileSource):
    """A provider's file that is polled from a URL."""

    url: Annotated[str, AfterValidator(check_placeholders)] = Field(
        max_length=2048,
        pattern=_HOST + "([/?][^ #]*)?$",
        description="The file's address, with placeholders such as {today+1d:%Y-%m-%d}.",
    )
    token: Token | None = Field(None, description="What the provider needs to let you in.")
    interval: Duration = Field("15m", description="How often it is fetched.")
    timeout: Duration = Field("30s", description="How long a fetch may take, up to 5m.")

    checks = (*FileSource.checks, *map(is_positive, ("interval", "timeout")))


class PrometheusSource(Model):
    """A Prometheus query that is sampled at an interval."""

    url: str = Field(
        max_length=512,
        pattern=_HOST + "(/[-A-Za-z0-9._~%:/]*)?$",
        description="The server, without /api/v1.",
    )
    query: str = Field(min_length=1, max_length=4096, description="PromQL that gives one value.")
    token: Token | None = Field(None, description="What the server needs to let you in.")
    interval: Duration = Field("30s", description="How often it is asked.")
    stale_after: Duration | None = Field(
        None, description="How long an answer stands. By default 10 intervals."
    )

    checks = tuple(map(is_positive, ("interval", "staleAfter")))


class InletSource(Model):
    """The inlet temperatures of some machines, combined into one value."""

    node_selector: LabelSelector = Field(
        LabelSelector(), description="The nodes whose BMCs count. By default all."
    )
    aggregate: Literal["Max", "Mean", "Median"] = Field(
        "Max", description="How their readings become one."
    )
    stale_after: Duration = Field("5m", description="How long a reading stands.")

    checks = (is_positive("staleAfter"),)


class ScheduleSpec(Model):
    """A schedule's type and unit, and the one source of its values."""

    type: Literal["Price", "Carbon", "Temperature"] = Field(description="What the signal is.")
    unit: str = Field(
        min_length=1,
        max_length=32,
        description="As EUR/MWh, ct/kWh, gCO2eq/kWh, Celsius or ratio. "
        "A file that names another unit is converted to this one.",
    )
    time_zone: Zone | None = Field(
        None,
        description="The IANA zone of a percentile's day, of the URL's dates, and of a file's "
        "times that name none. By default the weekly tariff's, else UTC.",
    )
    series: Series | None = Field(
        None, min_length=1, description="Runs of values. They must not overlap."
    )
    weekly: WeeklySpec | None = Field(None, description="A tariff that repeats each week.")
    config_map: ConfigMapSource | None = Field(None, description="A provider's file, stored.")
    http: HttpSource | None = Field(None, description="A provider's file, polled.")
    prometheus: PrometheusSource | None = Field(None, description="An instant query, polled.")
    inlet: InletSource | None = Field(None, description="The BMCs' inlet temperatures.")

    checks = (
        Check(
            "series",
            f"or one of {', '.join(_SOURCES[1:])} must be given, and only one",
            f"[{', '.join(f'has(self.{name})' for name in _SOURCES)}].exists_one(given, given)",
            lambda self: sum(self[name] is not None for name in _SOURCES) == 1,
        ),
        Check(
            "inlet",
            "needs the type Temperature",
            "!has(self.inlet) || self.type == 'Temperature'",
            lambda self: self["inlet"] is None or self["type"] == "Temperature",
        ),
    )

    @field_validator("unit")
    @classmethod
    def _suits_the_type(cls, unit: str, info: ValidationInfo) -> str:
        kind, wanted = kind_of(unit), info.data.get("type")
        if kind and wanted and kind != wanted:
            raise ValueError(f"{unit} is a unit for the type {kind}, not {wanted}")
        return unit

    @property
    def zone(self) -> str:
        """The schedule's time zone: its own, else its weekly tariff's, else UTC."""
        return self.time_zone or (self.weekly.time_zone if self.weekly else "UTC")

    @property
    def sampled(self) -> bool:
        """Whether the source gives only readings of the present, and no future values."""
        return bool(self.prometheus or self.inlet)

    @property
    def source(self) -> str:
        """The name of the source field that is set."""
        given: dict[str, Any] = {"configMap": self.config_map, **dict(self)}
        return next(name for name in _SOURCES if given[name] is not None)


class Kept(Model):
    """The values around now, kept in the status for a restart while the source is down."""

    version: int = Field(description="Of this record.")
    source: str = Field(description="A digest of the source that gave the values.")
    series: list[Run] = Field(description="The values of the days around now.")


class ScheduleStatus(Status):
    """A schedule's present and next value, and how its last refresh went."""

    source: str | None = Field(None, description="Which of the sources it has.")
    value: float | None = Field(None, description="The value now, if it is known.")
    next_change: str | None = Field(None, description="When the value is known to change.")
    next_value: float | None = Field(None, description="What it changes to.")
    known_until: str | None = Field(None, description="When the values run out, or go stale.")
    refreshed_at: str | None = Field(None, description="When the source last gave values.")
    notes: list[str] | None = Field(None, description="Gaps in the file, and choices made in it.")
    kept: Kept | None = Field(None, description="The last good values, for after a restart.")


SCHEDULE = Kind(
    "EnergySchedule",
    "energyschedules",
    "A price, carbon or temperature signal that rules and flexible work follow.",
    ScheduleSpec,
    ScheduleStatus,
    (
        Column("Type", "string", ".spec.type"),
        Column("Source", "string", ".status.source"),
        Column("Value", "number", ".status.value"),
        Column("Unit", "string", ".spec.unit"),
        Column("Next-Change", "string", ".status.nextChange"),
        Column("Known-Until", "string", ".status.knownUntil", wide=True),
        Column("Refreshed", "date", ".status.refreshedAt", wide=True),
    ),
)


def to_signal(spec: ScheduleSpec, start: float, end: float, runs: Iterable[Run] = ()) -> Signal:
    """Return the signal between two times, which must be finite for a weekly tariff.

    `runs` are the values of a source other than a series or a weekly tariff.
    """
    if spec.weekly:
        pieces = spec.weekly.pieces(start, end)
    else:
        pieces = pieces_of(spec.series or runs, start, end)
    return Signal.of(SignalKind(spec.type), spec.unit, pieces, spec.zone, sampled=spec.sampled)
