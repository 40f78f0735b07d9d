{{- define "wattnap.simulatorRoles" -}}
- rules:
    # What a kubelet does.
    - apiGroups: [""]
      resources: [nodes]
      verbs: [list, watch, create, patch]
    - apiGroups: [""]
      resources: [pods]
      verbs: [list, watch, delete]
    - apiGroups: [""]
      resources: [nodes/status, pods/status]
      verbs: [patch]
    # What a CSI driver's attacher does.
    - apiGroups: [""]
      resources: [persistentvolumes]
      verbs: [list, watch]
    - apiGroups: [storage.k8s.io]
      resources: [volumeattachments]
      verbs: [list, watch, patch]
    - apiGroups: [storage.k8s.io]
      resources: [volumeattachments/status]
      verbs: [patch]
    # What an administrator does for real machines.
    - apiGroups: [wattnap.io]
      resources: [powerdevices]
      verbs: [get, create, patch]
    - apiGroups: [wattnap.io]
      resources: [powerprofiles]
      verbs: [create]
- namespace: kube-node-lease
  rules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [create, patch]
- namespace: {{ quote .Release.Namespace }}
  rules:
    - apiGroups: [""]
      resources: [secrets]
      verbs: [create]
    - apiGroups: [""]
      resources: [secrets]
      resourceNames: [lab-bmc]
      verbs: [get]
{{- end }}
{{- if .Values.simulator.enabled }}
{{- $name := print (include "wattnap.name" .) "-simulator" }}
{{- $roles := include "wattnap.simulatorRoles" . | fromYamlArray }}
{{ include "wattnap.account" (dict "root" . "component" "simulator" "name" $name "roles" $roles) }}
{{- end }}
