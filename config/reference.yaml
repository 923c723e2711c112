# yaml-language-server: $schema=schema.json
# Every key. All may be left out; docs/configuration.md gives the defaults.
events:
  - instructions
  - cycles:u # user mode alone: pmu_host_cycles_user_total
  - PAPI_L2_TCM # an alias of l2-cache-misses; `pmu-exporter events` lists them
  - L1-dcache-load-misses
  - MEM_LOAD_RETIRED.L3_MISS # a native event, unsupported on CPUs that lack it
  - { event: "cpu/event=0xc0,umask=0x0/", name: retired } # choose the metric's name
  - group: [branches, branch-misses] # always counted over the same time
  - name: remote_dram # a portable event of your own: each CPU counts the first that it has
    first_of: [OCR.DEMAND_DATA_RD.REMOTE_DRAM, ls_dmnd_fills_from_sys.dram_io_far]
  - set: ipc # a named set; docs/configuration.md lists them
  - page-faults

ratios: # for `stat` and the status page, beside the built-in ones
  faults_pki: 1000 * page_faults / instructions

cpus: 0-15,32-47 # nothing is opened or read on any other CPU

host:
  enabled: true
  by: cpu # cpu, core, l3, numa_node, package or host

cgroups:
  enabled: true
  engine: auto # auto, bpf or perf
  # root: /sys/fs/cgroup # found by itself; in a container this path is the container's own cgroup
  include: # `*` stays inside a path element, `**` crosses them
    - "/system.slice/*.service"
    - "/kubepods.slice/**/*.scope"
  also_include: ["/batch/*"] # adds to `include`, or to the default selection
  labels: # selects too; each named capture becomes a label
    - '^/tenants/(?<tenant>[^/]+)$'
  exclude: ["**/systemd-*"]
  limit: 2000
  retention: 5m # how long an ended cgroup's series stay
  per_cpu: false
  start_at_zero: true # a Prometheus sees a new series at 0 first, so that short jobs show
  aggregate:
    by: [namespace, workload] # pmu_aggregate_* has a sum for each combination
    only: false # true leaves out the series of single cgroups
  contention_pairs: 200 # with `set: contention`, the most series of who waited behind whom
  events: [cycles, instructions, task-clock] # replaces the list above

min_read_interval: 100ms # scrapes closer together share one reading

otlp: # pushes only where this block or OTEL_EXPORTER_OTLP_ENDPOINT names an endpoint
  # endpoint: https://collector.example:4318
  protocol: http/protobuf # or grpc
  interval: 15s
  timeout: 10s # 0s for none
  resources: node # or workload: a resource for each container
  max_request_bytes: 900000
  compression: gzip # or none
  headers: {}
  # tls: { ca_file: ca.crt, cert_file: client.crt, key_file: client.key }
