# Where loads and fetches are served, under the same metric names on Intel, AMD and Arm.
# `pmu-exporter resolve PAPI_L2_TCM` shows what an event comes to on this CPU.
events:
  - group: [instructions, PAPI_L1_DCM, PAPI_L1_ICM]
  - group: [PAPI_L2_TCM, llc-misses]
  - group: [PAPI_TLB_DM, PAPI_TLB_IM]
host:
  by: package
cgroups:
  enabled: false # the host's groups already fill the counters
