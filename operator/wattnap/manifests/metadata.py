"""The parts of a manifest around its spec, checked as the API server checks them."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from wattnap.api.base.fields import Name
from wattnap.api.base.model import Model

_LABEL = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL}"
_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
_MAX_ANNOTATION_BYTES = 256 * 1024


def _check_labels(labels: dict[str, str | None]) -> dict[str, str | None]:
    for key, value in labels.items():
        _check_key(key)
        if value and not re.fullmatch(_LABEL, value):
            raise ValueError(f"the value of {key!r} must be {_RULE}")
    return labels


def _check_annotations(annotations: dict[str, str | None]) -> dict[str, str | None]:
    for key in annotations:
        _check_key(key.lower())
    size = sum(len(f"{key}{value or ''}".encode()) for key, value in annotations.items())
    if size > _MAX_ANNOTATION_BYTES:
        raise ValueError(f"must be at most {_MAX_ANNOTATION_BYTES >> 10} KiB in all")
    return annotations


def _check_key(key: str) -> None:
    if not re.fullmatch(_KEY, key):
        raise ValueError(f"the key {key[:80]!r} must be {_RULE}, after an optional DOMAIN/")


class Metadata(Model):
    """The fields that an object's `metadata` may have."""

    name: Name
    namespace: str | None = None
    labels: Annotated[dict[str, str | None], AfterValidator(_check_labels)] = Field({})
    annotations: Annotated[dict[str, str | None], AfterValidator(_check_annotations)] = Field({})
    finalizers: list[str] = []
    # The rest is what `kubectl get -o yaml` adds.
    creation_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    deletion_timestamp: str | None = None
    generate_name: str | None = None
    generation: int | None = None
    managed_fields: list[Any] = []
    owner_references: list[Any] = []
    resource_version: str | None = None
    self_link: str | None = None
    uid: str | None = None


class Envelope(Model):
    """The top-level fields of a manifest. Its spec is checked by the model of its kind."""

    api_version: str
    kind: str
    metadata: Metadata
    spec: dict[str, Any]
    status: dict[str, Any] | None = None
