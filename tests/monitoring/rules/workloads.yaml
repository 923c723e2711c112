# Pods however they are selected, aggregates, and labels that the rules cannot know.
rule_files: [../../../deploy/rules/recording.yaml]
group_eval_order: [pmu-exporter.node, pmu-exporter.pod, pmu-exporter.neighbours]
tests:
  - name: a pod is its containers and its sandbox, or else its own cgroup
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="whole-0", workload="whole", cgroup="/w"}', values: 0+60x10}
      - {series: 'pmu_cgroup_instructions_total{namespace="ns", pod="whole-0", workload="whole", cgroup="/w"}', values: 0+180x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{namespace="ns", pod="whole-0", workload="whole", cgroup="/w"}', values: 0+30x10}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{namespace="ns", pod="whole-0", workload="whole", cgroup="/w"}', values: 0+30x10}
      - {series: 'pmu_contention_wait_seconds_total{namespace="ns", pod="whole-0", workload="whole", cgroup="/w", behind_cgroup="/g/0", behind_container_id="0", behind_namespace="ns", behind_pod="gvisor-0", behind_workload="gvisor"}', values: 0+15x10}
      - {series: 'pmu_contention_wait_seconds_total{namespace="ns", pod="whole-0", workload="whole", cgroup="/w", behind_cgroup="/qemu", behind_vm="web"}', values: 0+6x10}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="both-0", workload="both", cgroup="/b"}', values: 0+180x10}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="both-0", workload="both", cgroup="/b/0", container_id="0"}', values: 0+60x10}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="both-0", workload="both", cgroup="/b/1", container_id="1", container="app"}', values: 0+120x10}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="gvisor-0", workload="gvisor", cgroup="/g"}', values: 0+300x10}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="gvisor-0", workload="gvisor", cgroup="/g/0", container_id="0"}', values: 0+240x10}
      - {series: 'pmu_cgroup_instructions_total{namespace="ns", pod="gvisor-0", workload="gvisor", cgroup="/g/0", container_id="0"}', values: 0+120x10}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="gvisor-0", workload="gvisor", cgroup="/g/1", container_id="1", container="app"}', values: 0x10}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="kata-0", workload="kata", cgroup="/k"}', values: 0+360x10}
      # These repeat the same work.
      - {series: 'pmu_aggregate_cycles_total{namespace="ns", workload="whole"}', values: 0+60x10}
      - {series: 'pmu_aggregate_instructions_total{namespace="ns", workload="whole"}', values: 0+180x10}
    promql_expr_test:
      - expr: round(pod:pmu_cycles:rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{namespace="ns", pod="whole-0", workload="whole"}', value: 1}
          - {labels: '{namespace="ns", pod="both-0", workload="both"}', value: 3}
          - {labels: '{namespace="ns", pod="gvisor-0", workload="gvisor"}', value: 4}
          - {labels: '{namespace="ns", pod="kata-0", workload="kata"}', value: 6}
      - expr: round(pod:pmu_ipc:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{namespace="ns", pod="whole-0", workload="whole"}', value: 3}
          - {labels: '{namespace="ns", pod="gvisor-0", workload="gvisor"}', value: 0.5}
      - expr: round(pod_neighbour:pmu_wait:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{namespace="ns", pod="whole-0", workload="whole", behind="ns/gvisor-0", behind_namespace="ns", behind_pod="gvisor-0", behind_workload="gvisor"}', value: 0.25}
          - {labels: '{namespace="ns", pod="whole-0", workload="whole", behind="/qemu"}', value: 0.1}

  - name: a node with aggregates alone, beside one with cgroups
    interval: 1m
    input_series:
      - {series: 'pmu_event_info{instance="a", region="r", scope="cgroup", event="instructions", group="cycles", fidelity="exact"}', values: 1+0x10}
      - {series: 'pmu_aggregate_cycles_total{instance="a", region="r", namespace="ns", workload="api"}', values: 0+600x10}
      - {series: 'pmu_aggregate_instructions_total{instance="a", region="r", namespace="ns", workload="api"}', values: 0+1200x10}
      - {series: 'pmu_aggregate_llc_misses_total{instance="a", region="r", namespace="ns", workload="api"}', values: 0+60x10}
      - {series: 'pmu_aggregate_task_clock_seconds_total{instance="a", region="r", namespace="ns", workload="api"}', values: 0+30x10}
      - {series: 'pmu_aggregate_llc_occupancy_bytes{instance="a", region="r", namespace="ns", workload="api"}', values: 7+0x10}
      - {series: 'pmu_aggregate_cycles_total{instance="a", region="r", unit="db.service"}', values: 0+1200x10}
      - {series: 'pmu_aggregate_task_clock_seconds_total{instance="a", region="r", unit="db.service"}', values: 0+15x10}
      - {series: 'pmu_aggregate_cycles_total{instance="a", region="r"}', values: 0+600x10}
      - {series: 'pmu_aggregate_task_clock_seconds_total{instance="a", region="r"}', values: 0+15x10}
      - {series: 'pmu_coverage_aggregate_enabled_seconds_total{instance="a", region="r", namespace="ns", workload="api", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_coverage_aggregate_running_seconds_total{instance="a", region="r", namespace="ns", workload="api", group="cycles"}', values: 0+15x10}
      - {series: 'pmu_coverage_aggregate_enabled_seconds_total{instance="a", region="r", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_coverage_aggregate_running_seconds_total{instance="a", region="r", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_cgroup_cycles_total{instance="b", namespace="ns", pod="api-0", workload="api", cgroup="/p/1", container="app"}', values: 0+180x10}
    promql_expr_test:
      - expr: round(pod:pmu_cycles:rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", region="r", namespace="ns", workload="api"}', value: 10}
          - {labels: '{instance="b", namespace="ns", pod="api-0", workload="api"}', value: 3}
      - expr: round(pod:pmu_mpki:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", region="r", namespace="ns", workload="api", event="llc_misses", fidelity="exact"}', value: 50}
      - expr: round(pod:pmu_llc_occupancy_bytes:sum, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", region="r", namespace="ns", workload="api"}', value: 7}
      - expr: round(pod:pmu_coverage:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", region="r", namespace="ns", workload="api", group="cycles"}', value: 0.5}
      - expr: round(instance:pmu_frequency_hertz:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", region="r"}', value: 40}
      - expr: round(instance:pmu_coverage:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", region="r", scope="cgroup", group="cycles"}', value: 0.75}

  - name: a node has one series, whatever labels its places and cgroups have
    interval: 1m
    input_series:
      - {series: 'pmu_host_cycles_total{instance="numa", numa_node="0"}', values: 0+60x10}
      - {series: 'pmu_host_cycles_total{instance="numa", numa_node="1"}', values: 0+120x10}
      - {series: 'pmu_host_cycles_total{instance="l3", package="0", l3="0"}', values: 0+180x10}
      - {series: 'pmu_host_cycles_total{instance="l3", package="0", l3="1"}', values: 0+240x10}
      - {series: 'pmu_event_info{cluster="c", region="r", scope="cgroup", event="cycles", pmu="cpu", group="cycles"}', values: 1+0x10}
      - {series: 'pmu_event_info{cluster="c", region="r", scope="cgroup", event="task_clock", pmu="software", group="task_clock"}', values: 1+0x10}
      - {series: 'pmu_cgroup_cycles_total{cluster="c", region="r", cgroup="/1", vm="105", machine="105", uid="0"}', values: 0+60x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cluster="c", region="r", cgroup="/1", vm="105", machine="105", uid="0"}', values: 0+30x10}
      - {series: 'pmu_cgroup_cycles_total{cluster="c", region="r", cgroup="/2", slurm_job="1", tenant="x"}', values: 0+300x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cluster="c", region="r", cgroup="/2", slurm_job="1", tenant="x"}', values: 0+30x10}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{cluster="c", region="r", cgroup="/1", vm="105", machine="105", uid="0", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{cluster="c", region="r", cgroup="/1", vm="105", machine="105", uid="0", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{cluster="c", region="r", cgroup="/2", slurm_job="1", tenant="x", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{cluster="c", region="r", cgroup="/2", slurm_job="1", tenant="x", group="cycles"}', values: 0+6x10}
      # Another cluster's node of the same name.
      - {series: 'pmu_cgroup_cycles_total{cluster="d", cgroup="/2", tenant="x"}', values: 0+540x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cluster="d", cgroup="/2", tenant="x"}', values: 0+60x10}
    promql_expr_test:
      - expr: round(instance:pmu_cycles:rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="numa"}', value: 3}
          - {labels: '{instance="l3"}', value: 7}
      - expr: round(instance:pmu_frequency_hertz:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="c", region="r"}', value: 6}
          - {labels: '{cluster="d"}', value: 9}
      - expr: round(instance:pmu_coverage:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="c", region="r", scope="cgroup", group="cycles"}', value: 0.6}

  - name: a pod has one series, with a user's label only if its containers share it
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_cycles_total{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", container="1", tenant="x"}', values: 0+60x10}
      - {series: 'pmu_cgroup_cycles_total{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", container="2", tenant="x", unit="a.service", uid="0"}', values: 0+120x10}
      - {series: 'pmu_cgroup_cycles_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="1", tenant="x"}', values: 0+180x10}
      - {series: 'pmu_cgroup_cycles_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="2", tenant="y"}', values: 0+240x10}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", container="1", tenant="x", group="cycles"}', values: 0+60x10}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", container="1", tenant="x", group="cycles"}', values: 0+60x10}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="1", tenant="x", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="1", tenant="x", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="2", tenant="y", group="cycles"}', values: 0+30x10}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="2", tenant="y", group="cycles"}', values: 0+12x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", container="1", tenant="x"}', values: 0+30x10}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", container="1", tenant="x"}', values: 0+30x10}
      - {series: 'pmu_contention_wait_seconds_total{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", container="1", tenant="x", behind_cgroup="/t", behind_tenant="z"}', values: 0+24x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="1", tenant="x"}', values: 0+15x10}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="1", tenant="x"}', values: 0+15x10}
      - {series: 'pmu_contention_wait_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="1", tenant="x", behind_cgroup="/t", behind_tenant="z"}', values: 0+6x10}
      - {series: 'pmu_cgroup_task_clock_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="2", tenant="y"}', values: 0+15x10}
      - {series: 'pmu_cgroup_run_queue_wait_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="2", tenant="y"}', values: 0+15x10}
      - {series: 'pmu_contention_wait_seconds_total{cluster="c", region="r", namespace="ns", pod="mixed-0", workload="mixed", container="2", tenant="y", behind_cgroup="/t", behind_tenant="z"}', values: 0+12x10}
    promql_expr_test:
      - expr: round(pod:pmu_cycles:rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", tenant="x"}', value: 3}
          - {labels: '{cluster="c", namespace="ns", pod="mixed-0", workload="mixed"}', value: 7}
      - expr: round(pod:pmu_coverage:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", tenant="x", group="cycles"}', value: 1}
          - {labels: '{cluster="c", namespace="ns", pod="mixed-0", workload="mixed", group="cycles"}', value: 0.7}
      - expr: round(pod_neighbour:pmu_wait:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="c", region="r", namespace="ns", pod="same-0", workload="same", tenant="x", behind="/t", behind_tenant="z"}', value: 0.4}
          - {labels: '{cluster="c", namespace="ns", pod="mixed-0", workload="mixed", behind="/t"}', value: 0.3}

  - name: an aggregate's neighbours
    interval: 1m
    input_series:
      - {series: 'pmu_aggregate_task_clock_seconds_total{instance="a", namespace="ns", workload="api"}', values: 0+6x20}
      - {series: 'pmu_aggregate_run_queue_wait_seconds_total{instance="a", namespace="ns", workload="api"}', values: 0+54x20}
      - {series: 'pmu_contention_wait_seconds_total{instance="a", namespace="ns", workload="api", behind_namespace="batch", behind_workload="etl"}', values: 0+18x20}
      - {series: 'pmu_contention_wait_seconds_total{instance="a", namespace="ns", workload="api"}', values: 0+15x20}
      - {series: 'pmu_contention_wait_seconds_total{instance="a", namespace="ns", workload="api", behind_unit="db.service"}', values: 0+6x20}
      - {series: 'pmu_contention_wait_seconds_total{instance="a", namespace="ns", workload="api", behind_cgroup="/init.scope"}', values: 0+3x20}
      # Its own pods are no neighbours.
      - {series: 'pmu_contention_wait_seconds_total{instance="a", namespace="ns", workload="api", behind_namespace="ns", behind_workload="api"}', values: 0+12x20}
    promql_expr_test:
      - expr: round(pod_neighbour:pmu_wait:ratio_rate5m, 0.001)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", namespace="ns", workload="api", behind="batch/etl", behind_namespace="batch", behind_workload="etl"}', value: 0.3}
          - {labels: '{instance="a", namespace="ns", workload="api"}', value: 0.25}
          - {labels: '{instance="a", namespace="ns", workload="api", behind="db.service"}', value: 0.1}
          - {labels: '{instance="a", namespace="ns", workload="api", behind="/init.scope"}', value: 0.05}
