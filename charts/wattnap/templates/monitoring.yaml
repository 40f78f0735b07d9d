{{- $monitoring := .Values.monitoring | default dict }}
{{- $name := include "wattnap.name" . }}
{{- $labels := include "wattnap.labels" (list . "monitoring") | fromYaml }}
{{- $labels = merge $labels ($monitoring.labels | default dict) }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "wattnap.selector" (list . "operator") | nindent 6 }}
  endpoints:
    - port: metrics
      {{- $tls := .Values.tls | default dict }}
      {{- if $tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ $name }}-metrics.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ quote $tls.secretName }}, key: ca.crt}
        {{- with $tls.clientSecretName }}
        cert:
          secret: {name: {{ quote . }}, key: tls.crt}
        keySecret: {name: {{ quote . }}, key: tls.key}
        {{- end }}
      {{- end }}
{{- end }}
{{- range $value, $file := dict "alerts" "alerts" "sleeperAlerts" "sleepers" }}
{{- if get $monitoring $value }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}-{{ $file }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- $.Files.Get (printf "monitoring/%s.yaml" $file) | nindent 2 }}
{{- end }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  wattnap.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
