"""The base of every resource model, and the checks that span fields.

A Check states one rule twice, side by side: in CEL for the API server, and in Python for
`wattnap validate`. The tests put the same manifests to both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, InitErrorDetails, PydanticCustomError, ValidationError

GROUP = "wattnap.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"


@dataclass(frozen=True)
class Check:
    """A rule that spans fields, stated in CEL for the API server and in Python for `validate`."""

    field: str
    message: str
    cel: str
    holds: Callable[[dict[str, Any]], bool]
    """Takes the fields by their names in a manifest, with None for those that are unset."""


class Model(BaseModel):
    """The base of all specs and statuses: strict, frozen, with camelCase fields and Checks."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, frozen=True, allow_inf_nan=False
    )
    checks: ClassVar[tuple[Check, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        # The API server treats a null as an absent field. An unknown one may be a typing error.
        if isinstance(data, dict) and None in data.values():
            known = {name for key, field in cls.model_fields.items() for name in (key, field.alias)}
            return {k: value for k, value in data.items() if value is not None or k not in known}
        return data

    @model_validator(mode="after")
    def _run_checks(self) -> Self:
        if self.checks:
            fields = self.model_dump(by_alias=True)
            broken = [
                InitErrorDetails(
                    type=PydanticCustomError("check", check.message, {"field": check.field}),
                    input=fields,
                )
                for check in self.checks
                if not check.holds(fields)
            ]
            if broken:  # All of them, as the API server reports them.
                raise ValidationError.from_exception_data(type(self).__name__, broken)
        return self

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        schema = handler(core_schema)
        if cls.checks:
            handler.resolve_ref_schema(schema)["x-kubernetes-validations"] = [
                {"rule": check.cel, "message": check.message, "fieldPath": f".{check.field}"}
                for check in cls.checks
            ]
        return schema


class Condition(Model):
    """One of the `conditions` in a status."""

    type: str = Field(description="What the condition is about.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it holds.")
    reason: str = Field(description="A code for the cause.")
    message: str = Field("", description="The cause in words.")
    observed_generation: int = Field(description="The generation of the spec that was judged.")
    last_transition_time: str = Field(description="When the status last changed.")


class Status(Model):
    """The fields that every status has."""

    observed_generation: int | None = Field(None, description="The generation last acted on.")
    conditions: list[Condition] | None = Field(None, description="Ready, with its reason.")


@dataclass(frozen=True)
class Column:
    """A column that `kubectl get` prints for a kind."""

    name: str
    type: Literal["string", "integer", "number", "date"]
    path: str
    wide: bool = False


@dataclass(frozen=True)
class Kind:
    """One custom resource: its names, its models and its columns."""

    name: str
    plural: str
    description: str
    spec: type[Model]
    status: type[Status]
    columns: tuple[Column, ...]
    namespaced: bool = False

    def path(self, name: str = "", namespace: str = "") -> str:
        """Return the API path of the collection, or of one resource."""
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        item = f"/{quote(name, safe='')}" if name else ""
        return f"/apis/{API_VERSION}{scope}/{self.plural}{item}"
