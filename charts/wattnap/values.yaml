# No image is published. Build one from the Dockerfile, push it, and name it here.
image:
  # Required, as in registry.example.com/wattnap.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  # sha256:..., which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The only hosts that the operator contacts, besides the API server. While the list is empty it
# reaches no BMC, so no node sleeps.
#   allowedHosts: [bmc-01.example.com, "*.bmc.example.com", 10.20.0.7, 10.30.0.0/24]
allowedHosts: []

# Grants no right to evict, to patch nodes or pods, or to read Secrets. No BMC is contacted, so watts
# are modelled, and every pool is observed, whatever its mode.
observeOnly: false

# ValidatingAdmissionPolicies, which need Kubernetes 1.30. On an older cluster they are left out.
admission:
  # Refuses every new pod for a node whose shutdown is under way, whatever the pod tolerates.
  fence: true
  # Whoever makes a resource name a Secret, or changes where it is sent, must be allowed to get it.
  secrets: true

# For the metrics and the extender. Both are Secrets in the release's namespace, with the keys
# tls.crt, tls.key and ca.crt.
tls:
  # Turns TLS on. The certificate must name the Services wattnap-metrics and wattnap-extender.
  secretName: ""
  # Admits only clients that its ca.crt has signed. The ServiceMonitor and the scheduler show its
  # certificate.
  clientSecretName: ""

# A NetworkPolicy for the operator's pods.
networkPolicy:
  enabled: false
  # The peers that may reach its port, besides the chart's scheduler.
  #   from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  from: []
  # Egress rules. With any, they must also allow DNS, the API server and the allowed hosts.
  egress: []

uninstall:
  # How long `helm uninstall` gives the machines to come back. Keep it below Helm's --timeout.
  waitSeconds: 240

# Wake-on-LAN's broadcasts do not leave a pod's network. This puts the operator on the node's.
hostNetwork: false

# The operator's own port. With hostNetwork it must be free on the node, and NodeLocal DNS takes 8080.
# The Services keep port 8080.
port: 8080

metal3:
  # The namespaces in which the operator may read BareMetalHosts and write their `online`.
  namespaces: []

powerJobs:
  # The namespaces in which the job driver may run Jobs. Keep nothing else in them.
  namespaces: []

# How often each BMC is asked for its power state and watts.
pollInterval: 30s
# debug, info, warning or error.
logLevel: info

# One replica leads and the others stand by. With 0, sleeping nodes stay asleep.
replicas: 1

# A node that runs one of this chart's pods never sleeps, so put them where nodes stay awake anyway.
nodeSelector: {}
tolerations: []
affinity: {}
# Nothing wakes a node for the operator itself, so on a full cluster it has to be able to preempt.
priorityClassName: system-cluster-critical
podAnnotations: {}
# More variables for the operator, such as HTTPS_PROXY or SSL_CERT_FILE.
extraEnv: []
# More volumes for the operator's pod, such as one with a private CA.
extraVolumes: []
# Where the operator mounts them.
extraVolumeMounts: []

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi

# Lets the operator patch pods, which it does only to lift the gate wattnap.io/flexible. Without
# that right, a pod with this gate waits until someone else lifts it.
flexibleWork:
  enabled: true

# See docs/how-to/monitor.md. All but the dashboard need the Prometheus operator's CRDs.
monitoring:
  serviceMonitor: false
  alerts: false
  # Alerts by which Alertmanager inhibits the usual ones for sleeping nodes.
  sleeperAlerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # Added to each. kube-prometheus-stack selects by {release: ITS_RELEASE_NAME}.
  labels: {}

# The live page. Open it with: kubectl port-forward -n NAMESPACE deployment/wattnap-ui 8765
ui:
  enabled: false
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 1Gi

# A second, stock kube-scheduler, for pods with `schedulerName: wattnap-scheduler`.
scheduler:
  enabled: false
  # Required: a kube-scheduler image of the cluster's own version.
  image: ""
  # Without the extender it still scores every node, which makes the soft taints exact.
  extender: true
  # Lets a pod wait for a holder of its data to boot. It also spares the scheduler its scoring.
  waitForData: true
  replicas: 1
  resources:
    requests:
      cpu: 100m
      memory: 256Mi

# Adds fake Nodes with simulated BMCs. For test clusters such as kind only: a pod that is scheduled
# on a fake node is reported as Running, but does not run.
simulator:
  enabled: false
  nodes: 6
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 1Gi
