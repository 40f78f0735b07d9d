apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
port: $kubelet_port
maxPods: $max_pods
cgroupDriver: systemd
makeIPTablesUtilChains: false
# Only the API server holds a certificate from the lab's authority.
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: false}
  x509: {clientCAFile: /etc/kubernetes/ca.crt}
authorization: {mode: AlwaysAllow}
shutdownGracePeriod: 30s
shutdownGracePeriodCriticalPods: 10s
