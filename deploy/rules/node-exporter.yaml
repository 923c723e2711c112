# node_exporter's node_perf_* from config/node-exporter.yaml. See docs/prometheus.md.
groups:
  - name: pmu-exporter.node-exporter
    rules:
      - record: node_perf_cpucycles_total
        expr: pmu_host_cycles_total
      - record: node_perf_ref_cpucycles_total
        expr: pmu_host_ref_cycles_total
      - record: node_perf_instructions_total
        expr: pmu_host_instructions_total
      - record: node_perf_branch_instructions_total
        expr: pmu_host_branches_total
      - record: node_perf_branch_misses_total
        expr: pmu_host_branch_misses_total
      - record: node_perf_cache_refs_total
        expr: pmu_host_cache_references_total
      - record: node_perf_cache_misses_total
        expr: pmu_host_cache_misses_total
      - record: node_perf_stalled_cycles_frontend_total
        expr: pmu_host_stalled_cycles_frontend_total
      - record: node_perf_stalled_cycles_backend_total
        expr: pmu_host_stalled_cycles_backend_total
      - record: node_perf_page_faults_total
        expr: pmu_host_page_faults_total
      - record: node_perf_minor_faults_total
        expr: pmu_host_minor_faults_total
      - record: node_perf_major_faults_total
        expr: pmu_host_major_faults_total
      - record: node_perf_context_switches_total
        expr: pmu_host_context_switches_total
      - record: node_perf_cpu_migrations_total
        expr: pmu_host_cpu_migrations_total
      # node_exporter's `hits` are accesses.
      - record: node_perf_cache_l1d_read_hits_total
        expr: pmu_host_l1_dcache_loads_total
      - record: node_perf_cache_l1d_read_misses_total
        expr: pmu_host_l1_dcache_load_misses_total
      - record: node_perf_cache_l1d_write_hits_total
        expr: pmu_host_l1_dcache_stores_total
      - record: node_perf_cache_l1_instr_read_misses_total
        expr: pmu_host_l1_icache_load_misses_total
      - record: node_perf_cache_ll_read_hits_total
        expr: pmu_host_llc_loads_total
      - record: node_perf_cache_ll_read_misses_total
        expr: pmu_host_llc_load_misses_total
      - record: node_perf_cache_ll_write_hits_total
        expr: pmu_host_llc_stores_total
      - record: node_perf_cache_ll_write_misses_total
        expr: pmu_host_llc_store_misses_total
      - record: node_perf_cache_tlb_instr_read_hits_total
        expr: pmu_host_itlb_loads_total
      - record: node_perf_cache_tlb_instr_read_misses_total
        expr: pmu_host_itlb_load_misses_total
      - record: node_perf_cache_tlb_data_read_hits_total
        expr: pmu_host_dtlb_loads_total
      - record: node_perf_cache_tlb_data_read_misses_total
        expr: pmu_host_dtlb_load_misses_total
      - record: node_perf_cache_tlb_data_write_hits_total
        expr: pmu_host_dtlb_stores_total
      - record: node_perf_cache_tlb_data_write_misses_total
        expr: pmu_host_dtlb_store_misses_total
      - record: node_perf_cache_bpu_read_hits_total
        expr: pmu_host_branch_loads_total
      - record: node_perf_cache_bpu_read_misses_total
        expr: pmu_host_branch_load_misses_total
