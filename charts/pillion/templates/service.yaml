apiVersion: v1
kind: Service
metadata:
  {{- include "pillion.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "pillion.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
    - {name: metrics, port: 9000, targetPort: metrics, protocol: TCP}
