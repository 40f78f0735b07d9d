{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- $from := $policy.from | default list }}
{{- if .Values.scheduler.enabled }}
{{- $scheduler := include "wattnap.selector" (list . "scheduler") | fromYaml }}
{{- $from = append $from (dict "podSelector" (dict "matchLabels" $scheduler)) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "wattnap.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "wattnap.labels" (list . "operator") | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "wattnap.selector" (list . "operator") | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- /* A rule without peers would let everyone in. The node's own probes need no rule. */}}
  {{- with $from }}
  ingress:
    - ports:
        - {port: {{ $.Values.port | default 8080 }}, protocol: TCP}
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
    {{- if $.Values.simulator.enabled }}
    - to:
        - podSelector:
            matchLabels:
              {{- include "wattnap.selector" (list $ "simulator") | nindent 14 }}
    {{- end }}
  {{- end }}
{{- end }}
