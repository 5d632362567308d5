{{- $files := dict }}
{{- range $key, $definition := .Values.sidecars }}
{{- $file := ternary $key (printf "%s.yaml" $key) (regexMatch "\\.(ya?ml|json)$" $key) }}
{{- if hasKey $files $file }}
{{- fail (printf "two keys of sidecars both stand for the file %s; rename one" $file) }}
{{- else if kindIs "string" $definition }}
{{- $_ := set $files $file $definition }}
{{- else if kindIs "map" $definition }}
{{- $name := regexReplaceAll "\\.(ya?ml|json)$" $key "" }}
{{- $named := ternary $definition (set (deepCopy $definition) "name" $name) (hasKey $definition "name") }}
{{- /* toYaml drops the last line break, which may belong to a block of text. */}}
{{- $_ := set $files $file (printf "%s\n" (toYaml $named)) }}
{{- end }}
{{- end }}
{{- /* One ConfigMap for all, because `inherits` looks among its keys. */}}
{{- if $files }}
apiVersion: v1
data:
  {{- toYaml $files | nindent 2 }}
kind: ConfigMap
metadata:
  name: {{ include "pillion.uniqueName" . }}-sidecars
  namespace: {{ include "pillion.definitionsNamespace" . | quote }}
  labels:
    {{- merge (include "pillion.definitionLabels" . | fromYaml) (include "pillion.labels" (list .) | fromYaml) | toYaml | nindent 4 }}
{{- end }}
