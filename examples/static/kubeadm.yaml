apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraVolumes:
  - name: logs
    hostPath: /var/log/kubernetes
    mountPath: /var/log/kubernetes
    pathType: DirectoryOrCreate
  # This name is one of kubeadm's own, so the entry makes that mount writable.
  - name: k8s-certs
    hostPath: /etc/kubernetes/pki
    mountPath: /etc/kubernetes/pki
    pathType: DirectoryOrCreate
