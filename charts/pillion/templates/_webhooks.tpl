{{- define "pillion.webhookMetadata" -}}
{{- $annotations := deepCopy (.Values.webhook.annotations | default dict) -}}
{{- if eq .Values.certificates.source "cert-manager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "pillion.fullname" .)) -}}
{{- end -}}
name: {{ include "pillion.uniqueName" . | quote }}
labels:
  {{- include "pillion.labels" (list .) | nindent 2 }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "pillion.clientConfig" -}}
clientConfig:
  service:
    name: {{ include "pillion.fullname" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
    path: {{ .path }}
    port: 443
  {{- with .root.Values.certificates.files.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}
