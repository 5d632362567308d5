{{- /* After `helm upgrade --reuse-values` from an older chart, the value is absent. */ -}}
{{- $options := .Values.dashboard | default dict -}}
{{- if $options.enabled }}
{{- $name := include "pillion.fullname" . }}
{{- $dashboard := .Files.Get "files/dashboard.json" | mustFromJson }}
{{- /*
Releases share Grafana's folder, so each needs its own file name, title and uid. A uid has at most
40 characters.
*/}}
{{- $unique := include "pillion.uniqueName" . }}
{{- $_ := set $dashboard "uid" (printf "pillion-%s" (sha256sum $unique | trunc 16)) }}
{{- $_ = set $dashboard "title" (printf "Pillion (%s/%s)" .Release.Namespace $name) }}
{{- $chosen := dict "namespace" .Release.Namespace "job" $name }}
{{- range $variable := $dashboard.templating.list }}
{{- with get $chosen $variable.name }}
{{- $_ := set $variable "current" (dict "text" . "value" .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillion.labels" (list . $options.labels (dict "grafana_dashboard" "1")) | nindent 4 }}
  {{- with $options.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ printf "%s.json" $unique | quote }}: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
