# Where each resource can name a Secret. templates/secrets-policy.yaml is made from this.
#
#   block   the part of the spec that says where and how the Secret is sent
#   within  the list whose items hold that block, and `most`, its greatest length
#   name    the Secret's name, within the block
#   free    the block's fields that anyone may change. Every other one needs the right to the Secret.
powerdevices:
  - {block: redfish, name: secretName, free: [powerCapWatts]}
  - {block: ipmi, name: secretName, free: []}
  - {block: ssh, name: secretName, free: []}
  - {block: http, name: secretName, free: [statePath, wattsPath, standbyWatts]}
  - {block: amt, name: secretName, free: []}
  - {block: talos, name: secretName, free: []}
  - {block: proxmox, name: secretName, free: []}
  - {block: maas, name: secretName, free: []}
  - {block: homeAssistant, name: secretName, free: [standbyWatts]}
  - {block: mqtt, name: secretName, free: [metered, standbyWatts]}
  - {block: snmp, name: secretName, free: [wattsPerUnit, standbyWatts]}
  - {block: prometheus, name: token.secretName, free: [query, label]}
powerprofiles:
  - {block: prometheus, name: token.secretName, free: [query, label]}
energyschedules:
  - block: http
    name: token.secretName
    free: [column, resolution, dateOrder, decimalMark, interval, timeout]
  - {block: prometheus, name: token.secretName, free: [query, interval, staleAfter]}
energypolicies:
  - {block: webhook, within: rules, most: 32, name: secretName, free: []}
