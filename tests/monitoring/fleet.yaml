# Made-up targets, for hardware that a test machine lacks. A counter's value is its rate.
'job="pmu", instance="intel:1", node="intel"':
  up: 1
  workload:pmu_cause:ratio_rate5m{cause="neighbour", namespace="shop", pod="web", workload_name="shop/web"}: 0.4
  workload:pmu_cause:ratio_rate5m{cause="io", namespace="shop", pod="web", workload_name="shop/web"}: 0.2
  workload:pmu_culprit:info{culprit="batch/scan", namespace="shop", pod="web"}: 1
  pmu_exporter_build_info{version="1.0.0"}: 1
  pmu_exporter_engine_info{engine="bpf"}: 1
  pmu_exporter_config_last_reload_successful: 0
  pmu_exporter_cgroups{state="tracked"}: 5
  pmu_exporter_cgroups{state="dropped"}: 2
  pmu_exporter_read_duration_seconds: 0.004
  pmu_exporter_read_errors_total: 0.1
  pmu_exporter_bpf_map_full_total: 0.2
  pmu_exporter_bpf_missed_switches_total: 0.3
  pmu_exporter_bpf_lost_waits_total: 0.7
  pmu_exporter_bpf_evicted_pairs_total: 0.8
  pmu_exporter_switch_overhead_seconds_total: 0.03
  pmu_exporter_resctrl_cgroups{state="monitored"}: 3
  pmu_exporter_otlp_failures_total: 0.4
  pmu_exporter_cgroups_evicted_total: 0.5
  pmu_exporter_log_lines_dropped_total: 0.6
  pmu_exporter_paused_seconds_total: 0.02
  pmu_unattributed_task_clock_seconds_total: 0.25
  pmu_unattributed_cycles_total: 0.7e+9
  process_cpu_seconds_total: 0.01
  process_resident_memory_bytes: 9000000
  process_open_fds: 100
  process_max_fds: 1000
  pmu_cpu_info{cpu="0", cpu_type="sapphirerapids"}: 1
  pmu_cpu_info{cpu="1", cpu_type="sapphirerapids"}: 1
  pmu_event_status{event="cycles", scope="host", status="counting"}: 1
  pmu_event_status{event="fp_operations", scope="host", status="starved"}: 1
  pmu_event_info{event="cycles", scope="host", pmu="cpu", fidelity="exact"}: 1
  pmu_event_info{event="instructions", scope="host", pmu="cpu", fidelity="exact"}: 1
  pmu_event_info{event="instructions", scope="cgroup", pmu="cpu", fidelity="exact"}: 1
  pmu_event_info{event="branches", scope="host", pmu="cpu", fidelity="exact"}: 1
  pmu_event_info{event="topdown_slots", scope="host", pmu="cpu", fidelity="exact"}: 1
  pmu_host_cycles_total{cpu="0"}: 1.0e+9
  pmu_host_cycles_total{cpu="1"}: 3.0e+9
  pmu_host_instructions_total{cpu="0"}: 0.5e+9
  pmu_host_instructions_total{cpu="1"}: 7.5e+9
  pmu_host_llc_misses_total{cpu="0"}: 1.0e+6
  pmu_host_llc_misses_total{cpu="1"}: 7.0e+6
  # On one CPU only, so they are set against that CPU's instructions.
  pmu_host_l2_cache_misses_total{cpu="0"}: 1.0e+6
  pmu_host_l1d_cache_misses_total{cpu="0"}: 1.5e+6
  pmu_host_l1i_cache_misses_total{cpu="0"}: 2.0e+6
  pmu_host_tlb_data_misses_total{cpu="0"}: 2.5e+6
  pmu_host_tlb_instruction_misses_total{cpu="0"}: 3.0e+6
  pmu_host_branch_misses_total{cpu="0"}: 3.5e+6
  pmu_host_branches_total{cpu="0"}: 70.0e+6
  pmu_host_topdown_slots_total{cpu="0"}: 1000
  pmu_host_topdown_retiring_slots_total{cpu="0"}: 400
  pmu_host_topdown_bad_speculation_slots_total{cpu="0"}: 100
  pmu_host_topdown_frontend_bound_slots_total{cpu="0"}: 200
  pmu_host_topdown_backend_bound_slots_total{cpu="0"}: 300
  # Level 2 splits the back end and retiring, has one part of the front end, and none of bad speculation.
  pmu_host_topdown_memory_bound_slots_total{cpu="0"}: 250
  pmu_host_topdown_core_bound_slots_total{cpu="0"}: 50
  pmu_host_topdown_heavy_operations_slots_total{cpu="0"}: 40
  pmu_host_topdown_light_operations_slots_total{cpu="0"}: 360
  pmu_host_topdown_fetch_latency_slots_total{cpu="0"}: 120
  pmu_event_info{event="memory_remote_reads", scope="host", pmu="cpu", fidelity="exact"}: 1
  pmu_host_memory_local_reads_total{cpu="0"}: 900
  pmu_host_memory_remote_reads_total{cpu="0"}: 300
  pmu_host_contested_loads_total{cpu="0"}: 0.25e+6
  pmu_host_context_switches_total{cpu="0"}: 100
  pmu_host_context_switches_total{cpu="1"}: 200
  pmu_host_cpu_migrations_total{cpu="0"}: 7
  pmu_host_page_faults_total{cpu="0"}: 50
  pmu_coverage_host_enabled_seconds_total{group="cycles", cpu="0"}: 1
  pmu_coverage_host_running_seconds_total{group="cycles", cpu="0"}: 0.6
  pmu_coverage_host_enabled_seconds_total{group="cycles", cpu="1"}: 1
  pmu_coverage_host_running_seconds_total{group="cycles", cpu="1"}: 1
  pmu_coverage_host_enabled_seconds_total{group="topdown_slots", cpu="0"}: 1
  pmu_coverage_host_running_seconds_total{group="topdown_slots", cpu="0"}: 0.4
  pmu_coverage_uncore_enabled_seconds_total{group="memory_read_bytes", pmu="imc", package="0"}: 1
  pmu_coverage_uncore_running_seconds_total{group="memory_read_bytes", pmu="imc", package="0"}: 0.9
  pmu_event_info{event="memory_read_bytes", scope="uncore", pmu="imc_0", fidelity="exact"}: 1
  pmu_event_info{event="memory_write_bytes", scope="uncore", pmu="imc_0", fidelity="exact"}: 1
  pmu_event_info{event="memory_read_write_bytes", scope="uncore", pmu="imc_0", fidelity="exact"}: 1
  pmu_uncore_memory_read_bytes_total{pmu="imc_0", package="0"}: 3.0e+9
  pmu_uncore_memory_read_bytes_total{pmu="imc_1", package="0"}: 2.0e+9
  pmu_uncore_memory_read_bytes_total{pmu="imc_0", package="1"}: 1.0e+9
  pmu_uncore_memory_write_bytes_total{pmu="imc_0", package="0"}: 1.5e+9
  pmu_uncore_memory_read_write_bytes_total{pmu="imc_0", package="0"}: 4.5e+9
  pmu_uncore_memory_read_write_bytes_total{pmu="imc_1", package="0"}: 2.0e+9
  pmu_uncore_memory_read_write_bytes_total{pmu="imc_0", package="1"}: 1.0e+9
  # shop/web has two containers, and its own cgroup is selected too.
  pmu_cgroup_cycles_total{cgroup="/web", namespace="shop", pod="web"}: 2.0e+9
  pmu_cgroup_cycles_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 1.5e+9
  pmu_cgroup_cycles_total{cgroup="/web/2", namespace="shop", pod="web", container="proxy"}: 0.5e+9
  pmu_cgroup_instructions_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 5.0e+9
  pmu_cgroup_instructions_total{cgroup="/web/2", namespace="shop", pod="web", container="proxy"}: 1.0e+9
  pmu_cgroup_llc_misses_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 1.0e+6
  pmu_cgroup_task_clock_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.6
  pmu_cgroup_task_clock_seconds_total{cgroup="/web/2", namespace="shop", pod="web", container="proxy"}: 0.2
  pmu_cgroup_page_faults_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 30
  pmu_coverage_cgroup_enabled_seconds_total{group="cycles", cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.6
  pmu_coverage_cgroup_running_seconds_total{group="cycles", cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.45
  # The noisy neighbour: fewer cycles, and more misses.
  pmu_cgroup_cycles_total{cgroup="/scan/1", namespace="batch", pod="scan", container="job"}: 1.0e+9
  pmu_cgroup_instructions_total{cgroup="/scan/1", namespace="batch", pod="scan", container="job"}: 0.5e+9
  pmu_cgroup_llc_misses_total{cgroup="/scan/1", namespace="batch", pod="scan", container="job"}: 6.0e+6
  pmu_cgroup_task_clock_seconds_total{cgroup="/scan/1", namespace="batch", pod="scan", container="job"}: 0.4
  pmu_cgroup_memory_traffic_bytes_total{cgroup="/scan/1", namespace="batch", pod="scan", container="job"}: 4.0e+9
  pmu_cgroup_llc_occupancy_bytes{cgroup="/scan/1", namespace="batch", pod="scan", container="job"}: 2.0e+7
  # shop/web waits, mostly behind it.
  pmu_cgroup_run_queue_wait_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.4
  pmu_cgroup_run_queue_wait_others_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.3
  pmu_cgroup_run_queue_wait_self_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.05
  pmu_cgroup_run_queue_wait_throttled_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.02
  pmu_cgroup_smt_shared_time_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.3
  pmu_contention_wait_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app", behind_cgroup="/scan/1", behind_namespace="batch", behind_pod="scan", behind_container="job"}: 0.25
  pmu_contention_wait_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app", behind_cgroup="/user.slice"}: 0.05
  # It is blocked too, and this host can tell interrupts but not steal.
  pmu_cgroup_io_wait_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.7
  pmu_cgroup_io_wait_seconds_total{cgroup="/web/2", namespace="shop", pod="web", container="proxy"}: 0.1
  pmu_cgroup_memory_wait_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.25
  pmu_cgroup_kernel_wait_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.125
  pmu_cgroup_reclaim_time_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.1
  pmu_cgroup_interrupt_time_seconds_total{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.04
  pmu_cgroup_run_queue_latency_seconds_bucket{cgroup="/web/1", namespace="shop", pod="web", container="app", le="0.005"}: 80
  pmu_cgroup_run_queue_latency_seconds_bucket{cgroup="/web/1", namespace="shop", pod="web", container="app", le="0.025"}: 97
  pmu_cgroup_run_queue_latency_seconds_bucket{cgroup="/web/1", namespace="shop", pod="web", container="app", le="0.1"}: 99
  pmu_cgroup_run_queue_latency_seconds_bucket{cgroup="/web/1", namespace="shop", pod="web", container="app", le="+Inf"}: 100
  pmu_cgroup_run_queue_latency_seconds_count{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 100
  pmu_cgroup_cpu_limit_cores{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 0.75
  pmu_cgroup_cpu_limit_cores{cgroup="/web/2", namespace="shop", pod="web", container="proxy"}: 2
  pmu_cgroup_cpu_weight{cgroup="/web/1", namespace="shop", pod="web", container="app"}: 100
  # Ended, and so at rest.
  pmu_cgroup_cycles_total{cgroup="/done/1", namespace="batch", pod="done", container="job"}: 0
  pmu_cgroup_instructions_total{cgroup="/done/1", namespace="batch", pod="done", container="job"}: 0

# A plain scrape, with `host.by: core` and the root cgroup selected.
'job="pmu", instance="amd:1"':
  up: 1
  pmu_exporter_build_info{version="1.0.0"}: 1
  pmu_exporter_engine_info{engine="perf"}: 1
  pmu_exporter_config_last_reload_successful: 1
  pmu_cpu_info{cpu="0", cpu_type="zen4"}: 1
  pmu_event_status{event="llc_misses", scope="host", status="counting"}: 1
  pmu_event_info{event="llc_misses", scope="host", pmu="cpu", native="FILLS", fidelity="approximate"}: 1
  pmu_event_info{event="llc_misses", scope="cgroup", pmu="cpu", native="FILLS", fidelity="approximate"}: 1
  pmu_event_info{event="instructions", scope="host", pmu="cpu", fidelity="exact"}: 1
  pmu_host_cycles_total{package="1", core="3"}: 2.0e+9
  pmu_host_instructions_total{package="1", core="3"}: 3.0e+9
  pmu_host_llc_misses_total{package="1", core="3"}: 9.0e+6
  # Reads and writes together alone.
  pmu_event_info{event="memory_read_write_bytes", scope="uncore", pmu="amd_df", native="CHANNELS", fidelity="approximate"}: 1
  pmu_uncore_memory_read_write_bytes_total{pmu="amd_df_channel_3", package="1"}: 8.0e+9
  # Level 1 alone.
  pmu_event_info{event="topdown_slots", scope="host", pmu="cpu", fidelity="exact"}: 1
  pmu_host_topdown_slots_total{package="1", core="3"}: 1000
  pmu_host_topdown_backend_bound_slots_total{package="1", core="3"}: 600
  pmu_host_topdown_smt_contention_slots_total{package="1", core="3"}: 150
  pmu_cgroup_cycles_total{cgroup="/"}: 2.0e+9
  pmu_cgroup_task_clock_seconds_total{cgroup="/"}: 1
  pmu_cgroup_cycles_total{cgroup="/db.service", unit="db.service"}: 1.6e+9
  pmu_cgroup_instructions_total{cgroup="/db.service", unit="db.service"}: 2.0e+9
  pmu_cgroup_llc_misses_total{cgroup="/db.service", unit="db.service"}: 8.0e+6
  pmu_cgroup_task_clock_seconds_total{cgroup="/db.service", unit="db.service"}: 0.5
  pmu_cgroup_page_faults_total{cgroup="/db.service", unit="db.service"}: 11
  pmu_cgroup_cpu_limit_cores{cgroup="/db.service", unit="db.service"}: 1
  pmu_coverage_cgroup_enabled_seconds_total{group="cycles", cgroup="/db.service", unit="db.service"}: 0.5
  pmu_coverage_cgroup_running_seconds_total{group="cycles", cgroup="/db.service", unit="db.service"}: 0.25

# No PMU, `host.by: host`, and its scrapes have just begun to fail.
'job="pmu", instance="vm:1", node="vm"':
  up: 0
  pmu_exporter_build_info{version="0.9.0"}: 1
  pmu_event_status{event="cycles", scope="host", status="unsupported"}: 1
  pmu_event_status{event="cycles", scope="cgroup", status="unsupported"}: 1
  pmu_event_status{event="context_switches", scope="host", status="counting"}: 1
  pmu_event_info{event="context_switches", scope="host", pmu="software", fidelity="exact"}: 1
  pmu_event_status{event="io_wait_seconds", scope="cgroup", status="counting"}: 1
  pmu_event_info{event="io_wait_seconds", scope="cgroup", pmu="scheduler", fidelity="exact"}: 1
  pmu_event_status{event="cpu_weight", scope="cgroup", status="counting"}: 1
  pmu_event_info{event="cpu_weight", scope="cgroup", pmu="cgroupfs", fidelity="exact"}: 1
  pmu_host_context_switches_total: 900

# Each way to count a pod, with aggregates beside them. `host.by: numa_node`.
'job="pmu", instance="pods:1"':
  pmu_exporter_build_info{version="1.1.0"}: 1
  pmu_unattributed_task_clock_seconds_total: 1.01
  pmu_host_cycles_total{numa_node="0"}: 100
  pmu_host_cycles_total{numa_node="1"}: 200
  pmu_cgroup_cycles_total{cgroup="/whole", namespace="ci", pod="whole-0", workload="whole"}: 100
  pmu_cgroup_instructions_total{cgroup="/whole", namespace="ci", pod="whole-0", workload="whole"}: 50
  pmu_cgroup_task_clock_seconds_total{cgroup="/whole", namespace="ci", pod="whole-0", workload="whole"}: 0.1
  pmu_cgroup_cycles_total{cgroup="/both", namespace="ci", pod="both-0", workload="both"}: 210
  pmu_cgroup_instructions_total{cgroup="/both", namespace="ci", pod="both-0", workload="both"}: 900
  pmu_cgroup_task_clock_seconds_total{cgroup="/both", namespace="ci", pod="both-0", workload="both"}: 0.21
  pmu_cgroup_run_queue_wait_seconds_total{cgroup="/both", namespace="ci", pod="both-0", workload="both"}: 0.9
  pmu_cgroup_task_clock_seconds_total{cgroup="/both/0", namespace="ci", pod="both-0", workload="both", container_id="0"}: 0.01
  pmu_cgroup_cycles_total{cgroup="/both/1", namespace="ci", pod="both-0", workload="both", container_id="1", container="app", tenant="a"}: 200
  pmu_cgroup_instructions_total{cgroup="/both/1", namespace="ci", pod="both-0", workload="both", container_id="1", container="app", tenant="a"}: 400
  pmu_cgroup_task_clock_seconds_total{cgroup="/both/1", namespace="ci", pod="both-0", workload="both", container_id="1", container="app", tenant="a"}: 0.2
  pmu_cgroup_run_queue_wait_seconds_total{cgroup="/both/1", namespace="ci", pod="both-0", workload="both", container_id="1", container="app", tenant="a"}: 0.2
  pmu_cgroup_cycles_total{cgroup="/gvisor/0", namespace="ci", pod="gvisor-0", workload="gvisor", container_id="2"}: 300
  pmu_cgroup_instructions_total{cgroup="/gvisor/0", namespace="ci", pod="gvisor-0", workload="gvisor", container_id="2"}: 900
  pmu_cgroup_task_clock_seconds_total{cgroup="/gvisor/0", namespace="ci", pod="gvisor-0", workload="gvisor", container_id="2"}: 0.3
  pmu_cgroup_run_queue_wait_seconds_total{cgroup="/gvisor/0", namespace="ci", pod="gvisor-0", workload="gvisor", container_id="2"}: 0.1
  pmu_cgroup_llc_occupancy_bytes{cgroup="/gvisor/0", namespace="ci", pod="gvisor-0", workload="gvisor", container_id="2"}: 7
  pmu_cgroup_task_clock_seconds_total{cgroup="/cron.service", unit="cron.service"}: 0.4
  pmu_contention_wait_seconds_total{cgroup="/gvisor/0", namespace="ci", pod="gvisor-0", workload="gvisor", container_id="2", behind_cgroup="/whole", behind_namespace="ci", behind_pod="whole-0", behind_workload="whole"}: 0.1
  pmu_aggregate_cycles_total{namespace="ci", workload="gvisor"}: 300
  pmu_aggregate_instructions_total{namespace="ci", workload="gvisor"}: 900
  pmu_aggregate_task_clock_seconds_total{namespace="ci", workload="gvisor"}: 0.3
  pmu_aggregate_run_queue_wait_seconds_total{namespace="ci", workload="gvisor"}: 0.1
  pmu_aggregate_llc_occupancy_bytes{namespace="ci", workload="gvisor"}: 7
  pmu_aggregate_task_clock_seconds_total: 0.4

# Aggregates alone, by namespace, workload, unit and vm. `host.by: l3`.
'job="pmu", instance="sums:1"':
  pmu_exporter_build_info{version="1.1.0"}: 1
  pmu_unattributed_task_clock_seconds_total: 0.25
  pmu_event_info{event="instructions", scope="cgroup", pmu="cpu", fidelity="exact"}: 1
  pmu_host_cycles_total{package="0", l3="0"}: 400
  pmu_host_cycles_total{package="0", l3="1"}: 600
  pmu_aggregate_cycles_total{namespace="ci", workload="api"}: 800
  pmu_aggregate_instructions_total{namespace="ci", workload="api"}: 2000
  pmu_aggregate_llc_misses_total{namespace="ci", workload="api"}: 4
  pmu_aggregate_task_clock_seconds_total{namespace="ci", workload="api"}: 0.4
  pmu_aggregate_run_queue_wait_seconds_total{namespace="ci", workload="api"}: 0.6
  pmu_aggregate_steal_time_seconds_total{namespace="ci", workload="api"}: 0.1
  pmu_aggregate_memory_wait_seconds_total{namespace="ci", workload="api"}: 1.5
  pmu_aggregate_run_queue_latency_seconds_bucket{namespace="ci", workload="api", le="0.025"}: 10
  pmu_aggregate_run_queue_latency_seconds_count{namespace="ci", workload="api"}: 15
  pmu_aggregate_llc_occupancy_bytes{namespace="ci", workload="api"}: 9
  pmu_coverage_aggregate_enabled_seconds_total{group="cycles", namespace="ci", workload="api"}: 0.4
  pmu_coverage_aggregate_running_seconds_total{group="cycles", namespace="ci", workload="api"}: 0.2
  pmu_aggregate_cycles_total{unit="db.service"}: 200
  pmu_aggregate_task_clock_seconds_total{unit="db.service"}: 0.1
  pmu_aggregate_llc_misses_total{unit="db.service"}: 3
  pmu_aggregate_task_clock_seconds_total{vm="104"}: 0.3
  pmu_aggregate_task_clock_seconds_total: 0.2
  pmu_contention_wait_seconds_total{namespace="ci", workload="api", behind_namespace="batch", behind_workload="etl"}: 0.3
  pmu_contention_wait_seconds_total{namespace="ci", workload="api", behind_unit="db.service"}: 0.15
  pmu_contention_wait_seconds_total{namespace="ci", workload="api", behind_cgroup="/init.scope"}: 0.1
  pmu_contention_wait_seconds_total{namespace="ci", workload="api"}: 0.05

# Guests, jobs and users.
'job="pmu", instance="guests:1"':
  pmu_exporter_build_info{version="1.1.0"}: 1
  pmu_cgroup_cycles_total{cgroup="/qemu", vm="web-01"}: 100
  pmu_cgroup_instructions_total{cgroup="/qemu", vm="web-01"}: 150
  pmu_cgroup_llc_misses_total{cgroup="/qemu", vm="web-01"}: 5
  pmu_cgroup_task_clock_seconds_total{cgroup="/qemu", vm="web-01"}: 2
  pmu_cgroup_run_queue_wait_seconds_total{cgroup="/qemu", vm="web-01"}: 0.5
  pmu_cgroup_task_clock_seconds_total{cgroup="/lxc/105", vm="105", machine="105"}: 0.5
  pmu_cgroup_task_clock_seconds_total{cgroup="/mail", machine="mail"}: 0.1
  pmu_cgroup_task_clock_seconds_total{cgroup="/mail/smtp.service", machine="mail", unit="smtp.service"}: 0.2
  pmu_cgroup_task_clock_seconds_total{cgroup="/mail/user", machine="mail", uid="1003"}: 0.4
  pmu_cgroup_task_clock_seconds_total{cgroup="/job", slurm_job="8812"}: 8
  pmu_cgroup_task_clock_seconds_total{cgroup="/nomad", nomad_alloc="5f3a", nomad_task="redis"}: 0.6
  pmu_cgroup_task_clock_seconds_total{cgroup="/user", uid="1003"}: 0.05
  pmu_cgroup_task_clock_seconds_total{cgroup="/user/user@1003.service", uid="1003", unit="user@1003.service"}: 0.2
  pmu_contention_wait_seconds_total{cgroup="/qemu", vm="web-01", behind_cgroup="/job", behind_slurm_job="8812"}: 0.5

# Not the exporter.
'job="other", instance="other:1"':
  up: 0
  process_cpu_seconds_total: 1
  process_resident_memory_bytes: 1
  process_open_fds: 1
  process_max_fds: 1
