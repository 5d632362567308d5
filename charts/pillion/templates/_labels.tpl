{{/* The name is fixed, because Pillion and its webhooks know its pods by it. */}}
{{- define "pillion.selectorLabels" -}}
app.kubernetes.io/name: pillion
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context, then any maps of further labels. The chart's own labels win. */}}
{{- define "pillion.labels" -}}
{{- $root := first . -}}
{{- $labels := include "pillion.selectorLabels" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- range append (rest .) $root.Values.commonLabels -}}
{{- $labels = merge $labels (. | default dict) -}}
{{- end -}}
{{ toYaml $labels }}
{{- end }}

{{/* The metadata of an object that has the release's full name and is in its namespace. */}}
{{- define "pillion.metadata" -}}
name: {{ include "pillion.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "pillion.labels" (list .) | nindent 2 }}
{{- end }}

{{- define "pillion.definitionLabels" -}}
{{ .Values.definitions.labels | default (dict "app" (include "pillion.fullname" .)) | toYaml }}
{{- end }}

{{/* Takes a label selector, and gives it as `kubectl --selector` takes it. */}}
{{- define "pillion.selectorText" -}}
{{- $terms := list -}}
{{- range $key, $value := .matchLabels -}}
{{- $terms = append $terms (printf "%s=%s" $key $value) -}}
{{- end -}}
{{- range .matchExpressions -}}
{{- if eq .operator "Exists" -}}
{{- $terms = append $terms .key -}}
{{- else if eq .operator "DoesNotExist" -}}
{{- $terms = append $terms (printf "!%s" .key) -}}
{{- else -}}
{{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) -}}
{{- end -}}
{{- end -}}
{{ join "," $terms }}
{{- end }}
