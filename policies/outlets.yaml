# Machines that are set to start when their power returns. Talos shuts each down, as ssh could, and
# the outlet is cut once the draw shows that it has finished.
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-in-home-assistant
spec:
  nodeName: example-in-home-assistant
  talos: {host: 192.0.2.32, secretName: talos}
  homeAssistant:
    url: https://home.invalid:8123
    entity: switch.node_32
    wattsEntity: sensor.node_32_power
    standbyWatts: 3
    secretName: home-assistant
---
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-on-zigbee
spec:
  nodeName: example-on-zigbee
  talos: {host: 192.0.2.33, secretName: talos}
  mqtt:
    host: broker.invalid
    dialect: Zigbee2MQTT
    topic: zigbee2mqtt/node-33
    metered: true
    standbyWatts: 3
    secretName: broker
---
# Outlet 4 of an APC rack PDU, by rPDU2OutletSwitchedControlCommand. Without wattsOID and
# standbyWatts nothing confirms the shutdown, so the pool needs allowHardPowerOff.
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-on-pdu
spec:
  nodeName: example-on-pdu
  talos: {host: 192.0.2.34, secretName: talos}
  snmp:
    host: pdu.invalid
    commandOID: 1.3.6.1.4.1.318.1.1.26.9.2.4.1.5.4
    onValue: 1
    offValue: 2
    secretName: pdu
