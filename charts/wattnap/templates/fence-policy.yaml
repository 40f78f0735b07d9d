{{- if and (not .Values.observeOnly) (include "wattnap.admits" (list . "fence")) }}
{{- $name := printf "%s-fence" (include "wattnap.name" .) }}
{{- $labels := include "wattnap.labels" (list . "operator") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  # An error here must not stop the cluster's scheduling. The operator tries the policy before each
  # power-off, and does not power off if the policy does not work.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods, pods/binding, bindings]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    # A mirror pod only shows a static pod, which its kubelet runs in any case.
    - name: is-for-this-node
      expression: >-
        request.kind.kind == 'Binding'
          ? object.target.name == params.metadata.name
          : request.kind.kind == 'Pod'
            ? object.spec.?nodeName.orValue('') == params.metadata.name
              && !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))
            : request.dryRun && object.metadata.name == params.metadata.name
              && oldObject.metadata.resourceVersion == params.metadata.resourceVersion
              && 'wattnap.io/admission-probe' in object.metadata.?annotations.orValue({})
  validations:
    - expression: "false"
      reason: Forbidden
      messageExpression: >-
        'Wattnap is shutting down the node ' + params.metadata.name
        + '. It takes pods again once it is off, and is then woken for them.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  # The policy runs once for each of these Nodes, so it costs nothing while none is shutting down.
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
        - {key: wattnap.io/stopping, operator: Exists}
{{- end }}
