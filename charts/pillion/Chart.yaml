apiVersion: v2
name: pillion
description: Adds sidecars to Kubernetes pods, and says why when it can't
type: application
version: 0.1.0
appVersion: 0.1.0
# The -0 admits managed clusters' versions, such as 1.30.2-gke.1.
kubeVersion: ">=1.30.0-0"
keywords: [sidecar, injector, admission, webhook]
annotations:
  licenses: Apache-2.0
