# What node_exporter's perf collector counts by default. deploy/rules/node-exporter.yaml gives the
# counts their old names. No CPU counts all of these at once: delete the ones that you do not use.
events:
  - group: [cycles, instructions]
  - ref-cycles
  - group: [branches, branch-misses]
  - group: [cache-references, cache-misses]
  - stalled-cycles-frontend
  - stalled-cycles-backend
  - page-faults
  - minor-faults
  - major-faults
  - context-switches
  - cpu-migrations
  - L1-dcache-loads
  - L1-dcache-load-misses
  - L1-dcache-stores
  - L1-icache-load-misses
  - LLC-loads
  - LLC-load-misses
  - LLC-stores
  - LLC-store-misses
  - iTLB-loads
  - iTLB-load-misses
  - dTLB-loads
  - dTLB-load-misses
  - dTLB-stores
  - dTLB-store-misses
  - branch-loads
  - branch-load-misses
cgroups:
  enabled: false
