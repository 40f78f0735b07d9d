"""The hosts that the operator may contact.

A URL is judged by its host as written. No name is resolved: a range admits only URLs that hold an
address, and whoever controls the DNS of an allowed name decides where it leads.
"""

import re
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from yarl import URL

from wattnap.errors import BadInputError

# The last label is no number, so that a mistyped address does not pass for a name.
_NAME = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*(?![0-9]+$)[a-z0-9_-]+")


class AllowedHosts:
    """A list of exact names, `*.suffix`, addresses, CIDR ranges or `*`.

    If empty, it allows none.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._everything = False
        self._names: set[str] = set()
        self._suffixes: list[str] = []
        self._networks: list[IPv4Network | IPv6Network] = []
        for pattern in patterns:
            self._add(pattern)

    def _add(self, pattern: str) -> None:
        text = pattern.strip().lower().removesuffix(".")
        if text == "*":
            self._everything = True
        elif not _NAME.fullmatch(text):
            self._networks.append(_network(pattern))
        elif text.startswith("*."):
            self._suffixes.append(text[1:])
        else:
            self._names.add(text)

    def allows(self, url: str) -> bool:
        """Return whether the URL's host is allowed. A malformed URL is not."""
        try:
            # aiohttp connects to yarl's raw_host. Another parser could see another host.
            return self.allows_host(URL(url).raw_host or "")
        except ValueError:
            return False

    def allows_host(self, name_or_address: str) -> bool:
        """Return whether a host name or an IP address is allowed."""
        host = name_or_address.lower().removesuffix(".")
        if not host or self._everything:
            return bool(host)
        try:
            address = ip_address(host)
        except ValueError:
            return host in self._names or host.endswith(tuple(self._suffixes))
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        return any(address in network for network in self._networks)


def _network(pattern: str) -> IPv4Network | IPv6Network:
    text = pattern.strip().removeprefix("[").removesuffix("]")
    try:
        widened = ip_network(text, strict=False)
    except ValueError:
        raise BadInputError(
            f"allowed host {pattern!r} is not a name, *.suffix, an address, a CIDR range or *; "
            "write it without a scheme, port or path"
        ) from None
    try:
        return ip_network(text)
    except ValueError:
        raise BadInputError(
            f"allowed host {pattern!r} has bits set after its prefix: "
            f"write {widened} for the range, or the address alone"
        ) from None
