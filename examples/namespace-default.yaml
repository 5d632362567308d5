# Every pod of the namespace gets two sidecars, except those that decline.
apiVersion: v1
kind: Namespace
metadata:
  name: checkout
  annotations:
    pillion.dev/request: logger:v2, status-page
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: checkout
spec:
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
      - name: cart
        image: busybox:1.37
        command: [sh, -c, 'while date >>"$LOG_FILE"; do sleep 5; done']
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  namespace: checkout
spec:
  template:
    metadata:
      annotations:
        pillion.dev/request: none
    spec:
      restartPolicy: Never
      containers:
      - name: migrate
        image: busybox:1.37
        command: [echo, migrated]
