{{- /* After `helm upgrade --reuse-values` from an older chart, the value is absent. */ -}}
{{- $options := .Values.prometheusRule | default dict -}}
{{- if $options.enabled }}
{{- $disabled := $options.disabled | default list }}
{{- $release := printf "job=%q, namespace=%q" (include "pillion.fullname" .) .Release.Namespace }}
{{- $spec := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- $names := list }}
{{- range $group := $spec.groups }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $names = append $names .alert }}
{{- if not (has .alert $disabled) }}
{{- $rules = append $rules (set . "expr" (replace `job="pillion"` $release .expr)) }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $rules }}
{{- end }}
{{- range $disabled }}
{{- if not (has . $names) }}
{{- fail (printf "prometheusRule.disabled names %q, which is not an alert; the alerts are %s" . (join ", " $names)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "pillion.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillion.labels" (list . $options.labels) | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
