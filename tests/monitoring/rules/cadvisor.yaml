rule_files: [../../../deploy/rules/cadvisor.yaml]
tests:
  - name: each event takes the ratio of its own group, cgroup and CPU
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_instructions_total{cgroup="/a", pod="p", cpu="0"}', values: 10 10}
      - {series: 'pmu_cgroup_instructions_total{cgroup="/a", pod="p", cpu="1"}', values: 11 11}
      - {series: 'pmu_cgroup_instructions_total{cgroup="/never-ran", cpu="0"}', values: 0 0}
      - {series: 'pmu_cgroup_cycles_total{cgroup="/a", pod="p", cpu="0"}', values: 20 20}
      - {series: 'pmu_cgroup_cache_misses_total{cgroup="/a", pod="p", cpu="0"}', values: 30 30}
      - {series: 'pmu_cgroup_page_faults_total{cgroup="/a", pod="p", cpu="0"}', values: 0 0}
      # A histogram and a gauge are no counts.
      - {series: 'pmu_cgroup_run_queue_latency_seconds_bucket{cgroup="/a", pod="p", le="0.1"}', values: 1 1}
      - {series: 'pmu_cgroup_run_queue_latency_seconds_count{cgroup="/a", pod="p"}', values: 1 1}
      - {series: 'pmu_cgroup_cpu_weight{cgroup="/a", pod="p"}', values: 100 100}
      - {series: 'pmu_event_info{scope="cgroup", event="instructions", pmu="cpu", group="instructions"}', values: 1 1}
      - {series: 'pmu_event_info{scope="cgroup", event="cycles", pmu="cpu", group="instructions"}', values: 1 1}
      - {series: 'pmu_event_info{scope="host", event="cycles", pmu="cpu", group="cycles"}', values: 1 1}
      - {series: 'pmu_event_info{scope="cgroup", event="cache_misses", pmu="cpu", group="cache_misses"}', values: 1 1}
      - {series: 'pmu_event_info{scope="cgroup", event="page_faults", pmu="software", group="page_faults"}', values: 1 1}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{group="instructions", cgroup="/a", pod="p", cpu="0"}', values: 8 8}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{group="instructions", cgroup="/a", pod="p", cpu="0"}', values: 6 6}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{group="instructions", cgroup="/a", pod="p", cpu="1"}', values: 8 8}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{group="instructions", cgroup="/a", pod="p", cpu="1"}', values: 4 4}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{group="cache_misses", cgroup="/a", pod="p", cpu="0"}', values: 8 8}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{group="cache_misses", cgroup="/a", pod="p", cpu="0"}', values: 2 2}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{group="instructions", cgroup="/never-ran", cpu="0"}', values: 0 0}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{group="instructions", cgroup="/never-ran", cpu="0"}', values: 0 0}
    promql_expr_test:
      - expr: container_perf_events_total + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{id="/a", pod="p", cpu="0", event="instructions"}', value: 10}
          - {labels: '{id="/a", pod="p", cpu="1", event="instructions"}', value: 11}
          - {labels: '{id="/never-ran", cpu="0", event="instructions"}', value: 0}
          - {labels: '{id="/a", pod="p", cpu="0", event="cycles"}', value: 20}
          - {labels: '{id="/a", pod="p", cpu="0", event="cache_misses"}', value: 30}
          - {labels: '{id="/a", pod="p", cpu="0", event="page_faults"}', value: 0}
      - expr: container_perf_events_scaling_ratio + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{id="/a", pod="p", cpu="0", event="instructions"}', value: 0.75}
          - {labels: '{id="/a", pod="p", cpu="1", event="instructions"}', value: 0.5}
          - {labels: '{id="/a", pod="p", cpu="0", event="cycles"}', value: 0.75}
          - {labels: '{id="/a", pod="p", cpu="0", event="cache_misses"}', value: 0.25}
          - {labels: '{id="/a", pod="p", cpu="0", event="page_faults"}', value: 1}

  - name: a hybrid CPU, without per_cpu
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_cycles_total{cgroup="/a"}', values: 10 10}
      - {series: 'pmu_cgroup_branches_total{cgroup="/a"}', values: 20 20}
      - {series: 'pmu_event_info{scope="cgroup", event="cycles", pmu="cpu_core", config="0x1", group="cycles"}', values: 1 1}
      - {series: 'pmu_event_info{scope="cgroup", event="cycles", pmu="cpu_atom", config="0x2", group="cycles"}', values: 1 1}
      - {series: 'pmu_event_info{scope="cgroup", event="branches", pmu="cpu_core", group="cycles"}', values: 1 1}
      - {series: 'pmu_event_info{scope="cgroup", event="branches", pmu="cpu_atom", group="branches"}', values: 1 1}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{group="cycles", cgroup="/a"}', values: 8 8}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{group="cycles", cgroup="/a"}', values: 6 6}
    promql_expr_test:
      - expr: container_perf_events_scaling_ratio + 0
        eval_time: 1m
        exp_samples: [{labels: '{id="/a", event="cycles"}', value: 0.75}]

  - name: a cgroup keeps all its labels, and an aggregate is no container
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_cycles_total{cgroup="/a", vm="web", tenant="x"}', values: 10+0x10}
      - {series: 'pmu_aggregate_cycles_total{vm="web"}', values: 10+0x10}
      - {series: 'pmu_event_info{scope="cgroup", event="cycles", pmu="cpu", group="cycles"}', values: 1+0x10}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{cgroup="/a", vm="web", tenant="x", group="cycles"}', values: 8+0x10}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{cgroup="/a", vm="web", tenant="x", group="cycles"}', values: 6+0x10}
    promql_expr_test:
      - expr: round(container_perf_events_total, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{id="/a", vm="web", tenant="x", event="cycles"}', value: 10}
      - expr: round(container_perf_events_scaling_ratio, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{id="/a", vm="web", tenant="x", event="cycles"}', value: 0.75}

  - name: uncore
    interval: 1m
    input_series:
      - {series: 'pmu_uncore_cas_count_read_total{pmu="uncore_imc_0", package="1"}', values: 10 10}
      - {series: 'pmu_uncore_cas_count_read_total{pmu="uncore_imc_1", package="1"}', values: 20 20}
      - {series: 'pmu_event_info{scope="uncore", event="cas_count_read", pmu="uncore_imc_0", group="cas_count_read"}', values: 1 1}
      - {series: 'pmu_event_info{scope="uncore", event="cas_count_read", pmu="uncore_imc_1", group="cas_count_read"}', values: 1 1}
      - {series: 'pmu_coverage_uncore_enabled_seconds_total{group="cas_count_read", pmu="uncore_imc_0", package="1"}', values: 8 8}
      - {series: 'pmu_coverage_uncore_running_seconds_total{group="cas_count_read", pmu="uncore_imc_0", package="1"}', values: 8 8}
      - {series: 'pmu_coverage_uncore_enabled_seconds_total{group="cas_count_read", pmu="uncore_imc_1", package="1"}', values: 8 8}
      - {series: 'pmu_coverage_uncore_running_seconds_total{group="cas_count_read", pmu="uncore_imc_1", package="1"}', values: 4 4}
    promql_expr_test:
      - expr: container_perf_uncore_events_total + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{id="/", socket="1", pmu="uncore_imc_0", event="cas_count_read"}', value: 10}
          - {labels: '{id="/", socket="1", pmu="uncore_imc_1", event="cas_count_read"}', value: 20}
      - expr: container_perf_uncore_events_scaling_ratio + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{id="/", socket="1", pmu="uncore_imc_0", event="cas_count_read"}', value: 1}
          - {labels: '{id="/", socket="1", pmu="uncore_imc_1", event="cas_count_read"}', value: 0.5}
