{{- define "wattnap.uiRoles" -}}
- rules:
    # What the operator reads to explain a node or a pod.
    {{- range $group, $resources := dict
      "" (list "nodes" "pods" "persistentvolumes" "persistentvolumeclaims" "namespaces" "limitranges" "resourcequotas" "replicationcontrollers")
      "apps" (list "daemonsets" "replicasets" "statefulsets")
      "batch" (list "jobs" "cronjobs")
      "policy" (list "poddisruptionbudgets")
      "storage.k8s.io" (list "storageclasses" "csinodes" "csidrivers" "csistoragecapacities" "volumeattachments")
      "resource.k8s.io" (list "deviceclasses" "resourceslices" "resourceclaims" "resourceclaimtemplates")
      "node.k8s.io" (list "runtimeclasses")
      "longhorn.io" (list "replicas" "volumes")
      "kubevirt.io" (list "virtualmachineinstances" "kubevirts")
      "wattnap.io" (list "powerpools" "powerdevices" "powerprofiles" "energypolicies" "energyschedules" "workloadmodels" "bookings" "datasets") }}
    - {apiGroups: [{{ quote $group }}], resources: {{ toJson $resources }}, verbs: [list, watch]}
    {{- end }}
    - {apiGroups: [""], resources: [events], verbs: [list]}
    # Whether an operator is running.
    - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [wattnap], verbs: [list]}
{{- end }}
{{- $ui := .Values.ui | default dict }}
{{- if $ui.enabled }}
{{- $name := printf "%s-ui" (include "wattnap.name" .) }}
{{- $roles := include "wattnap.uiRoles" . | fromYamlArray }}
{{ include "wattnap.account" (dict "root" . "component" "ui" "name" $name "roles" $roles) }}
---
# It listens on the pod's loopback alone, so only `kubectl port-forward` reaches it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "wattnap.labels" (list . "ui") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "wattnap.selector" (list . "ui") | nindent 6 }}
  template:
    metadata:
      # Without the label part-of, so that it keeps no node awake.
      labels:
        {{- include "wattnap.selector" (list . "ui") | nindent 8 }}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: {{ $name }}
      {{- omit (include "wattnap.pod" . | fromYaml) "priorityClassName" | toYaml | nindent 6 }}
      containers:
        - name: ui
          {{- include "wattnap.container" . | nindent 10 }}
          args: [ui, --port=8765]
          resources:
            {{- toYaml ($ui.resources | default dict) | nindent 12 }}
{{- end }}
