rule_files: [../../../deploy/rules/recording.yaml]
group_eval_order: [pmu-exporter.node, pmu-exporter.pod, pmu-exporter.neighbours, pmu-exporter.time]
tests:
  - name: every part, of a pod and of its node, with their labels
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+120x10}
      - {series: 'pmu_cgroup_reclaim_time_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+18x10}
      - {series: 'pmu_cgroup_interrupt_time_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+12x10}
      - {series: 'pmu_cgroup_steal_time_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+6x10}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+60x10}
      - {series: 'pmu_cgroup_run_queue_wait_others_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+30x10}
      - {series: 'pmu_cgroup_run_queue_wait_self_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+15x10}
      - {series: 'pmu_cgroup_run_queue_wait_throttled_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+12x10}
      - {series: 'pmu_cgroup_io_wait_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+180x10}
      - {series: 'pmu_cgroup_memory_wait_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+42x10}
      - {series: 'pmu_cgroup_kernel_wait_seconds_total{instance="a", namespace="shop", pod="web", container="app", zone="z"}', values: 0+54x10}
      # The node has a service too, but neither the root's idle time nor any work twice.
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", cgroup="/db", zone="z"}', values: 0+240x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", cgroup="/", zone="z"}', values: 0+3840x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", namespace="shop", pod="web", zone="z"}', values: 0+120x10}
      - {series: 'pmu_aggregate_task_clock_seconds_total{instance="a", namespace="shop", workload="web", zone="z"}', values: 0+120x10}
      - {series: 'pmu_event_info{instance="a", zone="z", scope="cgroup", event="task_clock_seconds"}', values: 1+0x10}
    promql_expr_test:
      - expr: round(1000 * pod:pmu_time_seconds:rate5m)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web", zone="z", part="running"}', value: 1400}
          - {labels: '{instance="a", namespace="shop", pod="web", zone="z", part="others"}', value: 500}
          - {labels: '{instance="a", namespace="shop", pod="web", zone="z", part="self"}', value: 250}
          - {labels: '{instance="a", namespace="shop", pod="web", zone="z", part="throttled"}', value: 200}
          - {labels: '{instance="a", namespace="shop", pod="web", zone="z", part="disk"}', value: 3000}
          - {labels: '{instance="a", namespace="shop", pod="web", zone="z", part="memory"}', value: 700}
          - {labels: '{instance="a", namespace="shop", pod="web", zone="z", part="kernel"}', value: 900}
          - {labels: '{instance="a", namespace="shop", pod="web", zone="z", part="host"}', value: 350}
      - expr: round(1000 * instance:pmu_time_seconds:rate5m)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", zone="z", part="running"}', value: 5400}
          - {labels: '{instance="a", zone="z", part="others"}', value: 500}
          - {labels: '{instance="a", zone="z", part="self"}', value: 250}
          - {labels: '{instance="a", zone="z", part="throttled"}', value: 200}
          - {labels: '{instance="a", zone="z", part="disk"}', value: 3000}
          - {labels: '{instance="a", zone="z", part="memory"}', value: 700}
          - {labels: '{instance="a", zone="z", part="kernel"}', value: 900}
          - {labels: '{instance="a", zone="z", part="host"}', value: 350}

  - name: an optional term is left out for each series, and a part without a needed one is absent
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="irq", namespace="shop", pod="web", container="app"}', values: 0+60x10}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{instance="irq", namespace="shop", pod="web", container="app"}', values: 0+30x10}
      - {series: 'pmu_cgroup_run_queue_wait_others_seconds_total{instance="irq", namespace="shop", pod="web", container="app"}', values: 0+6x10}
      - {series: 'pmu_cgroup_run_queue_wait_self_seconds_total{instance="irq", namespace="shop", pod="web", container="app"}', values: 0+6x10}
      - {series: 'pmu_cgroup_run_queue_wait_throttled_seconds_total{instance="irq", namespace="shop", pod="web", container="app"}', values: 0+6x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="plain", namespace="shop", pod="web", container="app"}', values: 0+60x10}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{instance="plain", namespace="shop", pod="web", container="app"}', values: 0+30x10}
      - {series: 'pmu_cgroup_run_queue_wait_others_seconds_total{instance="plain", namespace="shop", pod="web", container="app"}', values: 0+6x10}
      - {series: 'pmu_cgroup_run_queue_wait_self_seconds_total{instance="plain", namespace="shop", pod="web", container="app"}', values: 0+6x10}
      - {series: 'pmu_cgroup_run_queue_wait_throttled_seconds_total{instance="plain", namespace="shop", pod="web", container="app"}', values: 0+6x10}
      - {series: 'pmu_cgroup_interrupt_time_seconds_total{instance="irq", namespace="shop", pod="web", container="app"}', values: 0+15x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="irq", namespace="shop", pod="web", container="proxy"}', values: 0+120x10}
      # It lacks the wait's parts, and so cannot tell what is left of it.
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{instance="whole", namespace="shop", pod="web", container="app"}', values: 0+30x10}
      - {series: 'pmu_cgroup_steal_time_seconds_total{instance="whole", namespace="shop", pod="web", container="app"}', values: 0+30x10}
      # An event that is listed alone.
      - {series: 'pmu_cgroup_io_wait_seconds_total{instance="disk", namespace="shop", pod="web", container="app"}', values: 0+30x10}
    promql_expr_test:
      - expr: round(1000 * pod:pmu_time_seconds:rate5m{part!~"others|self|throttled"})
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="irq", namespace="shop", pod="web", part="running"}', value: 2750}
          - {labels: '{instance="irq", namespace="shop", pod="web", part="host"}', value: 450}
          - {labels: '{instance="plain", namespace="shop", pod="web", part="running"}', value: 1000}
          - {labels: '{instance="plain", namespace="shop", pod="web", part="host"}', value: 200}
          - {labels: '{instance="disk", namespace="shop", pod="web", part="disk"}', value: 500}
      - expr: round(1000 * instance:pmu_time_seconds:rate5m{instance=~"whole|disk"})
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="disk", part="disk"}', value: 500}

  - name: a cgroup below 0 is 0 and takes nothing from another, but its CPUs are summed first
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", namespace="shop", pod="web", container="app"}', values: 0+6x10}
      - {series: 'pmu_cgroup_steal_time_seconds_total{instance="a", namespace="shop", pod="web", container="app"}', values: 0+18x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", namespace="shop", pod="web", container="proxy"}', values: 0+60x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="cpus", namespace="shop", pod="web", container="app", cpu="0"}', values: 0+6x10}
      - {series: 'pmu_cgroup_steal_time_seconds_total{instance="cpus", namespace="shop", pod="web", container="app", cpu="0"}', values: 0+18x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="cpus", namespace="shop", pod="web", container="app", cpu="1"}', values: 0+60x10}
    promql_expr_test:
      - expr: round(1000 * pod:pmu_time_seconds:rate5m)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web", part="running"}', value: 1000}
          - {labels: '{instance="cpus", namespace="shop", pod="web", part="running"}', value: 800}

  - name: the host is not blamed for a part of the wait that has only just begun to be counted
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{instance="a", namespace="shop", pod="web", container="app"}', values: 0+60x10}
      - {series: 'pmu_cgroup_run_queue_wait_self_seconds_total{instance="a", namespace="shop", pod="web", container="app"}', values: 0+0x10}
      - {series: 'pmu_cgroup_run_queue_wait_throttled_seconds_total{instance="a", namespace="shop", pod="web", container="app"}', values: 0+0x10}
      - {series: 'pmu_cgroup_run_queue_wait_others_seconds_total{instance="a", namespace="shop", pod="web", container="app"}', values: _x4 0+60x6}
    promql_expr_test:
      - {expr: 'pod:pmu_time_seconds:rate5m{part="host"}', eval_time: 6m, exp_samples: []}
      - expr: round(1000 * pod:pmu_time_seconds:rate5m{part="host"})
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web", part="host"}', value: 0}

  - name: a workload stands in for its pods on a node with only aggregates
    interval: 1m
    input_series:
      - {series: 'pmu_aggregate_task_clock_seconds_total{instance="a", namespace="shop", workload="web"}', values: 0+60x10}
      - {series: 'pmu_aggregate_reclaim_time_seconds_total{instance="a", namespace="shop", workload="web"}', values: 0+15x10}
      - {series: 'pmu_aggregate_memory_wait_seconds_total{instance="a", namespace="shop", workload="web"}', values: 0+30x10}
      - {series: 'pmu_aggregate_task_clock_seconds_total{instance="a"}', values: 0+120x10}
      - {series: 'pmu_aggregate_run_queue_latency_seconds_count{instance="a", namespace="shop", workload="web"}', values: 0+540x10}
      - {series: 'pmu_aggregate_run_queue_latency_seconds_bucket{instance="a", namespace="shop", workload="web", le="0.025"}', values: 0+420x10}
    promql_expr_test:
      - expr: round(1000 * pod:pmu_time_seconds:rate5m)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", workload="web", part="running"}', value: 750}
          - {labels: '{instance="a", namespace="shop", workload="web", part="memory"}', value: 500}
      - expr: round(1000 * instance:pmu_time_seconds:rate5m)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", part="running"}', value: 2750}
          - {labels: '{instance="a", part="memory"}', value: 500}
      - expr: round(1000 * pod:pmu_long_waits:rate5m)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", workload="web"}', value: 2000}

  - name: long waits, where the histogram is listed alone
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_run_queue_latency_seconds_bucket{instance="a", namespace="shop", pod="web", container="app", le="0.005"}', values: 0+3000x10}
      - {series: 'pmu_cgroup_run_queue_latency_seconds_bucket{instance="a", namespace="shop", pod="web", container="app", le="0.025"}', values: 0+5640x10}
      - {series: 'pmu_cgroup_run_queue_latency_seconds_bucket{instance="a", namespace="shop", pod="web", container="app", le="0.1"}', values: 0+5940x10}
      - {series: 'pmu_cgroup_run_queue_latency_seconds_bucket{instance="a", namespace="shop", pod="web", container="app", le="+Inf"}', values: 0+6000x10}
      - {series: 'pmu_cgroup_run_queue_latency_seconds_count{instance="a", namespace="shop", pod="web", container="app"}', values: 0+6000x10}
      - {series: 'pmu_cgroup_run_queue_latency_seconds_bucket{instance="a", namespace="shop", pod="web", container="proxy", le="0.025"}', values: 0+60x10}
      - {series: 'pmu_cgroup_run_queue_latency_seconds_count{instance="a", namespace="shop", pod="web", container="proxy"}', values: 0+120x10}
    promql_expr_test:
      - expr: round(1000 * pod:pmu_long_waits:rate5m)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web"}', value: 7000}
      - expr: round(1000 * pod:pmu_labels:info)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web"}', value: 1000}
