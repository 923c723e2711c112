# Apply a change with `systemctl reload pmu-exporter`; try it first with
# `pmu-exporter check --config /etc/pmu-exporter/config.yaml`.
# /usr/share/doc/pmu-exporter/examples/reference.yaml shows every key.

# events:
#   - set: ipc
#   - page-faults

host:
  enabled: true

cgroups:
  enabled: true
