# cAdvisor's container_perf_* from whatever events are counted. See docs/prometheus.md.
groups:
  - name: pmu-exporter.cadvisor
    rules:
      - record: container_perf_events_total
        expr: |
          sum without (cgroup) (
            label_replace(
              label_replace({__name__=~"pmu_cgroup_.+_total"}, "event", "$1", "__name__", "pmu_cgroup_(.+)_total"),
              "id", "$1", "cgroup", "(.+)"
            )
          )

      - record: container_perf_uncore_events_total
        labels:
          id: /
        expr: |
          sum without (package) (
            label_replace(
              label_replace({__name__=~"pmu_uncore_.+_total"}, "event", "$1", "__name__", "pmu_uncore_(.+)_total"),
              "socket", "$1", "package", "(.+)"
            )
          )

      # An event whose group differs between the core types of a hybrid CPU is left out: it has no one ratio.
      - record: event:pmu_group:info
        expr: |
          group without (pmu, native, config, fidelity) (pmu_event_info{scope=~"cgroup|uncore"})
          and ignoring (group)
          count without (group) (group without (pmu, native, config, fidelity) (pmu_event_info)) == 1

      # `^ 0` is a 1 with the labels of each count. Software events alone always run, and have no coverage.
      - record: container_perf_events_scaling_ratio
        expr: |
          sum without (group) (
            container_perf_events_total ^ 0
            * on (job, instance, event) group_left (group) event:pmu_group:info{scope="cgroup"}
            * on (job, instance, id, cpu, group) group_left ()
            label_replace(
              pmu_coverage_cgroup_running_seconds_total / (pmu_coverage_cgroup_enabled_seconds_total > 0),
              "id", "$1", "cgroup", "(.+)"
            )
          )
          or
          container_perf_events_total ^ 0
          and on (job, instance, event) pmu_event_info{scope="cgroup", pmu=~"software|tracepoint"}

      - record: container_perf_uncore_events_scaling_ratio
        expr: |
          sum without (group) (
            container_perf_uncore_events_total ^ 0
            * on (job, instance, event) group_left (group) event:pmu_group:info{scope="uncore"}
            * on (job, instance, pmu, socket, group) group_left ()
            label_replace(
              pmu_coverage_uncore_running_seconds_total / (pmu_coverage_uncore_enabled_seconds_total > 0),
              "socket", "$1", "package", "(.+)"
            )
          )
