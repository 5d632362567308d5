# Definitions in a cluster, one to a key, for `pillion serve --configmap-labels app=pillion`.
# Apply it in Pillion's own namespace. `pillion inject -s` reads this file too.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sidecars
  labels:
    app: pillion
data:
  region.yaml: |
    name: region
    env:
    - {name: REGION, value: eu-west}
