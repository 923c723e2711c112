# Where the issue slots go, under the same names on Intel, AMD and Arm:
#   rate(pmu_cgroup_topdown_backend_bound_slots_total[5m]) / rate(pmu_cgroup_topdown_slots_total[5m])
# `pmu-exporter check --config FILE` shows how much of the time each group gets.
events:
  - set: topdown
  - set: ipc
  - set: memory-bandwidth # per package, on bare metal
  - set: energy
host:
  by: package
