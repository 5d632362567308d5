# A native sidecar: it starts before the application, and does not keep a Job from finishing.
name: status-page
initContainers:
- name: status-page
  image: busybox:1.37
  restartPolicy: Always
  command: [sh, -c, "echo ok >/tmp/index.html && exec httpd -f -p 8081 -h /tmp"]
  startupProbe:
    httpGet:
      port: 8081
