"""One ComputerSystem behind a BMC: finding it, reading it, and the resets that it offers."""

from wattnap.drivers.base import DriverError
from wattnap.drivers.redfish.documents import (
    Document,
    at,
    last_segment,
    link_at,
    links_at,
    list_at,
    text_at,
)
from wattnap.drivers.redfish.session import RefusedError, Session

_RESET = ("Actions", "#ComputerSystem.Reset")
# For a BMC that lists nothing. Never the button, whose effect is not safe to guess.
_USUAL_RESETS = frozenset({"On", "GracefulShutdown", "ForceOff"})
_MAX_PAGES = 16


class System:
    """Finds one system, and remembers its links. The caller holds the session's turn."""

    def __init__(self, session: Session, wanted_id: str | None) -> None:
        self._session = session
        self._wanted_id = wanted_id
        self._link: str | None = None
        self._action_info: frozenset[str] | None = None

    async def read(self) -> tuple[Document, frozenset[str]]:
        """Return the system's document and its reset types.

        The system is read last, so that its state is fresh.
        """
        system = await self._get()
        info = text_at(system, *_RESET, "@Redfish.ActionInfo")
        if info and not _inline_resets(system) and self._action_info is None:
            self._action_info = await self._read_action_info(info)
            system = await self._get()
        if not text_at(system, *_RESET, "target"):
            return system, frozenset()
        return system, _inline_resets(system) or self._action_info or _USUAL_RESETS

    def forget_resets(self) -> None:
        """Have the reset types read from the BMC again next time."""
        self._action_info = None

    async def reset(self, system: Document, reset_type: str, *, repeatable: bool) -> None:
        """Post the system's Reset action with this reset type."""
        target = text_at(system, *_RESET, "target")
        if target is None:
            raise DriverError("the system has no Reset action")
        await self._session.post(target, {"ResetType": reset_type}, repeatable=repeatable)

    async def _get(self) -> Document:
        if self._link is None:
            self._link = await self._find()
        try:
            return await self._session.get(self._link)
        except RefusedError as error:
            if error.status == 404:  # A firmware update can move it.
                self._link = self._action_info = None
            raise

    async def _read_action_info(self, link: str) -> frozenset[str] | None:
        try:
            info = await self._session.get(link)
        except RefusedError as error:
            return frozenset() if error.status == 404 else None
        for parameter in list_at(info, "Parameters"):
            if at(parameter, "Name") == "ResetType":
                return _texts(list_at(parameter, "AllowableValues"))
        return frozenset()

    async def _find(self) -> str:
        members = await self._members()
        if not members:
            raise DriverError("the BMC lists no system")
        listed = self._session.quote(", ".join(map(last_segment, members)))
        if self._wanted_id is None:
            if len(members) > 1:
                raise DriverError(f"the BMC has several systems; set `system` to one of: {listed}")
            return members[0]
        for link in members:
            if last_segment(link) == self._wanted_id:
                return link
        for link in members:  # Before Redfish 1.6, a link did not have to end in the Id.
            if at(await self._session.get(link), "Id") == self._wanted_id:
                return link
        raise DriverError(f"the BMC has no system {self._wanted_id!r}; it has: {listed}")

    async def _members(self) -> list[str]:
        members: list[str] = []
        link = link_at(await self._session.root(), "Systems")
        for _ in range(_MAX_PAGES):
            if link is None:
                return members
            page = await self._session.get(link)
            members += links_at(page, "Members")
            link = text_at(page, "Members@odata.nextLink")
        raise DriverError("the BMC's list of systems does not end")


def _inline_resets(system: Document) -> frozenset[str]:
    return _texts(list_at(system, *_RESET, "ResetType@Redfish.AllowableValues"))


def _texts(values: list[object]) -> frozenset[str]:
    return frozenset(value for value in values if isinstance(value, str))
