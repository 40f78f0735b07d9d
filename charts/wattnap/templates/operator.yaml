{{- $tls := .Values.tls | default dict }}
{{- if and $tls.clientSecretName (not $tls.secretName) }}
{{- fail "tls.clientSecretName needs tls.secretName" }}
{{- end }}
{{- $pod := include "wattnap.pod" . | fromYaml }}
{{- $container := include "wattnap.container" . | fromYaml }}
{{- $_ := set $pod "volumes" (concat $pod.volumes (.Values.extraVolumes | default list)) }}
{{- $_ := set $container "volumeMounts" (concat $container.volumeMounts (.Values.extraVolumeMounts | default list)) }}
{{- include "wattnap.mountSecret" (list $pod $container "server" $tls.secretName (list "tls.crt" "tls.key")) }}
{{- include "wattnap.mountSecret" (list $pod $container "client" $tls.clientSecretName (list "ca.crt")) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "wattnap.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "wattnap.labels" (list . "operator") | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # The new pod may need the very port that the old one holds.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "wattnap.selector" (list . "operator") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "wattnap.labels" (list . "operator") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "wattnap.name" . }}
      {{- toYaml $pod | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # A standby on the leader's node would fail with it.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "wattnap.selector" (list . "operator") | nindent 14 }}
      containers:
        - name: operator
          {{- toYaml $container | nindent 10 }}
          args:
            - operator
            - --poll-interval={{ .Values.pollInterval }}
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.observeOnly }}
            - --observe-only
            {{- else if include "wattnap.admits" (list . "fence") }}
            - --admission-fence
            {{- end }}
            {{- if .Values.scheduler.enabled }}
            - --extender
            {{- end }}
            {{- if $tls.secretName }}
            - --tls-cert-file=/etc/wattnap-server/tls.crt
            - --tls-key-file=/etc/wattnap-server/tls.key
            {{- end }}
            {{- if $tls.clientSecretName }}
            - --client-ca-file=/etc/wattnap-client/ca.crt
            {{- end }}
            {{- range .Values.allowedHosts }}
            - {{ print "--allow-host=" . | quote }}
            {{- end }}
            {{- if .Values.simulator.enabled }}
            - --allow-host={{ include "wattnap.simulatorHost" . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- include "wattnap.serverEnv" (.Values.port | default 8080) | nindent 12 }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- include "wattnap.server" (list (.Values.port | default 8080) (not (empty $tls.secretName))) | nindent 10 }}
          resources:
            {{- toYaml (.Values.resources | default dict) | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "wattnap.name" . }}-metrics
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "wattnap.labels" (list . "operator") | nindent 4 }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: {{ .Values.port | default 8080 | quote }}
    {{- if $tls.secretName }}
    prometheus.io/scheme: https
    {{- end }}
spec:
  selector:
    {{- include "wattnap.selector" (list . "operator") | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: http
