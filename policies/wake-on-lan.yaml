# A machine without a BMC: put to sleep over SSH, and woken by a magic packet.
# It needs the chart's hostNetwork, and a passed `wattnap devices test`.
# See docs/reference/drivers.md.
apiVersion: wattnap.io/v1alpha1
kind: PowerProfile
metadata:
  name: example-mini-pc
spec:
  # Placeholders: put in your own machines' figures.
  offWatts: 1
  idleWatts: 14
  busyWatts: 55
  bootTime: 45s
  shutdownTime: 20s
  suspend: {watts: 2, enterTime: 5s, resumeTime: 10s}
---
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-mini
spec:
  nodeName: example-mini
  profile: example-mini-pc
  sleepDepths: [PowerOff, Suspend]
  wakeOnLAN:
    mac: "02:00:5e:10:00:01"
    host: 192.0.2.255 # The subnet's broadcast address. It has to be in allowedHosts too.
  ssh:
    host: 192.0.2.21
    hostKey: ssh-ed25519 AAAAReplaceWithTheMachinesOwnKey
    secretName: ssh # With username and ssh-privatekey.
