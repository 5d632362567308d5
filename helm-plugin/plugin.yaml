# Helm 4 takes a post-renderer only as a plugin. This one runs the `pillion` in PATH.
apiVersion: v1
type: postrenderer/v1
name: pillion
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  - command: sh
    args: ['${HELM_PLUGIN_DIR}/post-render.sh']
