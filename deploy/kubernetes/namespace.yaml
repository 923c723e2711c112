apiVersion: v1
kind: Namespace
metadata:
  name: pmu-exporter
  labels:
    # The lower levels forbid host mounts, PERFMON and BPF.
    pod-security.kubernetes.io/enforce: privileged
