"""Switches and meters a machine through its BMC's Redfish service.

Start at `driver`. It builds on `system` and `meters`, those on `session`, and that on `transport`.
"""

from wattnap.drivers.redfish.driver import RedfishDriver

__all__ = ["RedfishDriver"]
