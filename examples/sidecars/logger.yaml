# Prints what the application writes to /var/log/app/app.log.
name: logger
containers:
- name: logger
  image: busybox:1.37
  command: [tail, -F, /var/log/app/app.log]
volumes:
- name: logs
  emptyDir: {}
# These two reach every container of the pod.
volumeMounts:
- name: logs
  mountPath: /var/log/app
env:
- name: LOG_FILE
  value: /var/log/app/app.log
