apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
      annotations:
        pillion.dev/request: logger
    spec:
      containers:
      - name: shop
        image: busybox:1.37
        command: [sh, -c, 'while date >>"$LOG_FILE"; do sleep 5; done']
