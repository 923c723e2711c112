rule_files: [../../../deploy/rules/recording.yaml, ../../../deploy/rules/alerts.yaml]
group_eval_order: [pmu-exporter.node, pmu-exporter.pod, pmu-exporter.neighbours, pmu-exporter.alerts]
tests:
  - name: one alert for each node and status, and none for a VM without a PMU
    interval: 1m
    input_series:
      - {series: 'pmu_event_status{instance="a", node="n", event="cycles", scope="host", status="denied"}', values: 1+0x20}
      - {series: 'pmu_event_status{instance="a", node="n", event="page_faults", scope="cgroup", status="denied"}', values: 1+0x20}
      - {series: 'pmu_event_status{instance="b", event="cycles", scope="host", status="starved"}', values: 1+0x20}
      - {series: 'pmu_event_status{instance="c", event="cycles", scope="host", status="failed"}', values: 1+0x20}
      - {series: 'pmu_event_status{instance="vm", event="cycles", scope="host", status="unsupported"}', values: 1+0x20}
      - {series: 'pmu_event_status{instance="brief", event="cycles", scope="host", status="starved"}', values: _x15 1+0x5}
    alert_rule_test:
      - alertname: PmuEventsDenied
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, node: "n", status: denied, severity: warning}
            exp_annotations:
              summary: The exporter lacks the privilege to count.
              description: >-
                Events are denied on n. Grant CAP_PERFMON, or CAP_SYS_ADMIN where
                kernel.perf_event_paranoid is above 2 or Linux is older than 5.8.
                The bpf engine also needs CAP_BPF. A seccomp profile or SELinux can refuse too.
                The exporter's log names the cause.
      - alertname: PmuEventsStarved
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: b, status: starved, severity: warning}
            exp_annotations:
              summary: Events get no hardware counter.
              description: Events are starved on b. Another program holds the counters, or a group needs more than there are.
      - alertname: PmuEventsFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: c, status: failed, severity: warning}
            exp_annotations:
              summary: Events could not be counted.
              description: Events failed on c. The exporter's log says why.

  - name: no alert for the default events that a host cannot count, unless they were asked for
    interval: 1m
    input_series:
      - {series: 'pmu_event_status{instance="no-bpf", event="cycles", scope="cgroup", status="unsupported"}', values: 1+0x40}
      - {series: 'pmu_event_status{instance="no-bpf", event="run_queue_wait_seconds", scope="cgroup", status="unsupported"}', values: 1+0x40}
      - {series: 'pmu_event_status{instance="no-bpf", event="io_wait_seconds", scope="cgroup", status="unsupported"}', values: 1+0x40}
      - {series: 'pmu_event_status{instance="no-bpf", event="run_queue_latency_seconds", scope="cgroup", status="unsupported"}', values: 1+0x40}
      - {series: 'pmu_event_status{instance="no-bpf", event="cpu_limit_cores", scope="cgroup", status="counting"}', values: 1+0x40}
      - {series: 'pmu_event_status{instance="vm", event="interrupt_time_seconds", scope="cgroup", status="unsupported"}', values: 1+0x40}
      - {series: 'pmu_event_status{instance="vm", event="steal_time_seconds", scope="cgroup", status="unsupported"}', values: 1+0x40}
      - {series: 'pmu_event_status{instance="vm", event="io_wait_seconds", scope="cgroup", status="counting"}', values: 1+0x40}
      - {series: 'pmu_event_status{instance="asked", event="io_wait_seconds", scope="cgroup", status="denied"}', values: 1+0x40}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS)
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="PmuEventsDenied", instance="asked"}', value: 1}

  - name: low coverage, but not plain multiplexing, an idle cgroup or the overhead budget
    interval: 1m
    input_series:
      - {series: 'pmu_coverage_host_enabled_seconds_total{instance="low", group="cycles"}', values: 0+60x40}
      - {series: 'pmu_coverage_host_running_seconds_total{instance="low", group="cycles"}', values: 0+54x40}
      - {series: 'pmu_coverage_host_enabled_seconds_total{instance="low", group="branches"}', values: 0+60x40}
      - {series: 'pmu_coverage_host_running_seconds_total{instance="low", group="branches"}', values: 0+6x40}
      - {series: 'pmu_coverage_host_enabled_seconds_total{instance="third", group="cycles"}', values: 0+60x40}
      - {series: 'pmu_coverage_host_running_seconds_total{instance="third", group="cycles"}', values: 0+20x40}
      - {series: 'pmu_exporter_engine_info{instance="third", engine="bpf"}', values: 1+0x40}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{instance="third", group="cycles", cgroup="/a"}', values: 0+60x40}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{instance="third", group="cycles", cgroup="/a"}', values: 0+1x40}
      - {series: 'pmu_coverage_cgroup_enabled_seconds_total{instance="idle", group="cycles", cgroup="/a"}', values: 1+0x40}
      - {series: 'pmu_coverage_cgroup_running_seconds_total{instance="idle", group="cycles", cgroup="/a"}', values: 0+0x40}
    alert_rule_test:
      - alertname: PmuCoverageLow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: low, severity: info}
            exp_annotations:
              summary: Counts are mostly estimated.
              description: A group of events on low has counters 10% of the time. Count fewer events.

  - name: the exporter's health
    interval: 1m
    input_series:
      - {series: 'pmu_exporter_cgroups{instance="bad", state="dropped"}', values: 7+0x20}
      - {series: 'pmu_exporter_cgroups{instance="good", state="dropped"}', values: 0+0x20}
      - {series: 'pmu_exporter_cgroups{instance="good", state="tracked"}', values: 50+0x20}
      - {series: 'pmu_exporter_cgroups_evicted_total{instance="bad", node="n"}', values: 0+0x15 500+0x4}
      - {series: 'pmu_exporter_cgroups_evicted_total{instance="good"}', values: 0 500+0x19}
      - {series: 'pmu_exporter_cgroups_evicted_total{instance="restarted"}', values: 500+0x15 0+0x4}
      - {series: 'pmu_exporter_log_lines_dropped_total{instance="bad"}', values: 0+0x15 9+0x4}
      - {series: 'pmu_exporter_log_lines_dropped_total{instance="good"}', values: 0 9+0x19}
      - {series: 'pmu_exporter_bpf_map_full_total{instance="bad"}', values: 0+0x15 3+0x4}
      - {series: 'pmu_exporter_bpf_map_full_total{instance="good"}', values: 0 3+0x19}
      - {series: 'pmu_exporter_config_last_reload_successful{instance="bad"}', values: 1 0+0x19}
      - {series: 'pmu_exporter_config_last_reload_successful{instance="good"}', values: 0+0x15 1+0x4}
      - {series: 'pmu_exporter_otlp_failures_total{instance="bad"}', values: 0+4x20}
      - {series: 'pmu_exporter_otlp_failures_total{instance="good"}', values: 0+0x17 1+0x2}
    alert_rule_test:
      - alertname: PmuCgroupsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, state: dropped, severity: warning}
            exp_annotations:
              summary: Selected cgroups are not counted.
              description: 7 cgroups on bad are past cgroups.limit or the descriptor limit. Raise it, or select fewer.
      - alertname: PmuCgroupsEvicted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, node: "n", severity: warning}
            exp_annotations:
              summary: Ended cgroups lost their series early.
              description: >-
                More cgroups ended on n than the exporter keeps, so their last counts may not have been
                scraped. Raise cgroups.limit, lower cgroups.retention, or select fewer cgroups.
      - alertname: PmuLogLinesDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations:
              summary: The exporter's log is incomplete.
              description: >-
                The exporter on bad dropped log lines, because its stderr was full or closed. Check the
                program that reads its log.
      - alertname: PmuBpfMapFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: Some work was not attributed to its cgroup.
              description: The BPF map on bad was full, so cgroup counts are too low.
      - alertname: PmuConfigReloadFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The exporter refused its new config.
              description: The exporter on bad runs its old config, and may not start with the new one. Its log has the error.
      - alertname: PmuOtlpPushesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: OTLP pushes keep failing.
              description: The exporter on bad cannot deliver to its OTLP endpoint.

  - name: a pod's IPC against its own past
    interval: 1m
    input_series:
      # From 2 to 1 at minute 100, when its container restarts and the exporter moves to a new address.
      - {series: 'pmu_cgroup_cycles_total{instance="old", node="n", namespace="ns", pod="fell", container="c", container_id="1"}', values: 0+60e9x100}
      - {series: 'pmu_cgroup_instructions_total{instance="old", node="n", namespace="ns", pod="fell", container="c", container_id="1"}', values: 0+120e9x100}
      - {series: 'pmu_cgroup_cycles_total{instance="new", node="n", namespace="ns", pod="fell", container="c", container_id="2"}', values: _x100 0+60e9x30}
      - {series: 'pmu_cgroup_instructions_total{instance="new", node="n", namespace="ns", pod="fell", container="c", container_id="2"}', values: _x100 0+60e9x30}
      - {series: 'pmu_aggregate_cycles_total{node="sums", namespace="ns", workload="api"}', values: 0+60e9x130}
      - {series: 'pmu_aggregate_instructions_total{node="sums", namespace="ns", workload="api"}', values: 0+120e9x99 12000e9+60e9x30}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="always-low", container="c"}', values: 0+60e9x130}
      - {series: 'pmu_cgroup_instructions_total{namespace="ns", pod="always-low", container="c"}', values: 0+6e9x130}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="dipped", container="c"}', values: 0+60e9x130}
      - {series: 'pmu_cgroup_instructions_total{namespace="ns", pod="dipped", container="c"}', values: 0+120e9x99 12000e9+90e9x30}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="went-idle", container="c"}', values: 0+60e9x99 6000e9+60e6x30}
      - {series: 'pmu_cgroup_instructions_total{namespace="ns", pod="went-idle", container="c"}', values: 0+120e9x99 12000e9+6e6x30}
      - {series: 'pmu_cgroup_cycles_total{namespace="ns", pod="young", container="c"}', values: _x70 0+60e9x60}
      - {series: 'pmu_cgroup_instructions_total{namespace="ns", pod="young", container="c"}', values: _x70 0+120e9x29 3600e9+60e9x30}
    alert_rule_test:
      - {alertname: PmuPodIpcFell, eval_time: 110m, exp_alerts: []}
      - alertname: PmuPodIpcFell
        eval_time: 130m
        exp_alerts:
          - exp_labels: {node: sums, namespace: ns, workload: api, severity: info}
            exp_annotations:
              summary: A pod does less work per cycle than it used to.
              description: >-
                The IPC of ns/api is 50% of its median. Its work has changed, or a neighbour
                competes for its core, cache or memory.
          - exp_labels: {node: "n", namespace: ns, pod: fell, severity: info}
            exp_annotations:
              summary: A pod does less work per cycle than it used to.
              description: >-
                The IPC of ns/fell is 50% of its median. Its work has changed, or a neighbour
                competes for its core, cache or memory.
