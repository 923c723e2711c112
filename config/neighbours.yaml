# yaml-language-server: $schema=schema.json
# Where each workload's time goes, and behind whom it waits. docs/slow-workloads.md walks through an incident.
events:
  - set: time # needs no PMU
  - group: [cycles, instructions, llc-misses]
  # - set: resctrl # memory traffic and cache occupancy; it writes to /sys/fs/resctrl
