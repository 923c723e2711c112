apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - pmu-exporter.yaml
# No image is published. Name yours here, or in an overlay:
# images:
#   - name: pmu-exporter
#     newName: REGISTRY/pmu-exporter
