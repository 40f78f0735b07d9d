# Watts from Prometheus, for machines whose BMC gives none. Each query gives one series for each
# machine, and `label` tells them apart. The server has to be in the chart's allowedHosts.
# The watts are placeholders. docs/concepts/power-model.md says what is learned from the readings.
apiVersion: wattnap.io/v1alpha1
kind: PowerProfile
metadata:
  name: metered-by-ipmi-exporter
spec:
  idleWatts: 120
  busyWatts: 400
  prometheus:
    url: http://prometheus.monitoring.invalid:9090
    # The exporter's dcmi collector. Here the BMC of worker-1 is scraped as worker-1.bmc.example.
    query: >-
      max by (node) (label_replace(
      ipmi_dcmi_power_consumption_watts, "node", "$1", "instance", "([^.:]+).*"))
---
apiVersion: wattnap.io/v1alpha1
kind: PowerProfile
metadata:
  name: metered-by-kepler
spec:
  idleWatts: 120
  busyWatts: 400
  prometheus:
    url: http://prometheus.monitoring.invalid:9090
    # Kepler's platform power, which it reads by Redfish. Do not use kepler_node_cpu_watts, which
    # leaves out fans, disks and the power supply. Before Kepler 0.10:
    #   sum by (instance) (rate(kepler_node_platform_joules_total[2m]))
    query: max by (node_name) (kepler_platform_watts)
    label: node_name
---
apiVersion: wattnap.io/v1alpha1
kind: PowerProfile
metadata:
  name: metered-by-pdu
spec:
  idleWatts: 120
  busyWatts: 400
  prometheus:
    url: http://prometheus.monitoring.invalid:9090
    # APC outlets through snmp_exporter, with the PDUs scraped as rack1-a, rack1-b and so on.
    # A server has the same outlet on both, so the sum over a rack's PDUs is its draw.
    query: >-
      sum by (outlet) (label_join(
      label_replace(rPDU2OutletMeteredStatusPower, "rack", "$1", "instance", "([^-]+)-.*"),
      "outlet", "/", "rack", "rPDU2OutletMeteredStatusIndex"))
    label: outlet
---
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: worker-on-a-pdu
spec:
  nodeName: worker-on-a-pdu
  profile: metered-by-pdu
  prometheusSeries: rack1/15
  redfish:
    url: https://worker-on-a-pdu.bmc.invalid
    secretName: bmc
