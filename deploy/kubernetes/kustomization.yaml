apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - pmu-exporter.yaml
# No image is published. Name yours here, or in an overlay:
# images:
#   - name: pmu-exporter
#     newName: REGISTRY/pmu-exporter
# For nodes that need SYS_ADMIN. Under CRI-O on a kernel before 5.8, replace the whole list with it.
# patches:
#   - target: {kind: DaemonSet}
#     patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/securityContext/capabilities/add/-", "value": "SYS_ADMIN"}]'
