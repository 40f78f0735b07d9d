"""Follows the PodTemplates that ProvisioningRequests and CapacityBuffers name."""

from wattnap.core.model.snapshot import PodView
from wattnap.kube.cache import Cache
from wattnap.kube.types.objects import Meta, Object
from wattnap.kube.types.pods import Pod, Template

MOST_PODS = 10_000
"""The most that one request or buffer may ask for."""


class _PodTemplate(Object):
    template: Template


class PodTemplates:
    """The cluster's PodTemplates, and the pods that they stand for."""

    def __init__(self, cache: Cache) -> None:
        self._view_of = cache.countable_view_of
        self._watch = cache.watch("/api/v1/podtemplates", _PodTemplate, lambda *_: None)

    def get(self, namespace: str, name: str) -> Template | None:
        """Return a template, or None if none is known. Raise ValueError if it is unreadable."""
        key = f"{namespace}/{name}"
        if why := self._watch.aside.why(key):
            raise ValueError(why.message)
        return found.template if (found := self._watch.items.get(key)) else None

    def pod(self, template: Template, owner: Meta) -> PodView:
        """Return the template's pod in the owner's namespace, or raise ValueError."""
        given = template.metadata
        meta = Meta(owner.name, owner.namespace, owner.uid, labels=given.labels)
        return self._view_of(Pod(meta, template.spec))
