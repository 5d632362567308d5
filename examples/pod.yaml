apiVersion: v1
kind: Pod
metadata:
  name: shop
  annotations:
    pillion.dev/request: logger
spec:
  containers:
  - name: shop
    image: busybox:1.37
    command: [sh, -c, 'while date >>"$LOG_FILE"; do sleep 5; done']
