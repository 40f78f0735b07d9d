{{- define "wattnap.operatorRoles" -}}
{{- $acts := not .Values.observeOnly -}}
- rules:
    # Cordons, and Wattnap's own taint, label and annotations.
    - apiGroups: [""]
      resources: [nodes]
      verbs: [get, list, watch{{ if $acts }}, patch{{ end }}]
    {{- if $acts }}
    # Pods leave only by eviction, which honours disruption budgets.
    - apiGroups: [""]
      resources: [pods/eviction]
      verbs: [create]
    {{- end }}
    {{- if and $acts (dig "enabled" true (.Values.flexibleWork | default dict)) }}
    # Only to lift Wattnap's own scheduling gate.
    - apiGroups: [""]
      resources: [pods]
      verbs: [patch]
    {{- end }}
    # What decides where a pod fits.
    - apiGroups: [""]
      resources: [pods, persistentvolumes, persistentvolumeclaims]
      verbs: [list, watch]
    - apiGroups: [apps]
      resources: [daemonsets]
      verbs: [list, watch]
    - apiGroups: [storage.k8s.io]
      resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
      verbs: [list, watch]
    - apiGroups: [resource.k8s.io]
      resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
      verbs: [list, watch]
    # What decides the pod that a controller would create.
    - apiGroups: [""]
      resources: [namespaces, limitranges, resourcequotas, replicationcontrollers]
      verbs: [list, watch]
    - apiGroups: [apps]
      resources: [replicasets, statefulsets]
      verbs: [list, watch]
    - apiGroups: [node.k8s.io]
      resources: [runtimeclasses]
      verbs: [list, watch]
    # What decides whether a pod may be evicted.
    - apiGroups: [policy]
      resources: [poddisruptionbudgets]
      verbs: [list, watch]
    - apiGroups: [longhorn.io]
      resources: [replicas, volumes]
      verbs: [list, watch]
    - apiGroups: [kubevirt.io]
      resources: [virtualmachineinstances, kubevirts]
      verbs: [list, watch]
    # The work that is queued or scheduled.
    - apiGroups: [batch]
      resources: [jobs, cronjobs]
      verbs: [list, watch]
    - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
      resources: [podgroups]
      verbs: [list, watch]
    - apiGroups: [autoscaling.x-k8s.io]
      resources: [provisioningrequests, capacitybuffers]
      verbs: [list, watch]
    - apiGroups: [kueue.x-k8s.io]
      resources: [workloads, clusterqueues, localqueues, resourceflavors]
      verbs: [list, watch]
    - apiGroups: [""]
      resources: [podtemplates]
      verbs: [list, watch]
    {{- if $acts }}
    - apiGroups: [autoscaling.x-k8s.io]
      resources: [provisioningrequests/status, capacitybuffers/status]
      verbs: [patch]
    {{- end }}
    # The load against which each machine's watts are learned.
    - apiGroups: [metrics.k8s.io]
      resources: [nodes]
      verbs: [list]
    - apiGroups: [""]
      resources: [events]
      verbs: [create]
    - apiGroups: [wattnap.io]
      resources: [powerpools]
      verbs: [get, list, watch]
    # The patch is for the finalizer that wakes a machine before its device is deleted.
    - apiGroups: [wattnap.io]
      resources: [powerdevices]
      verbs: [get, list, watch{{ if $acts }}, patch{{ end }}]
    - apiGroups: [wattnap.io]
      resources: [powerprofiles, energypolicies]
      verbs: [list, watch]
    - apiGroups: [wattnap.io]
      resources: [powerpools/status, powerdevices/status, powerprofiles/status, energypolicies/status]
      verbs: [patch]
    - apiGroups: [wattnap.io]
      resources: [energyschedules, workloadmodels, bookings, datasets]
      verbs: [list, watch]
    - apiGroups: [wattnap.io]
      resources: [workloadmodels/status, energyschedules/status, bookings/status, datasets/status]
      verbs: [patch]
- namespace: {{ quote .Release.Namespace }}
  rules:
    # The files that EnergySchedules name, and what the strategies have learned.
    - apiGroups: [""]
      resources: [configmaps]
      verbs: [get, create, patch]
    {{- if $acts }}
    - apiGroups: [""]
      resources: [secrets]
      verbs: [get]
    {{- end }}
    # RBAC cannot limit a create to one name.
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [create]
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      resourceNames: [wattnap]
      verbs: [get, update]
{{- /* The release's own namespace has a Role already, so it comes first and adds to that. */}}
{{- $metal3 := and $acts (.Values.metal3 | default dict).namespaces | default list }}
{{- if has .Release.Namespace $metal3 }}
    - {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [get, patch]}
{{- end }}
{{- $jobs := and $acts (.Values.powerJobs | default dict).namespaces | default list }}
{{- if has .Release.Namespace $jobs }}
{{- fail "powerJobs.namespaces must not have the release's namespace, where a Job could use the operator's account and Secrets" }}
{{- end }}
{{- range without (concat $metal3 $jobs | uniq) .Release.Namespace }}
- namespace: {{ quote . }}
  rules:
    {{- if has . $metal3 }}
    - {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [get, patch]}
    {{- end }}
    {{- if has . $jobs }}
    - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
    - {apiGroups: [batch], resources: [jobs], verbs: [get, create, delete]}
    {{- end }}
{{- end }}
{{- end }}
{{- $roles := include "wattnap.operatorRoles" . | fromYamlArray }}
{{ include "wattnap.account" (dict "root" . "component" "operator" "name" (include "wattnap.name" .) "roles" $roles) }}
