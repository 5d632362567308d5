name: audit-tail
containers:
- name: audit-tail
  image: busybox:1.37
  command: [tail, -F, /logs/audit.log]
  volumeMounts:
  - name: audit-tail
    mountPath: /logs
    readOnly: true
volumes:
- name: audit-tail
  hostPath:
    path: /var/log/kubernetes
    type: DirectoryOrCreate
