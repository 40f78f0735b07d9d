{{/* Short enough that the longest suffix still makes a valid Service name. */}}
{{- define "wattnap.name" -}}
{{- $name := ternary .Release.Name (printf "%s-wattnap" .Release.Name) (contains "wattnap" .Release.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* "true" if the cluster has admission policies and this one is wanted. Takes (list $ KEY). */}}
{{- define "wattnap.admits" -}}
{{- $wanted := dig (last .) true ((first .).Values.admission | default dict) -}}
{{- if and $wanted (semverCompare ">=1.30.0-0" (first .).Capabilities.KubeVersion.Version) }}true{{ end -}}
{{- end }}

{{- define "wattnap.simulatorHost" -}}
{{ include "wattnap.name" . }}-simulator.{{ .Release.Namespace }}.svc
{{- end }}

{{/* This and the next take (list $ COMPONENT). */}}
{{- define "wattnap.selector" -}}
app.kubernetes.io/name: wattnap
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The operator never sleeps a node that runs a pod with this part-of label. */}}
{{- define "wattnap.labels" -}}
{{ include "wattnap.selector" . }}
app.kubernetes.io/part-of: wattnap
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/*
The user's affinity. With the simulator, every term also excludes the fake nodes, where a
restarted pod would look Running without running.
*/}}
{{- define "wattnap.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- if .Values.simulator.enabled }}
{{- $key := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $terms := dig "nodeAffinity" $key "nodeSelectorTerms" (list dict) $affinity }}
{{- $real := dict "key" "wattnap.io/lab" "operator" "DoesNotExist" }}
{{- range $terms }}
{{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $real) }}
{{- end }}
{{- $_ := merge $affinity (dict "nodeAffinity" (dict $key (dict "nodeSelectorTerms" $terms))) }}
{{- end }}
{{- with $affinity }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* What the specs of all pods share. */}}
{{- define "wattnap.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift gives each namespace a range of users, and refuses any other. */}}
  {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  seccompProfile:
    type: RuntimeDefault
volumes:
  - name: tmp
    emptyDir:
      sizeLimit: 64Mi
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with include "wattnap.affinity" . }}
affinity:
  {{- . | nindent 2 }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/*
The image's repository. Without one an install is refused, before it can leave a release whose
uninstall waits for that image. Rendered without a cluster, it is a name that nobody can own.
*/}}
{{- define "wattnap.repository" -}}
{{- if and (not .Values.image.repository) (lookup "v1" "Namespace" "" "kube-system") -}}
{{- fail "image.repository is not set, and no image is published. Build one from the Dockerfile, push it, and pass --set image.repository=REGISTRY/wattnap" -}}
{{- end -}}
{{- .Values.image.repository | default "set-image-repository.invalid/wattnap" -}}
{{- end }}

{{/* What all containers share. */}}
{{- define "wattnap.container" -}}
{{- with .Values.image -}}
{{- $version := ternary (printf ":%s" (.tag | default $.Chart.AppVersion)) (printf "@%s" .digest) (empty .digest) -}}
image: {{ print (include "wattnap.repository" $) $version | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
command: ["wattnap"]
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
volumeMounts:
  - name: tmp
    mountPath: /tmp
{{- end }}

{{/* The port and probes of a container that serves HTTP. Takes (list PORT USES_TLS). */}}
{{- define "wattnap.server" -}}
{{- $scheme := ternary ", scheme: HTTPS" "" (index . 1) -}}
ports:
  - name: http
    containerPort: {{ index . 0 }}
startupProbe:
  httpGet: {path: /healthz, port: http{{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http{{ $scheme }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http{{ $scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/*
A volume with some keys of a Secret, and its mount at /etc/wattnap-NAME. Takes (list POD CONTAINER
NAME SECRET KEYS), and adds them to those two unless SECRET is empty.
*/}}
{{- define "wattnap.mountSecret" -}}
{{- $pod := index . 0 }}{{ $container := index . 1 }}{{ $name := index . 2 }}
{{- if index . 3 }}
{{- $items := list }}
{{- range index . 4 }}{{ $items = append $items (dict "key" . "path" .) }}{{ end }}
{{- $volume := dict "name" $name "secret" (dict "secretName" (index . 3) "items" $items) }}
{{- $mount := dict "name" $name "mountPath" (print "/etc/wattnap-" $name) "readOnly" true }}
{{- $_ := set $pod "volumes" (append $pod.volumes $volume) }}
{{- $_ := set $container "volumeMounts" (append $container.volumeMounts $mount) }}
{{- end }}
{{- end }}

{{/* Takes the port. */}}
{{- define "wattnap.serverEnv" -}}
- name: WATTNAP_HOST
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
- name: WATTNAP_PORT
  value: {{ quote . }}
{{- end }}

{{/*
A ServiceAccount with its roles. Takes root, component, name and roles, a list of rules for each
namespace, or without a namespace, for the cluster.
*/}}
{{- define "wattnap.account" -}}
{{- $labels := include "wattnap.labels" (list .root .component) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ quote .root.Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
{{- range .roles }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := merge (dict "name" $.name "labels" (fromYaml $labels)) (pick . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $.name }}
    namespace: {{ quote $.root.Release.Namespace }}
{{- end }}
{{- end }}
