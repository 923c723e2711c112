# yaml-language-server: $schema=schema.json
# Who waits for a CPU, and behind whom. docs/slow-workloads.md walks through an incident.
events:
  - set: contention # needs no PMU
  - group: [cycles, instructions, llc-misses]
  # - set: resctrl # memory traffic and cache occupancy; it writes to /sys/fs/resctrl
