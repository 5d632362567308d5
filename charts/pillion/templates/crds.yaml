{{- /*
Helm never upgrades what is in a chart's crds folder, so they are templates. Deleting a CRD deletes
every object of its kind, so neither Helm nor Argo CD may.
*/}}
{{- if and .Values.crds.install .Values.sidecarSets.enabled }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $metadata := dict "annotations" $keep "labels" (include "pillion.labels" (list $) | fromYaml) }}
---
{{ merge (dict "metadata" (deepCopy $metadata)) ($.Files.Get $path | fromYaml) | toYaml }}
{{- end }}
{{- end }}
