# promtool compares exactly, hence round().
rule_files: [../../../deploy/rules/recording.yaml]
tests:
  - name: a node's ratios are of its sums, and keep the target's labels
    interval: 1m
    input_series:
      - {series: 'pmu_host_cycles_total{instance="a", node="n", cluster="c", cpu="0"}', values: 0+6000x10}
      - {series: 'pmu_host_cycles_total{instance="a", node="n", cluster="c", cpu="1"}', values: 0+18000x10}
      - {series: 'pmu_host_instructions_total{instance="a", node="n", cluster="c", cpu="0"}', values: 0+18000x10}
      - {series: 'pmu_host_instructions_total{instance="a", node="n", cluster="c", cpu="1"}', values: 0+18000x10}
      - {series: 'pmu_host_cycles_total{instance="by-core", package="0", core="0", core_type="core"}', values: 0+60x10}
      - {series: 'pmu_host_cycles_total{instance="by-core", package="1", core="8", core_type="atom"}', values: 0+60x10}
      - {series: 'pmu_host_instructions_total{instance="by-core", package="0", core="0", core_type="core"}', values: 0+180x10}
      - {series: 'pmu_host_instructions_total{instance="by-core", package="1", core="8", core_type="atom"}', values: 0+60x10}
      - {series: 'pmu_host_cycles_total{instance="by-host"}', values: 0+120x10}
      - {series: 'pmu_host_instructions_total{instance="by-host"}', values: 0+60x10}
    promql_expr_test:
      - expr: round(instance:pmu_ipc:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", node="n", cluster="c"}', value: 1.5}
          - {labels: '{instance="by-core"}', value: 2}
          - {labels: '{instance="by-host"}', value: 0.5}
      - expr: round(instance:pmu_cycles:rate5m{instance="a"}, 0.001)
        eval_time: 10m
        exp_samples: [{labels: '{instance="a", node="n", cluster="c"}', value: 400}]

  - name: a denominator that is 0 or missing gives no series, and a numerator of 0 gives 0
    interval: 1m
    input_series:
      - {series: 'pmu_host_cycles_total{instance="nan"}', values: 5+0x10}
      - {series: 'pmu_host_instructions_total{instance="nan"}', values: 5+0x10}
      - {series: 'pmu_host_cycles_total{instance="inf"}', values: 5+0x10}
      - {series: 'pmu_host_instructions_total{instance="inf"}', values: 0+60x10}
      - {series: 'pmu_host_instructions_total{instance="no-cycles"}', values: 0+60x10}
      - {series: 'pmu_host_cycles_total{instance="no-instructions"}', values: 0+60x10}
      - {series: 'pmu_host_cycles_total{instance="zero"}', values: 0+60x10}
      - {series: 'pmu_host_instructions_total{instance="zero"}', values: 5+0x10}
      - {series: 'pmu_coverage_host_running_seconds_total{instance="nan", group="cycles"}', values: 5+0x10}
      - {series: 'pmu_coverage_host_enabled_seconds_total{instance="nan", group="cycles"}', values: 5+0x10}
    promql_expr_test:
      - expr: '{__name__=~".*:ratio_rate5m"}'
        eval_time: 10m
        exp_samples: [{labels: 'instance:pmu_ipc:ratio_rate5m{instance="zero"}', value: 0}]

  - name: a CPU that lacks one side, even for part of the window, is in neither sum
    interval: 1m
    input_series:
      - {series: 'pmu_host_cycles_total{cpu="0"}', values: 0+60x20}
      - {series: 'pmu_host_instructions_total{cpu="0"}', values: 0+120x20}
      - {series: 'pmu_host_cycles_total{cpu="1"}', values: 0+600x20}
      - {series: 'pmu_host_instructions_total{cpu="2"}', values: 0+600x20}
      - {series: 'pmu_host_cycles_total{cpu="3"}', values: 0+60x20}
      - {series: 'pmu_host_instructions_total{cpu="3"}', values: 0+240x6 stale _ 1440+240x11}
    promql_expr_test:
      - expr: round(instance:pmu_ipc:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 2}]
      - expr: round(instance:pmu_ipc:ratio_rate5m, 0.001)
        eval_time: 20m
        exp_samples: [{labels: '{}', value: 3}]

  - name: a ratio is exact only if both of its events are, on every PMU of that scope
    interval: 1m
    input_series:
      - {series: 'pmu_host_instructions_total{instance="intel"}', values: 0+60000x10}
      - {series: 'pmu_host_llc_misses_total{instance="intel"}', values: 0+120x10}
      - {series: 'pmu_host_branch_misses_total{instance="intel"}', values: 0+300x10}
      - {series: 'pmu_host_branches_total{instance="intel"}', values: 0+12000x10}
      - {series: 'pmu_host_instructions_total{instance="hybrid"}', values: 0+60000x10}
      - {series: 'pmu_host_l1d_cache_misses_total{instance="hybrid"}', values: 0+1800x10}
      - {series: 'pmu_event_info{instance="intel", scope="host", event="instructions", fidelity="exact"}', values: 1+0x10}
      - {series: 'pmu_event_info{instance="intel", scope="host", event="llc_misses", fidelity="exact"}', values: 1+0x10}
      - {series: 'pmu_event_info{instance="intel", scope="cgroup", event="llc_misses", fidelity="approximate"}', values: 1+0x10}
      - {series: 'pmu_event_info{instance="intel", scope="host", event="branch_misses", fidelity="exact"}', values: 1+0x10}
      - {series: 'pmu_event_info{instance="intel", scope="host", event="branches", fidelity="approximate"}', values: 1+0x10}
      - {series: 'pmu_event_info{instance="hybrid", scope="host", event="l1d_cache_misses", pmu="cpu_core", fidelity="exact"}', values: 1+0x10}
      - {series: 'pmu_event_info{instance="hybrid", scope="host", event="l1d_cache_misses", pmu="cpu_atom", fidelity="approximate"}', values: 1+0x10}
    promql_expr_test:
      - expr: round(instance:pmu_mpki:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="intel", event="llc_misses", fidelity="exact"}', value: 2}
          - {labels: '{instance="intel", event="branch_misses", fidelity="exact"}', value: 5}
          - {labels: '{instance="hybrid", event="l1d_cache_misses", fidelity="approximate"}', value: 30}
      - expr: round(instance:pmu_branch_misses:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples: [{labels: '{instance="intel", fidelity="approximate"}', value: 0.025}]

  - name: top-down shares
    interval: 1m
    input_series:
      - {series: pmu_host_topdown_slots_total, values: 0+1000x10}
      - {series: pmu_host_topdown_retiring_slots_total, values: 0+400x10}
      - {series: pmu_host_topdown_bad_speculation_slots_total, values: 0+100x10}
      - {series: pmu_host_topdown_frontend_bound_slots_total, values: 0+200x10}
      - {series: pmu_host_topdown_backend_bound_slots_total, values: 0+300x10}
      - {series: 'pmu_event_info{scope="host", event="topdown_slots", fidelity="exact"}', values: 1+0x10}
      - {series: 'pmu_event_info{scope="host", event="topdown_retiring_slots", fidelity="approximate"}', values: 1+0x10}
    promql_expr_test:
      - expr: round(instance:pmu_topdown:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{part="retiring", fidelity="approximate"}', value: 0.4}
          - {labels: '{part="bad_speculation", fidelity="exact"}', value: 0.1}
          - {labels: '{part="frontend_bound", fidelity="exact"}', value: 0.2}
          - {labels: '{part="backend_bound", fidelity="exact"}', value: 0.3}

  - name: frequency leaves out idle time
    interval: 1m
    input_series:
      - {series: pmu_host_cycles_total, values: 0+60e9x10}
      - {series: pmu_host_ref_cycles_total, values: 0+40e9x10}
      - {series: pmu_host_task_clock_seconds_total, values: 0+60x10}
      - {series: 'pmu_event_info{scope="host", event="ref_cycles", fidelity="exact"}', values: 1+0x10}
      - {series: 'pmu_cgroup_cycles_total{cgroup="/"}', values: 0+60e9x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cgroup="/"}', values: 0+60x10}
      - {series: 'pmu_cgroup_cycles_total{cgroup="/db.service", unit="db.service"}', values: 0+20e9x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cgroup="/db.service", unit="db.service"}', values: 0+10x10}
      - {series: 'pmu_cgroup_cycles_total{cgroup="/p/1", container_id="1", namespace="ns", pod="p", container="c"}', values: 0+40e9x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cgroup="/p/1", container_id="1", namespace="ns", pod="p", container="c"}', values: 0+10x10}
    promql_expr_test:
      - expr: round(instance:pmu_frequency_hertz:ratio_rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 3e9}]
      - expr: round(pod:pmu_frequency_hertz:ratio_rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ns", pod="p"}', value: 4e9}]
      - expr: round(instance:pmu_relative_frequency:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples: [{labels: '{fidelity="exact"}', value: 1.5}]

  - name: coverage by scope and group
    interval: 1m
    input_series:
      - {series: 'pmu_coverage_host_enabled_seconds_total{group="cycles", cpu="0"}', values: 0+60x10}
      - {series: 'pmu_coverage_host_running_seconds_total{group="cycles", cpu="0"}', values: 0+60x10}
      - {series: 'pmu_coverage_host_enabled_seconds_total{group="cycles", cpu="1"}', values: 0+60x10}
      - {series: 'pmu_coverage_host_running_seconds_total{group="cycles", cpu="1"}', values: 0+30x10}
      - {series: 'pmu_coverage_host_enabled_seconds_total{group="branches", cpu="1"}', values: 0+60x10}
      - {series: 'pmu_coverage_host_running_seconds_total{group="branches", cpu="1"}', values: 5+0x10}
      - {series: 'pmu_coverage_uncore_enabled_seconds_total{group="memory_read_bytes", pmu="imc", package="0"}', values: 0+60x10}
      - {series: 'pmu_coverage_uncore_running_seconds_total{group="memory_read_bytes", pmu="imc", package="0"}', values: 0+60x10}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{group="cycles", cgroup="/p/1", namespace="ns", pod="p", container="c"}', values: 0+10x10}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{group="cycles", cgroup="/p/1", namespace="ns", pod="p", container="c"}', values: 0+2x10}
    promql_expr_test:
      - expr: round(instance:pmu_coverage:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{scope="host", group="cycles"}', value: 0.75}
          - {labels: '{scope="host", group="branches"}', value: 0}
          - {labels: '{scope="cgroup", group="cycles"}', value: 0.2}
          - {labels: '{scope="uncore", group="memory_read_bytes"}', value: 1}
      - expr: round(pod:pmu_coverage:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ns", pod="p", group="cycles"}', value: 0.2}]

  - name: a pod is the sum of its containers, counted once
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_cycles_total{cgroup="/p", namespace="ns", pod="p"}', values: 0+9000x10}
      - {series: 'pmu_cgroup_instructions_total{cgroup="/p", namespace="ns", pod="p"}', values: 0+9000x10}
      - {series: 'pmu_cgroup_cycles_total{cgroup="/p/1", container_id="1", namespace="ns", pod="p", container="app", cpu="0"}', values: 0+600x10}
      - {series: 'pmu_cgroup_instructions_total{cgroup="/p/1", container_id="1", namespace="ns", pod="p", container="app", cpu="0"}', values: 0+3000x10}
      - {series: 'pmu_cgroup_llc_misses_total{cgroup="/p/1", container_id="1", namespace="ns", pod="p", container="app", cpu="0"}', values: 0+12x10}
      - {series: 'pmu_cgroup_cycles_total{cgroup="/p/2", container_id="2", namespace="ns", pod="p", container="proxy", cpu="1"}', values: 0+1200x10}
      - {series: 'pmu_cgroup_instructions_total{cgroup="/p/2", container_id="2", namespace="ns", pod="p", container="proxy", cpu="1"}', values: 0+600x10}
      - {series: 'pmu_cgroup_cycles_total{cgroup="/db.service", unit="db.service"}', values: 0+60x10}
      - {series: 'pmu_cgroup_instructions_total{cgroup="/db.service", unit="db.service"}', values: 0+60x10}
      - {series: 'pmu_event_info{scope="cgroup", event="llc_misses", fidelity="approximate"}', values: 1+0x10}
    promql_expr_test:
      - expr: round(pod:pmu_cycles:rate5m, 0.001)
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ns", pod="p"}', value: 30}]
      - expr: round(pod:pmu_ipc:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ns", pod="p"}', value: 2}]
      - expr: round(pod:pmu_mpki:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ns", pod="p", event="llc_misses", fidelity="approximate"}', value: 4}]

  - name: a restarted container leaves no gap, twin or spike in its pod's IPC
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_cycles_total{cgroup="/p/1", container_id="1", namespace="ns", pod="p", container="app"}', values: 0+600x8 4800+0x4 stale}
      - {series: 'pmu_cgroup_instructions_total{cgroup="/p/1", container_id="1", namespace="ns", pod="p", container="app"}', values: 0+1200x8 9600+0x4 stale}
      - {series: 'pmu_cgroup_cycles_total{cgroup="/p/2", container_id="2", namespace="ns", pod="p", container="app"}', values: _x9 300+600x11}
      - {series: 'pmu_cgroup_instructions_total{cgroup="/p/2", container_id="2", namespace="ns", pod="p", container="app"}', values: _x9 600+1200x11}
    promql_expr_test:
      - expr: count_over_time((round(pod:pmu_ipc:ratio_rate5m, 0.001) == 2)[14m30s:1m])
        eval_time: 20m
        exp_samples: [{labels: '{namespace="ns", pod="p"}', value: 15}]
