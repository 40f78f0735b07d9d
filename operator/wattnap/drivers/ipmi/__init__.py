"""Switches and meters a machine through its BMC, by IPMI over LAN.

`session` wraps pyghmi's blocking calls, and `driver` makes them asynchronous.
"""

from wattnap.drivers.ipmi.driver import IpmiDriver

__all__ = ["IpmiDriver"]
