# Needs recording.yaml. docs/prometheus.md describes the alerts.
groups:
  - name: pmu-exporter.alerts
    rules:
      # `unsupported` and `unproven` have no alert: one config is meant to serve machines that differ.
      - alert: PmuEventsDenied
        expr: count without (event, scope) (pmu_event_status{status="denied"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The exporter lacks the privilege to count.
          description: >-
            Events are denied on {{ or $labels.node $labels.instance }}. Grant CAP_PERFMON, or
            CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2 or Linux is older than 5.8.
            The bpf engine also needs CAP_BPF. A seccomp profile or SELinux can refuse too.
            The exporter's log names the cause.

      - alert: PmuEventsStarved
        expr: count without (event, scope) (pmu_event_status{status="starved"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Events get no hardware counter.
          description: >-
            Events are starved on {{ or $labels.node $labels.instance }}. Another program holds the
            counters, or a group needs more than there are.

      - alert: PmuEventsFailed
        expr: count without (event, scope) (pmu_event_status{status="failed"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Events could not be counted.
          description: >-
            Events failed on {{ or $labels.node $labels.instance }}. The exporter's log says why.

      - alert: PmuCoverageLow
        # Under bpf the scopes share their counters, so what only the cgroups lack is the overhead budget's doing.
        expr: >-
          min without (group, scope) (
            instance:pmu_coverage:ratio_rate5m{scope!="cgroup"}
            or instance:pmu_coverage:ratio_rate5m unless on (job, instance) (
              pmu_exporter_engine_info{engine="bpf"} and on (job, instance) instance:pmu_coverage:ratio_rate5m{scope="host"}
            )
          ) < 0.25
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Counts are mostly estimated.
          description: >-
            A group of events on {{ or $labels.node $labels.instance }} has counters
            {{ $value | humanizePercentage }} of the time. Count fewer events.

      - alert: PmuCgroupsDropped
        expr: pmu_exporter_cgroups{state="dropped"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Selected cgroups are not counted.
          description: >-
            {{ $value }} cgroups on {{ or $labels.node $labels.instance }} are past cgroups.limit or
            the descriptor limit. Raise it, or select fewer.

      - alert: PmuCgroupsEvicted
        expr: increase(pmu_exporter_cgroups_evicted_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Ended cgroups lost their series early.
          description: >-
            More cgroups ended on {{ or $labels.node $labels.instance }} than the exporter keeps, so
            their last counts may not have been scraped. Raise cgroups.limit, lower
            cgroups.retention, or select fewer cgroups.

      - alert: PmuBpfMapFull
        expr: increase(pmu_exporter_bpf_map_full_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Some work was not attributed to its cgroup.
          description: >-
            The BPF map on {{ or $labels.node $labels.instance }} was full, so cgroup counts are too low.

      - alert: PmuConfigReloadFailed
        expr: pmu_exporter_config_last_reload_successful == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The exporter refused its new config.
          description: >-
            The exporter on {{ or $labels.node $labels.instance }} runs its old config, and may not
            start with the new one. Its log has the error.

      # `for` outlasts the window, so that one failure does not fire it.
      - alert: PmuOtlpPushesFailing
        expr: rate(pmu_exporter_otlp_failures_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: OTLP pushes keep failing.
          description: >-
            The exporter on {{ or $labels.node $labels.instance }} cannot deliver to its OTLP endpoint.

      - alert: PmuLogLinesDropped
        expr: increase(pmu_exporter_log_lines_dropped_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: The exporter's log is incomplete.
          description: >-
            The exporter on {{ or $labels.node $labels.instance }} dropped log lines, because its
            stderr was full or closed. Check the program that reads its log.

      # The offset keeps the fall out of its own baseline. A sample is a busy minute.
      # A fall whose cause is known has that cause's alert instead.
      - alert: PmuPodIpcFell
        expr: |
          pod:pmu_busy_ipc:ratio_rate5m
            / (quantile_over_time(0.5, pod:pmu_busy_ipc:ratio_rate5m[6h] offset 30m) > 0) < 0.7
          and count_over_time(pod:pmu_busy_ipc:ratio_rate5m[6h] offset 30m) >= 60
          unless on (job, node, cluster, namespace, pod, workload)
          workload:pmu_cause:ratio_rate5m{cause=~"cache|shared-core"}
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A pod does less work per cycle than it used to.
          description: >-
            The IPC of {{ $labels.namespace }}/{{ or $labels.pod $labels.workload }} is
            {{ $value | humanizePercentage }} of its median. Its work has changed, or a neighbour
            competes for its core, cache or memory.

  # dashboards/generator/generate.py writes all below this line.
  - name: pmu-exporter.cause-alerts
    rules:
      - alert: PmuPodWaitsBehindNeighbour
        expr: |
          (workload:pmu_cause:ratio_rate5m{cause="neighbour"} and time() - workload:pmu_behind_neighbours_since:timestamp >= 15 * 60)
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) (
            (
              pod_neighbour:pmu_wait:ratio_rate5m ^ 0 * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit, behind) group_left (culprit) workload:pmu_culprit:info
              or on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) workload:pmu_labels:info * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_left (culprit, behind, behind_namespace, behind_pod, behind_workload) workload:pmu_culprit:info
            )
            unless on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) (ALERTS{alertname="PmuPodWaitsBehindNeighbour"} unless on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit, behind) workload:pmu_culprit:info)
            or on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) workload:pmu_labels:info * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_left (culprit) workload:pmu_culprit:info
            or on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) workload:pmu_labels:info
          )
        labels:
          severity: info
          culprit: ""
        annotations:
          summary: A workload waits for a CPU that a neighbour has.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to waiting behind {{ or $labels.culprit "several neighbours" }}. Raise
            its {{ if $labels.namespace }}CPU request{{ else if $labels.container_id
            }}--cpu-shares{{ else if $labels.unit }}CPUWeight{{ else }}cpu.weight{{ end }}, or limit
            or move {{ if $labels.culprit }}that neighbour{{ else }}them{{ end }}. For the evidence,
            run: pmu-exporter why '{{ reReplaceAll "'" "'\\''" $labels.workload_name }}'
            --prometheus {{ or $externalURL "URL" }} --at {{ query "time()" | first | value | printf
            "%.0f" }}{{ if not $labels.pod }} --match 'instance={{ $labels.instance }}'{{ end }}

      - alert: PmuWorkloadWaitsBehindItself
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="own-threads"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A workload has more busy threads than CPUs.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to waiting behind its own threads. Give it more CPUs, or start fewer
            threads. For the evidence, run: pmu-exporter why '{{ reReplaceAll "'" "'\\''"
            $labels.workload_name }}' --prometheus {{ or $externalURL "URL" }} --at {{ query
            "time()" | first | value | printf "%.0f" }}{{ if not $labels.pod }} --match 'instance={{
            $labels.instance }}'{{ end }}

      - alert: PmuWorkloadThrottled
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="throttled"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A CPU limit holds a workload back.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to throttling. Raise or remove its {{ if $labels.namespace }}CPU
            limit{{ else if $labels.container_id }}--cpus limit{{ else if $labels.unit }}CPUQuota{{
            else }}cpu.max limit{{ end }}{{ if not $labels.namespace }}, or an ancestor's{{ end }}.
            For the evidence, run: pmu-exporter why '{{ reReplaceAll "'" "'\\''"
            $labels.workload_name }}' --prometheus {{ or $externalURL "URL" }} --at {{ query
            "time()" | first | value | printf "%.0f" }}{{ if not $labels.pod }} --match 'instance={{
            $labels.instance }}'{{ end }}

      - alert: PmuWorkloadWaitsForDisk
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="io"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A workload waits for storage.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to a disk or a network file system. Give it faster or less busy
            storage, or raise its I/O limit. For the evidence, run: pmu-exporter why '{{
            reReplaceAll "'" "'\\''" $labels.workload_name }}' --prometheus {{ or $externalURL "URL"
            }} --at {{ query "time()" | first | value | printf "%.0f" }}{{ if not $labels.pod }}
            --match 'instance={{ $labels.instance }}'{{ end }}

      - alert: PmuWorkloadLacksMemory
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="memory"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A workload is held up for lack of memory.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to a lack of memory. Raise its {{ if $labels.namespace }}memory limit{{
            else if $labels.container_id }}--memory limit{{ else if $labels.unit }}MemoryMax{{ else
            }}memory.max{{ end }}{{ if not $labels.namespace }}, or an ancestor's{{ end }}, or free
            some of the host's memory. For the evidence, run: pmu-exporter why '{{ reReplaceAll "'"
            "'\\''" $labels.workload_name }}' --prometheus {{ or $externalURL "URL" }} --at {{ query
            "time()" | first | value | printf "%.0f" }}{{ if not $labels.pod }} --match 'instance={{
            $labels.instance }}'{{ end }}

      - alert: PmuWorkloadBlockedInKernel
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="kernel"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A workload is blocked in the kernel.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to being blocked in the kernel, as on a lock. See where its threads in
            state D block, in /proc/PID/task/*/stack. For the evidence, run: pmu-exporter why '{{
            reReplaceAll "'" "'\\''" $labels.workload_name }}' --prometheus {{ or $externalURL "URL"
            }} --at {{ query "time()" | first | value | printf "%.0f" }}{{ if not $labels.pod }}
            --match 'instance={{ $labels.instance }}'{{ end }}

      - alert: PmuWorkloadInterrupted
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="interrupts"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: Interrupt handlers take a workload's CPU.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to interrupt handlers. Find the busy ones in /proc/interrupts and
            /proc/softirqs, and steer them to other CPUs. For the evidence, run: pmu-exporter why
            '{{ reReplaceAll "'" "'\\''" $labels.workload_name }}' --prometheus {{ or $externalURL
            "URL" }} --at {{ query "time()" | first | value | printf "%.0f" }}{{ if not $labels.pod
            }} --match 'instance={{ $labels.instance }}'{{ end }}

      - alert: PmuWorkloadCpuStolen
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="steal"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The hypervisor takes a workload's CPU.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to the hypervisor. Move the virtual machine to a quieter host, or give
            it dedicated CPUs. For the evidence, run: pmu-exporter why '{{ reReplaceAll "'" "'\\''"
            $labels.workload_name }}' --prometheus {{ or $externalURL "URL" }} --at {{ query
            "time()" | first | value | printf "%.0f" }}{{ if not $labels.pod }} --match 'instance={{
            $labels.instance }}'{{ end }}

      - alert: PmuWorkloadSharesCore
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="shared-core"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A workload's IPC has fallen on a shared core.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to other work on its core's second thread. Give it whole cores, with {{
            if $labels.namespace }}the static CPU manager{{ else if $labels.container_id
            }}--cpuset-cpus{{ else if $labels.unit }}AllowedCPUs{{ else }}cpuset.cpus{{ end }}. For
            the evidence, run: pmu-exporter why '{{ reReplaceAll "'" "'\\''" $labels.workload_name
            }}' --prometheus {{ or $externalURL "URL" }} --at {{ query "time()" | first | value |
            printf "%.0f" }}{{ if not $labels.pod }} --match 'instance={{ $labels.instance }}'{{ end
            }}

      - alert: PmuWorkloadMissesCache
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="cache"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A workload's IPC has fallen, and it misses the cache more.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to more cache misses than it used to have. See if its own data has
            grown; if not, move it away from heavy users of memory. For the evidence, run:
            pmu-exporter why '{{ reReplaceAll "'" "'\\''" $labels.workload_name }}' --prometheus {{
            or $externalURL "URL" }} --at {{ query "time()" | first | value | printf "%.0f" }}{{ if
            not $labels.pod }} --match 'instance={{ $labels.instance }}'{{ end }}

      - alert: PmuWorkloadStalls
        expr: |
          workload:pmu_cause:ratio_rate5m{cause="stalls"}
          * on (job, instance, node, cluster, namespace, pod, workload, cgroup, vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit) group_right (cause, workload_name) workload:pmu_labels:info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A workload's code stalls the CPU.
          description: >-
            {{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which
            it wants to work to stalls of the pipeline. Find the code that stalls, with a profiler
            such as perf record. For the evidence, run: pmu-exporter why '{{ reReplaceAll "'"
            "'\\''" $labels.workload_name }}' --prometheus {{ or $externalURL "URL" }} --at {{ query
            "time()" | first | value | printf "%.0f" }}{{ if not $labels.pod }} --match 'instance={{
            $labels.instance }}'{{ end }}
