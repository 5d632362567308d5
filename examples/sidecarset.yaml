# Every pod labelled app: shop gets the sidecar, and a new image reaches the pods that are running.
apiVersion: pillion.dev/v1alpha1
kind: SidecarSet
metadata:
  name: clock
spec:
  selector:
    matchLabels: {app: shop}
  nativeSidecars: InJobs
  containers:
  - name: clock
    image: busybox:1.37
    command: [sh, -c, "trap exit TERM; while date; do sleep 10 & wait; done"]
  updateStrategy:
    maxUnavailable: 10%
    minReadySeconds: 10
    progressDeadlineSeconds: 300
    onDeadline: Rollback
