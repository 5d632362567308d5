# An installation of the shape that k8s-sidecar-injector's users have: its command, variables, Secret,
# probe and permissions. The test fills in IMAGE and CA_BUNDLE, and makes the Secret.
apiVersion: v1
kind: ServiceAccount
metadata: {name: k8s-sidecar-injector, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: k8s-sidecar-injector}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: k8s-sidecar-injector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: k8s-sidecar-injector}
subjects:
- {kind: ServiceAccount, name: k8s-sidecar-injector, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sidecars
  namespace: kube-system
  labels: {app: k8s-sidecar-injector}
data:
  logger: |
    name: logger
    containers:
    - {name: logger, image: "example.test/busybox:2"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: k8s-sidecar-injector-prod, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: k8s-sidecar-injector}
  template:
    metadata:
      labels: {k8s-app: k8s-sidecar-injector}
    spec:
      serviceAccountName: k8s-sidecar-injector
      volumes:
      - {name: secrets, secret: {secretName: k8s-sidecar-injector}}
      containers:
      - name: k8s-sidecar-injector
        image: IMAGE
        command: ["entrypoint.sh"]
        args: []
        env:
        - {name: TLS_CERT_FILE, value: /var/lib/secrets/sidecar-injector.crt}
        - {name: TLS_KEY_FILE, value: /var/lib/secrets/sidecar-injector.key}
        - {name: LOG_LEVEL, value: "2"}
        - {name: CONFIG_DIR, value: conf/}
        - {name: CONFIGMAP_LABELS, value: app=k8s-sidecar-injector}
        ports:
        - {name: https, containerPort: 9443}
        - {name: http-metrics, containerPort: 9000}
        livenessProbe:
          httpGet: {scheme: HTTPS, path: /health, port: https}
          timeoutSeconds: 3
        volumeMounts:
        - {name: secrets, mountPath: /var/lib/secrets}
---
apiVersion: v1
kind: Service
metadata: {name: k8s-sidecar-injector-prod, namespace: kube-system}
spec:
  selector: {k8s-app: k8s-sidecar-injector}
  ports:
  - {name: https, port: 443, targetPort: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: tumblr-sidecar-injector-webhook}
webhooks:
- name: injector.tumblr.com
  failurePolicy: Ignore
  sideEffects: None
  admissionReviewVersions: [v1beta1]
  rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  clientConfig:
    service: {name: k8s-sidecar-injector-prod, namespace: kube-system, path: /mutate}
    caBundle: CA_BUNDLE
