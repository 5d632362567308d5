# A collector beside each pod that asks, and a Python agent that sends to it.
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata:
  name: local
spec:
  mode: sidecar
  config:
    receivers:
      otlp:
        protocols:
          http: {}
    exporters:
      debug: {}
    service:
      pipelines:
        traces: {receivers: [otlp], exporters: [debug]}
---
apiVersion: opentelemetry.io/v1alpha1
kind: Instrumentation
metadata:
  name: agents
spec:
  exporter:
    endpoint: http://localhost:4318
---
apiVersion: v1
kind: Pod
metadata:
  name: shop
  annotations:
    sidecar.opentelemetry.io/inject: "true"
    instrumentation.opentelemetry.io/inject-python: "true"
spec:
  containers:
  - name: shop
    image: python:3.13
    command: [python, -m, http.server]
