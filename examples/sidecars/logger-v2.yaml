# A second version, requested as logger:v2. It takes the rest from its parent.
name: logger:v2
inherits: logger.yaml
env:
- name: LOG_FORMAT
  value: json
labels:
  logs.example.com/format: json
