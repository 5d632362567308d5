{{- /* It fails open: the CRD holds the rules that matter most, and the status reports the rest. */}}
{{- with include "pillion.setGroups" . | fromJsonArray }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "pillion.webhookMetadata" $ | nindent 2 }}
webhooks:
  - name: sidecarsets.validate.{{ include "pillion.labelPrefix" $ }}
    failurePolicy: Ignore
    timeoutSeconds: {{ int $.Values.webhook.timeoutSeconds }}
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: {{ toJson . }}, apiVersions: ["*"], resources: [sidecarsets], scope: Cluster}
    {{- include "pillion.clientConfig" (dict "root" $ "path" "/validate") | nindent 4 }}
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        {{- with include "pillion.class" $ }}
        - {key: pillion.dev/class, operator: In, values: [{{ quote . }}]}
        {{- else }}
        - {key: pillion.dev/class, operator: DoesNotExist}
        {{- end }}
{{- end }}
