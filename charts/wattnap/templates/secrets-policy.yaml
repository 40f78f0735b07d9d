{{- /* CEL for the list of an object's blocks. Takes (list OBJECT FIELD). */}}
{{- define "wattnap.secretBlocks" -}}
{{- $spec := printf "dyn(%s).?spec" (first .) -}}
{{- with last . -}}
{{- if .within -}}
{{ $spec }}.?{{ .within }}.orValue([])
{{- else -}}
[{{ $spec }}.orValue({})]
{{- end -}}
.filter(x, has(x.{{ .block }})).map(x, x.{{ .block }})
{{- end -}}
{{- end }}

{{- /* CEL for the names of the Secrets in those blocks that the stored object does not have. */}}
{{- define "wattnap.newSecrets" -}}
{{ include "wattnap.secretBlocks" (list "object" .) }}
  .filter(now, now.?{{ replace "." ".?" .name }}.hasValue() && (oldObject == null ||
    !{{ include "wattnap.secretBlocks" (list "oldObject" .) }}
      .exists(was, [now, was].all(side, side.all(key,
        {{ with .free }}key in {{ toJson . }} || {{ end -}}
        (key in now && key in was && now[key] == was[key]))))))
  .map(now, string(now.{{ .name }}))
{{- end }}

{{- if include "wattnap.admits" (list . "secrets") }}
{{- $secrets := printf "authorizer.group('').resource('secrets').namespace('%s')" .Release.Namespace }}
{{- range $plural, $fields := .Files.Get "secret-fields.yaml" | fromYaml }}
{{- $name := printf "%s-secrets-%s" (include "wattnap.name" $) $plural }}
{{- $most := 0 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "wattnap.labels" (list $ "admission") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [wattnap.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [{{ $plural }}]
  variables:
    - name: names
      expression: |-
        {{- range $index, $field := $fields }}
        {{- $most = add $most ($field.most | default 1) }}
        {{- if $index }} +{{ end }}
        {{- include "wattnap.newSecrets" $field | nindent 8 }}
        {{- end }}
    - name: readsAll
      expression: {{ printf "%s.check('get').allowed()" $secrets | quote }}
  {{- /*
  The API server lets one expression ask the authorizer twice, and one policy 28 times. So each name
  has an expression of its own, and a repeated name is not asked about again.
  */}}
  validations:
    {{- range until (int $most) }}
    {{- $secret := printf "variables.names[%d]" . }}
    - expression: >-
        size(variables.names) <= {{ . }} || variables.readsAll ||
        variables.names.indexOf({{ $secret }}) < {{ . }} ||
        {{ $secrets }}.name({{ $secret }}).check('get').allowed()
      messageExpression: >-
        'to name the Secret {{ $.Release.Namespace }}/' + {{ $secret }} +
        ', or to change where or how it is sent, you must be allowed to get it'
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "wattnap.labels" (list $ "admission") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
