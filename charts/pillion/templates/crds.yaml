{{- /*
Helm never upgrades what is in a chart's crds folder, so they are templates. Deleting a CRD deletes
every object of its kind, so neither Helm nor Argo CD may.
*/}}
{{- if .Values.crds.install }}
{{- $telemetry := include "pillion.telemetry" . | fromJson }}
{{- $files := list (and .Values.sidecarSets.enabled "sidecarsets") (and $telemetry.enabled $telemetry.crds "opentelemetry") }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- range $file := compact $files }}
{{- range $.Files.Get (printf "files/crds/%s.yaml" $file) | splitList "\n---\n" }}
{{- $metadata := dict "annotations" $keep "labels" (include "pillion.labels" (list $) | fromYaml) }}
---
{{ merge (dict "metadata" (deepCopy $metadata)) (fromYaml .) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
