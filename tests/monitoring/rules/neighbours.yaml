rule_files: [../../../deploy/rules/recording.yaml]
group_eval_order: [pmu-exporter.node, pmu-exporter.pod, pmu-exporter.neighbours]
tests:
  - name: a pod's wait is divided among its neighbours
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app"}', values: 0+18x30}
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", cgroup="/web/2", namespace="shop", pod="web", container="proxy"}', values: 0+6x30}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app"}', values: 0+18x30}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{instance="a", cgroup="/web/2", namespace="shop", pod="web", container="proxy"}', values: 0+18x30}
      - {series: 'pmu_cgroup_run_queue_wait_others_seconds_total{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app"}', values: 0+15x30}
      - {series: 'pmu_cgroup_run_queue_wait_others_seconds_total{instance="a", cgroup="/web/2", namespace="shop", pod="web", container="proxy"}', values: 0+18x30}
      - {series: 'pmu_cgroup_run_queue_wait_throttled_seconds_total{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app"}', values: 0+3x30}
      - {series: 'pmu_cgroup_smt_shared_time_seconds_total{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app"}', values: 0+9x30}
      - {series: 'pmu_cgroup_memory_traffic_bytes_total{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app"}', values: 0+600x30}
      - {series: 'pmu_cgroup_memory_traffic_bytes_total{instance="a", cgroup="/web/2", namespace="shop", pod="web", container="proxy"}', values: 0+60x30}
      - {series: 'pmu_cgroup_llc_occupancy_bytes{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app"}', values: 0+1x30}
      - {series: 'pmu_cgroup_llc_occupancy_bytes{instance="a", cgroup="/web/2", namespace="shop", pod="web", container="proxy"}', values: 0+2x30}
      - {series: 'pmu_contention_wait_seconds_total{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app", behind_cgroup="/scan/1", behind_namespace="batch", behind_pod="scan", behind_container="job"}', values: 0+12x30}
      - {series: 'pmu_contention_wait_seconds_total{instance="a", cgroup="/web/2", namespace="shop", pod="web", container="proxy", behind_cgroup="/scan/1", behind_namespace="batch", behind_pod="scan", behind_container="job"}', values: 0+3x30}
      - {series: 'pmu_contention_wait_seconds_total{instance="a", cgroup="/web/1", namespace="shop", pod="web", container="app", behind_cgroup="/db.service", behind_unit="db.service"}', values: 0+3x30}
      # Its own other container is no neighbour.
      - {series: 'pmu_contention_wait_seconds_total{instance="a", cgroup="/web/2", namespace="shop", pod="web", container="proxy", behind_cgroup="/web/1", behind_namespace="shop", behind_pod="web", behind_container="app"}', values: 0+15x30}
      # This one hardly runs.
      - {series: 'pmu_cgroup_task_clock_seconds_total{instance="a", cgroup="/idle/1", namespace="shop", pod="idle", container="app"}', values: 0+0.6x30}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{instance="a", cgroup="/idle/1", namespace="shop", pod="idle", container="app"}', values: 0+0.6x30}
      - {series: 'pmu_contention_wait_seconds_total{instance="a", cgroup="/idle/1", namespace="shop", pod="idle", container="app", behind_cgroup="/scan/1", behind_namespace="batch", behind_pod="scan", behind_container="job"}', values: 0+0.6x30}
    promql_expr_test:
      - expr: round(pod:pmu_wait:ratio_rate5m{pod="web"}, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web"}', value: 0.6}
      - expr: round(pod:pmu_wait_part:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web", part="others"}', value: 0.55}
          # Only `app` has this event, so it is set against the time of `app` alone.
          - {labels: '{instance="a", namespace="shop", pod="web", part="throttled"}', value: 0.083}
      - expr: round(pod_neighbour:pmu_wait:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web", behind="batch/scan", behind_namespace="batch", behind_pod="scan"}', value: 0.25}
          - {labels: '{instance="a", namespace="shop", pod="web", behind="/db.service"}', value: 0.05}
          - {labels: '{instance="a", namespace="shop", pod="idle", behind="batch/scan", behind_namespace="batch", behind_pod="scan"}', value: 0.5}
      - expr: round(pod:pmu_smt_shared:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web"}', value: 0.5}
      - expr: round(pod:pmu_memory_traffic_bytes:rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web"}', value: 11}
      - expr: round(pod:pmu_llc_occupancy_bytes:sum, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="shop", pod="web"}', value: 30}
