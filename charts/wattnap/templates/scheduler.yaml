{{- define "wattnap.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: {{ quote .Release.Namespace }}
  resourceName: wattnap-scheduler
# A sample would often miss the best nodes.
percentageOfNodesToScore: 100
profiles:
  - schedulerName: wattnap-scheduler
{{- if .Values.scheduler.extender }}
{{- $tls := .Values.tls | default dict }}
{{- $host := printf "%s-extender.%s.svc" (include "wattnap.name" .) .Release.Namespace }}
extenders:
  - urlPrefix: http{{ if $tls.secretName }}s{{ end }}://{{ $host }}:8080/extender
    {{- if $tls.secretName }}
    enableHTTPS: true
    tlsConfig:
      serverName: {{ $host }}
      caFile: /etc/wattnap-server/ca.crt
      {{- if $tls.clientSecretName }}
      certFile: /etc/wattnap-client/tls.crt
      keyFile: /etc/wattnap-client/tls.key
      {{- end }}
    {{- end }}
    {{- if dig "waitForData" true .Values.scheduler }}
    filterVerb: choose
    {{- end }}
    prioritizeVerb: prioritize
    # Enough to outweigh all of the scheduler's own scores together.
    weight: 100
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 1s
{{- end }}
{{- end }}

{{- define "wattnap.schedulerRoles" -}}
- namespace: {{ quote .Release.Namespace }}
  rules:
    # The right to create it comes with system:kube-scheduler.
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      resourceNames: [wattnap-scheduler]
      verbs: [get, update]
{{- end }}

{{- if .Values.scheduler.enabled }}
{{- $name := printf "%s-scheduler" (include "wattnap.name" .) }}
{{- $labels := include "wattnap.labels" (list . "scheduler") }}
{{- $roles := include "wattnap.schedulerRoles" . | fromYamlArray }}
{{- $pod := include "wattnap.pod" . | fromYaml }}
{{- $_ := set $pod "volumes" (list (dict "name" "config" "configMap" (dict "name" $name))) }}
{{- $container := pick (include "wattnap.container" . | fromYaml) "securityContext" }}
{{- $_ := set $container "volumeMounts" (list (dict "name" "config" "mountPath" "/etc/wattnap" "readOnly" true)) }}
{{- if .Values.scheduler.extender }}
{{- $tls := .Values.tls | default dict }}
{{- include "wattnap.mountSecret" (list $pod $container "server" $tls.secretName (list "ca.crt")) }}
{{- include "wattnap.mountSecret" (list $pod $container "client" $tls.clientSecretName (list "tls.crt" "tls.key")) }}
{{- end }}
{{ include "wattnap.account" (dict "root" . "component" "scheduler" "name" $name "roles" $roles) }}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-as-{{ . }}
  labels:
    {{- $labels | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:{{ . }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
data:
  config.yaml: |
    {{- include "wattnap.schedulerConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "wattnap.name" . }}-extender
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "wattnap.labels" (list . "operator") | nindent 4 }}
spec:
  selector:
    {{- include "wattnap.selector" (list . "operator") | nindent 4 }}
  ports:
    - name: extender
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels:
      {{- include "wattnap.selector" (list . "scheduler") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
      annotations:
        # kube-scheduler reads its configuration only when it starts.
        checksum/config: {{ include "wattnap.schedulerConfig" . | sha256sum }}
    spec:
      serviceAccountName: {{ $name }}
      {{- toYaml $pod | nindent 6 }}
      containers:
        - name: scheduler
          image: {{ required "scheduler.image must name a kube-scheduler image of the cluster's version" .Values.scheduler.image | quote }}
          command: [kube-scheduler]
          args:
            - --config=/etc/wattnap/config.yaml
            # Only the probes call it, so it needs no right to read kube-system's client CAs.
            - --authentication-skip-lookup
          {{- toYaml $container | nindent 10 }}
          {{- range list "livenessProbe" "readinessProbe" }}
          {{ . }}:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          resources:
            {{- toYaml (.Values.scheduler.resources | default dict) | nindent 12 }}
{{- end }}
