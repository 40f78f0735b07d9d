{{- if .Values.simulator.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "wattnap.name" . }}-simulator
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "wattnap.labels" (list . "simulator") | nindent 4 }}
spec:
  replicas: 1
  # The machines live in the pod's memory, so two pods would disagree about them.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "wattnap.selector" (list . "simulator") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "wattnap.labels" (list . "simulator") | nindent 8 }}
    spec:
      serviceAccountName: {{ include "wattnap.name" . }}-simulator
      {{- include "wattnap.pod" . | nindent 6 }}
      containers:
        - name: simulator
          {{- include "wattnap.container" . | nindent 10 }}
          args:
            - lab
            - attach
            - --nodes={{ .Values.simulator.nodes }}
            - --namespace={{ .Release.Namespace }}
          env:
            {{- include "wattnap.serverEnv" 8080 | nindent 12 }}
            - name: WATTNAP_ADVERTISE_URL
              value: http://{{ include "wattnap.simulatorHost" . }}:8080
          {{- include "wattnap.server" (list 8080 false) | nindent 10 }}
          resources:
            {{- toYaml (.Values.simulator.resources | default dict) | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "wattnap.name" . }}-simulator
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "wattnap.labels" (list . "simulator") | nindent 4 }}
spec:
  selector:
    {{- include "wattnap.selector" (list . "simulator") | nindent 4 }}
  ports:
    - name: redfish
      port: 8080
      targetPort: http
{{- end }}
