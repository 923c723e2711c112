events:
  - set: cache
  - set: tlb
  - PAPI_L2_TCA
host:
  by: package
