{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pillion.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pillion.selectorLabels" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $peers := dict "webhook" .webhookFrom "metrics" .metricsFrom }}
    - ports:
        - {port: {{ $port }}, protocol: TCP}
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with .egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
