{{- $files := dict }}
{{- range $key, $definition := .Values.sidecars }}
{{- $file := ternary $key (printf "%s.yaml" $key) (regexMatch "\\.(ya?ml|json)$" $key) }}
{{- if not (regexMatch "^[A-Za-z0-9][-A-Za-z0-9_.]{0,247}$" $key) }}
{{- fail (printf "sidecars has the key %q, but a key is a file's name, of letters, digits and - _ . alone; for a name such as logger:v2, give the definition a name field" $key) }}
{{- else if hasKey $files $file }}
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
{{- /*
One ConfigMap for all, because `inherits` looks among its keys. Replicas know it by name, so the old
ones do not lose it while an upgrade changes `definitions`.
*/}}
{{- if $files }}
apiVersion: v1
data:
  {{- toYaml $files | nindent 2 }}
kind: ConfigMap
metadata:
  name: {{ include "pillion.fullname" . }}-sidecars
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillion.labels" (list .) | nindent 4 }}
{{- end }}
