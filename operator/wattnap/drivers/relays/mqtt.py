"""A Tasmota or Zigbee2MQTT plug, through a broker.

Every reading is the answer to a question, since a retained message outlives its plug. No command is
retained or queued, since it would be carried out whenever the plug came back.
"""

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable
from typing import Any, TypeVar

import aiomqtt

from wattnap.api.v1alpha1.drivers import MqttSpec
from wattnap.drivers.base import DriverError, DriverInputs, Secret
from wattnap.drivers.relays.driver import RelayDriver
from wattnap.drivers.tls import Trust

T = TypeVar("T")

_STATES = {"ON": True, "OFF": False}
_BROKER_SECONDS = 3
_MAX_MESSAGE_BYTES = 64 * 1024
_MAX_QUEUED = 100
_REFUSED_LOGIN = (134, 135)

# The client's warnings would repeat, at each poll, what the device's status says.
_log = logging.getLogger(__name__)
_log.setLevel(logging.ERROR)


class _Plug:
    """Connects for each question, with a session that the broker does not keep."""

    def __init__(self, spec: MqttSpec, secret: Secret) -> None:
        self._spec = spec
        self._secret = secret

    async def close(self) -> None:
        """Do nothing, since there is no lasting connection."""

    async def _ask(self, topic: str, payload: str, replies: str, pick: Callable[[Any], T]) -> T:
        """Publish, and return what `pick` finds in the first new JSON reply that has it."""
        client = await self._client()
        try:
            async with client:
                await client.subscribe(replies)
                await client.publish(topic, payload, qos=0, retain=False)
                async for message in client.messages:
                    if not message.retain and len(message.payload) <= _MAX_MESSAGE_BYTES:
                        with contextlib.suppress(
                            ValueError, LookupError, TypeError, RecursionError
                        ):
                            return pick(json.loads(message.payload))
            problem = "it hung up"
        except aiomqtt.MqttError as error:
            refused = isinstance(error, aiomqtt.MqttCodeError) and error.rc in _REFUSED_LOGIN
            problem = "it refused the Secret's username or password" if refused else str(error)
        raise DriverError(f"the broker {self._spec.host}: {problem}")

    async def _client(self) -> aiomqtt.Client:
        spec, trust = self._spec, Trust(self._secret.get("ca.crt"))
        return aiomqtt.Client(
            spec.host,
            spec.port or (1883 if spec.plaintext else 8883),
            username=self._secret.get("username"),
            password=self._secret.get("password"),
            tls_context=None if spec.plaintext else await asyncio.to_thread(trust.context),
            timeout=_BROKER_SECONDS,
            max_queued_incoming_messages=_MAX_QUEUED,
            logger=_log,
        )


class TasmotaRelay(_Plug):
    """One relay of a device with Tasmota's default full topic."""

    async def is_on(self) -> bool:
        """Ask for the relay's state, by a command without a value."""
        return await self._power("")

    async def watts(self) -> object:
        """Ask for the sensors. A device with a meter for each relay gives a list."""
        topic = self._spec.topic
        power = await self._ask(
            f"cmnd/{topic}/STATUS",
            "10",
            f"stat/{topic}/STATUS10",
            lambda reply: reply["StatusSNS"],
        )
        with contextlib.suppress(LookupError, TypeError):
            watts = power["ENERGY"]["Power"]
            return watts[self._spec.relay - 1] if isinstance(watts, list) else watts
        return None

    async def switch(self, on: bool) -> None:
        """Send the command, and wait for the relay to report the new state."""
        await self._power("ON" if on else "OFF")

    async def _power(self, value: str) -> bool:
        topic, key = self._spec.topic, f"POWER{self._spec.relay}"

        def state(reply: Any) -> bool:
            # A device with one relay leaves the number out.
            said = reply["POWER"] if key == "POWER1" and key not in reply else reply[key]
            if value and said != value:
                raise LookupError
            return _STATES[said]

        return await self._ask(f"cmnd/{topic}/{key}", value, f"stat/{topic}/RESULT", state)


class ZigbeeRelay(_Plug):
    """A plug with one outlet, behind Zigbee2MQTT."""

    async def is_on(self) -> bool:
        """Have the bridge read the plug's state."""
        return await self._send("get", {"state": ""}, lambda reply: _STATES[reply["state"]])

    async def watts(self) -> object:
        """Return the draw that the plug last reported, which comes with its state."""
        return await self._send("get", {"state": ""}, lambda reply: dict(reply).get("power"))

    async def switch(self, on: bool) -> None:
        """Send the command, and wait for the bridge to report the new state."""
        value = "ON" if on else "OFF"
        await self._send("set", {"state": value}, lambda reply: [value].index(reply["state"]))

    async def _send(self, verb: str, body: object, pick: Callable[[Any], T]) -> T:
        return await self._ask(
            f"{self._spec.topic}/{verb}", json.dumps(body), self._spec.topic, pick
        )


def build(spec: MqttSpec, inputs: DriverInputs) -> RelayDriver:
    """Return the driver for a device's plug."""
    kind = TasmotaRelay if spec.dialect == "Tasmota" else ZigbeeRelay
    return RelayDriver(kind(spec, inputs.secret), spec, inputs.dark_seconds)
