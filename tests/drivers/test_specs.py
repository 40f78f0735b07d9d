"""What a device's spec means. These only compare text: no host here is contacted."""

from typing import get_type_hints

import pytest

from wattnap.api.conflicts import clashes
from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.api.v1alpha1.drivers import DRIVER_SPECS
from wattnap.drivers import registry
from wattnap.drivers.build import forbidden_host
from wattnap.drivers.hosts import AllowedHosts

DRIVERS = {
    "redfish": {"url": "https://bmc.example", "secretName": "s"},
    "ipmi": {"host": "ipmi.example", "secretName": "s"},
    "ssh": {"host": "node.example", "hostKey": "ssh-ed25519 AAAA", "secretName": "s"},
    "wakeOnLAN": {"mac": "02:00:5e:10:00:01", "host": "lan.example"},
    "metal3": {"namespace": "a", "name": "b"},
    "talos": {"host": "talos.example", "secretName": "s"},
    "amt": {"url": "https://amt.example:16993", "secretName": "s"},
    "proxmox": {"url": "https://pve.example", "vmid": 101, "secretName": "s"},
    "maas": {"url": "https://maas.example/MAAS", "systemID": "abc", "secretName": "s"},
    "homeAssistant": {"url": "https://home.example", "entity": "switch.a", "secretName": "s"},
    "mqtt": {"host": "broker.example", "dialect": "Tasmota", "topic": "a", "metered": True},
    "snmp": {
        "host": "pdu.example",
        "commandOID": "1.3.6.1",
        "onValue": 1,
        "offValue": 2,
        "secretName": "s",
    },
    "http": {
        "powerOnURL": "http://on.example/1",
        "powerOffURL": "http://off.example/1",
        "statusURL": "http://status.example/1",
        "wattsURL": "http://watts.example/1",
        "wattsPath": "w",
    },
}


def spec(names, use=None, **changes):
    drivers = {name: DRIVERS[name] | changes.get(name, {}) for name in names.split()}
    return DeviceSpec.model_validate(drivers | {"use": use})


@pytest.mark.parametrize(
    ("names", "use", "roles"),
    [
        ("ipmi", None, ("ipmi", "ipmi", "ipmi")),
        ("wakeOnLAN ssh", None, ("wakeOnLAN", "ssh", None)),
        ("http ssh", None, ("http", "ssh", "http")),
        ("mqtt talos", None, ("mqtt", "talos", "mqtt")),
        ("snmp", None, ("snmp", "snmp", None)),
        ("amt homeAssistant", {"wake": "homeAssistant"}, ("homeAssistant", "amt", None)),
        ("redfish ipmi", {"wake": "ipmi"}, ("ipmi", "ipmi", "redfish")),
        ("redfish http", {"wake": "http", "meter": "http"}, ("http", "redfish", "http")),
        ("metal3 redfish", {"wake": "metal3"}, ("metal3", "metal3", "redfish")),
    ],
)
def test_roles_that_are_not_stated_go_to_the_gentlest_driver(names, use, roles):
    device = spec(names, use)
    assert (device.wake_driver, device.shutdown_driver, device.meter) == roles


def test_every_host_of_every_driver_must_be_allowed():
    device = spec(" ".join(DRIVERS.keys() - {"metal3"}), {"wake": "redfish"})
    names = ("bmc", "ipmi", "node", "lan", "on", "off", "status", "watts")
    names += ("talos", "amt", "pve", "maas", "home", "broker", "pdu")
    hosts = {f"{name}.example" for name in names}
    assert forbidden_host(device, AllowedHosts(hosts)) is None
    for host in hosts:
        assert host in forbidden_host(device, AllowedHosts(hosts - {host}))


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        (spec("redfish"), spec("ipmi", ipmi={"host": "BMC.example."}), "BMC"),
        (spec("ipmi"), spec("ipmi", ipmi={"port": 6230}), None),
        (spec("ipmi ssh"), spec("redfish ssh"), "SSH server"),
        (
            spec("wakeOnLAN ssh"),
            spec("wakeOnLAN ssh", wakeOnLAN={"mac": "02-00-5E-10-00-01"}, ssh={"port": 2}),
            "MAC address",
        ),
        (spec("http"), spec("http", http={"powerOffURL": "http://OFF.example:80/1/"}), "outlet"),
        (spec("http"), spec("http", http={"powerOffURL": "http://off.example/2"}), None),
        (
            spec("http", http={"powerOffBody": "n=1"}),
            spec("http", http={"powerOffBody": "n=2"}),
            None,
        ),
        (spec("amt"), spec("amt", amt={"url": "http://amt.example:16992"}), "AMT"),
        (spec("snmp"), spec("snmp", snmp={"commandOID": ".1.3.6.1"}), "outlet"),
        (spec("mqtt"), spec("mqtt", mqtt={"relay": 2}), None),
        (spec("proxmox"), spec("proxmox", proxmox={"vmid": 102}), None),
        (spec("metal3"), spec("metal3"), "BareMetalHost"),
    ],
)
def test_two_devices_clash_if_any_of_their_drivers_switch_one_thing(first, second, clash):
    found = [each.target.kind for each in clashes(enumerate((first, second)))]
    assert found == ([clash] if clash else [])


def test_every_driver_of_the_api_is_registered():
    assert registry.DRIVERS.keys() == DRIVER_SPECS.keys() - {"wakeOnLAN"}
    for name in registry.DRIVERS:
        assert get_type_hints(registry.driver_kind(name))["spec"] is DRIVER_SPECS[name]
