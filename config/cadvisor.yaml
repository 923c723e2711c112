# Counts as cAdvisor does: per container and CPU. deploy/rules/cadvisor.yaml gives the counts their
# old names. `pmu-exporter check --from-cadvisor FILE` writes such a config from your own events.
events:
  - group: [instructions, cycles]
  - cache-misses
  - page-faults
  - context-switches
host:
  enabled: false
cgroups:
  per_cpu: true # false is cAdvisor's --disable_metrics=percpu
