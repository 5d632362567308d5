{{- define "pillion.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-pillion" .Release.Name) (contains "pillion" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" -}}
{{- end }}

{{/* For objects that a release of the same name in another namespace would also claim. */}}
{{- define "pillion.uniqueName" -}}
{{- list (include "pillion.fullname" .) .Release.Namespace | uniq | join "." -}}
{{- end }}

{{- define "pillion.serviceHost" -}}
{{ include "pillion.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "pillion.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "pillion.fullname" .) }}
{{- end }}

{{/* The Secret that the pod mounts, unless Pillion makes its own certificates. */}}
{{- define "pillion.tlsSecretName" -}}
{{- if eq .Values.certificates.source "files" -}}
{{ .Values.certificates.files.secretName }}
{{- else -}}
{{ include "pillion.fullname" . }}-tls
{{- end -}}
{{- end }}

{{- define "pillion.definitionsNamespace" -}}
{{ .Values.definitions.namespace | default .Release.Namespace }}
{{- end }}

{{/* A label's prefix, unlike an annotation's, has no capitals. */}}
{{- define "pillion.labelPrefix" -}}
{{ first .Values.prefixes | lower }}
{{- end }}

{{/* Two releases must never take the same sets, and only one of them owns the CRDs. */}}
{{- define "pillion.class" -}}
{{- if hasKey .Values.sidecarSets "class" -}}
{{ .Values.sidecarSets.class }}
{{- else if not .Values.crds.install -}}
{{ include "pillion.fullname" . }}
{{- end -}}
{{- end }}

{{/* The API groups of the sets that are served, as a JSON list. */}}
{{- define "pillion.setGroups" -}}
{{- with .Values.sidecarSets -}}
{{ list (and .enabled "pillion.dev") (and .kruise "apps.kruise.io") | compact | toJson }}
{{- end -}}
{{- end }}
