{{- /* A role and its binding. With no namespace they are cluster-wide. */}}
{{- define "pillion.grant" }}
{{- $scope := ternary "" "Cluster" (hasKey . "namespace") }}
{{- $labels := include "pillion.labels" (list .root) | fromYaml }}
{{- $metadata := set (pick . "name" "namespace") "labels" $labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $scope }}Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include .rules .root | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $scope }}RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $scope }}Role, name: {{ quote .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "pillion.serviceAccountName" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "pillion.ownNamespaceRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "pillion.fullname" . | quote }}]
  verbs: [get, create, update]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ include "pillion.fullname" . }}-sidecars]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, watch, create{{ if include "pillion.setGroups" . | fromJsonArray }}, patch{{ end }}, delete]
{{- if eq .Values.certificates.source "self" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "pillion.fullname" . }}-ca]
  verbs: [get, list, watch, create, patch, update]
{{- end }}
{{- end }}

{{- define "pillion.definitionRules" }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
{{- end }}

{{- define "pillion.clusterRules" }}
{{- $setGroups := include "pillion.setGroups" . | fromJsonArray }}
{{- $features := include "pillion.features" . | fromJson }}
{{- if $features.dependencies }}
- apiGroups: [""]
  resources: [configmaps, serviceaccounts, persistentvolumeclaims]
  verbs: [get, list, watch]
{{- end }}
{{- if $features.secrets }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
{{- end }}
{{- with $features.provided }}
- apiGroups: [""]
  resources: {{ toJson . }}
  verbs: [list, watch, create, patch, delete]
{{- end }}
{{- if $features.pods }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- /* The way from a pod to its Deployment or CronJob. */}}
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get]
{{- end }}
{{- with $setGroups }}
- apiGroups: {{ toJson . }}
  resources: [sidecarsets]
  verbs: [list, watch]
- apiGroups: {{ toJson . }}
  resources: [sidecarsets/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [pods/eviction, events]
  verbs: [create]
- apiGroups: [""]
  resources: [pods/resize]
  verbs: [patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get{{ if $.Values.sidecarSets.restartWorkloads }}, patch{{ end }}]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
{{- /* A rollout keeps the traffic of a Service that targets a sidecar. */}}
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
{{- /* A controller says whether an evicted pod's replacement is still to come. */}}
- apiGroups: [apps]
  resources: [replicasets, statefulsets, daemonsets]
  verbs: [get]
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [get]
{{- /* No pod is evicted whose replacement these would refuse. */}}
- apiGroups: [""]
  resources: [limitranges, resourcequotas]
  verbs: [list]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [get]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get]
{{- end }}
{{- $telemetry := include "pillion.telemetry" . | fromJson }}
{{- if $telemetry.enabled }}
- apiGroups: [opentelemetry.io]
  resources: [opentelemetrycollectors, instrumentations]
  verbs: [list, watch]
- apiGroups: [opentelemetry.io]
  resources: [opentelemetrycollectors/status, instrumentations/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- /* An agent names its service after the CronJob that owns a Job. */}}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get]
{{- end }}
{{- if $telemetry.workloads }}
- apiGroups: [opentelemetry.io]
  resources: [targetallocators]
  verbs: [list, watch]
- apiGroups: [opentelemetry.io]
  resources: [targetallocators/status]
  verbs: [patch]
{{- /* The status says which permissions a collector's account lacks. */}}
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- /* A target allocator's NetworkPolicy names the API server's addresses. */}}
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  resourceNames: [kubernetes]
  verbs: [get]
{{- $owned := dict "" "configmaps, serviceaccounts, services" "apps" "deployments, daemonsets, statefulsets" }}
{{- $owned = merge $owned (dict "policy" "poddisruptionbudgets" "autoscaling" "horizontalpodautoscalers") }}
{{- $owned = merge $owned (dict "networking.k8s.io" "networkpolicies, ingresses" "gateway.networking.k8s.io" "httproutes") }}
{{- $owned = merge $owned (dict "route.openshift.io" "routes" "monitoring.coreos.com" "servicemonitors, podmonitors") }}
{{- range $group, $resources := $owned }}
- apiGroups: [{{ quote $group }}]
  resources: [{{ $resources }}]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- /* OpenShift asks for this of whoever sets a Route's host. */}}
- apiGroups: [route.openshift.io]
  resources: [routes/custom-host]
  verbs: [create, update]
{{- end }}
{{- if .Values.watchNamespaces }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
{{- end }}
{{- if include "pillion.writesWebhooks" . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations{{ if and (include "pillion.validates" .) (eq .Values.certificates.source "self") }}, validatingwebhookconfigurations{{ end }}]
  resourceNames: [{{ include "pillion.uniqueName" . | quote }}]
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $uniqueName := include "pillion.uniqueName" . }}
{{- include "pillion.grant" (dict "root" . "rules" "pillion.ownNamespaceRules" "name" (include "pillion.fullname" .) "namespace" .Release.Namespace) }}
{{- include "pillion.grant" (dict "root" . "rules" "pillion.definitionRules" "name" (printf "%s-definitions" $uniqueName) "namespace" (include "pillion.definitionsNamespace" .)) }}
{{- if include "pillion.clusterRules" . }}
{{- include "pillion.grant" (dict "root" . "rules" "pillion.clusterRules" "name" $uniqueName) }}
{{- end }}
{{- end }}
