"""Sends a magic packet: six bytes of 0xFF, then the MAC address sixteen times.

Nothing answers it, so this is only half a driver: another one has to tell the machine's state.
"""

import asyncio
import socket

from wattnap.api.v1alpha1.drivers import WakeOnLanSpec
from wattnap.drivers.base import TIMEOUT_SECONDS, DriverError

_COPIES = 3  # UDP may lose one, and a second does nothing to a machine that is starting.


def magic_packet(mac: str) -> bytes:
    """Return the bytes of the magic packet for a MAC address."""
    return b"\xff" * 6 + bytes.fromhex(mac.replace(":", "").replace("-", "")) * 16


async def send_magic_packet(spec: WakeOnLanSpec) -> None:
    """Send the magic packet by UDP, or raise DriverError."""
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            found = await loop.getaddrinfo(spec.host, spec.port, type=socket.SOCK_DGRAM)
            family, _, _, _, address = found[0]
            with socket.socket(family, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
                for _ in range(_COPIES):
                    await loop.sock_sendto(sender, magic_packet(spec.mac), address)
    except (OSError, UnicodeError) as error:
        cause = str(error) or "timed out"
        raise DriverError(f"cannot send a magic packet to {spec.host}: {cause}") from None
