apiVersion: batch/v1
kind: Job
metadata:
  name: greeted
spec:
  template:
    metadata:
      annotations:
        pillion.dev/request: greeter
    spec:
      restartPolicy: Never
      containers:
      - {name: work, image: "busybox:1.37", command: ["true"]}
