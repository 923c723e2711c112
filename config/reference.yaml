# yaml-language-server: $schema=schema.json
# Every key. All may be left out, and the values here are the defaults unless a comment names another.
# Test a file with `pmu-exporter check --config FILE`.
#
# Keys and named values can be in any letter case, and an empty block is like a missing one. The file
# may be JSON, and may have CRLF line ends, a byte order mark (UTF-8 or UTF-16), anchors and merge keys.
# An unknown or repeated key is an error. The limits are 256 KiB, 16 levels and 2,048 opening brackets;
# and with aliases expanded, 100,000 values, 4 MiB, and 100 aliases for each value in the file.

# What to count in both scopes. This list is an example: docs/events.md has the default, the names and the sets.
# A list has up to 1,024 events of up to 2,048 bytes. Put a hexadecimal code in quotes, and so a group
# in perf's form, "{cycles,instructions}:u", and a name with commas inside a [list].
events:
  - instructions
  - cycles:u # user mode alone: pmu_host_cycles_user_total
  - PAPI_L2_TCM # an alias of l2-cache-misses; `pmu-exporter events` lists them
  - L1-dcache-load-misses
  - MEM_LOAD_RETIRED.L3_MISS # a native event, unsupported on CPUs that lack it
  # `name` chooses the metric's name, of up to 200 bytes. Names that differ only in the word `total`, or
  # in a final `_created`, count as the same, because OTLP or OpenMetrics would confuse them.
  - { event: "cpu/event=0xc0,umask=0x0/", name: retired }
  - group: [branches, branch-misses] # always counted over the same time
  # A portable event of your own: each CPU takes the first of up to 32 entries that it can count. An
  # entry is an event, or a sum of up to 32 of one kind with whole weights, as in `2 * A - B`. All must
  # have one unit, and none can be of the sets time and resctrl, but for task-clock.
  - name: remote_dram
    first_of: [OCR.DEMAND_DATA_RD.REMOTE_DRAM, ls_dmnd_fills_from_sys.dram_io_far]
  - set: ipc # a named set
  - page-faults

# Up to 64 ratios for `stat`, `top` and the status page, beside the built-in ones. Default: none.
# A ratio's name starts with a letter, and has up to 64 letters, digits and `_`. It cannot be that of an
# event, or of a label in a line of `stat`.
# A formula has up to 1,024 bytes of names, numbers, + - * /, min(a, b), max(a, b) and brackets, up to
# 128 deep. Put spaces around a minus. A name is an event of this config, as it is written here or in its
# metric, and stands for its rate per second, or for a gauge's level. Give a `name` to an event with `/`
# or a comma. All events of a ratio must be in one scope, and for `stat` on one uncore PMU. On a CPU that
# lacks one, the ratio is absent.
ratios:
  faults_pki: 1000 * page_faults / instructions

# Nothing is opened or read on any other CPU. Each reading interrupts all of these, even isolated ones.
# The numbers go up to 16,383, and the ranges may hold 65,536 together. Default: all.
cpus: 0-15,32-47

host: # the whole machine
  enabled: true
  # Sums the counts by cpu, core, l3, numa_node, package or host. l3 is a level 3 cache's id, as in
  # `lscpu -e`, which on AMD is one complex of cores. A label that the kernel does not know is absent.
  by: cpu
  # events: [cycles] # replaces the list above

cgroups: # each selected cgroup; docs/workloads.md describes the default selection
  enabled: true
  engine: auto # auto, bpf or perf; docs/running.md compares them
  # The cgroup whose label is `/`. It is found in mountinfo, and one that is missing is waited for.
  # root: /sys/fs/cgroup # in a container this path is the container's own cgroup
  #
  # A glob starts with `/` or `**`. `*` stays inside a path element, and `**` crosses them. A backslash is
  # an ordinary character, since systemd uses it. Only "/" selects the root. A list has up to 1,024 globs
  # of up to 4,096 bytes, and 64 KiB together. These four lists are empty by default.
  include: # replaces the default selection; a series then covers all below it, even what is selected
    - "/system.slice/*.service"
    - "/kubepods.slice/**/*.scope"
  also_include: ["/batch/*"] # adds to `include`, or to the default selection
  # Up to 64 regular expressions (https://docs.rs/regex/latest/regex/#syntax, with ASCII classes) of up to
  # 1,024 bytes, and 512 KiB once compiled. They select too, and each named capture becomes a label. It may
  # be one such as `vm`, but not `cgroup`, `cpu` or `group`, or one that starts with `behind_` or `__`.
  labels:
    - '^/tenants/(?<tenant>[^/]+)$'
  exclude: ["**/systemd-*"] # whatever else selects them
  limit: 2000 # the most cgroups that are counted at once
  retention: 5m # how long an ended cgroup's series stay, and an aggregate's after its last member's
  per_cpu: false # true adds the label cpu
  start_at_zero: true # a Prometheus sees a new series at 0 first, so that short jobs show
  aggregate:
    by: [namespace, workload] # pmu_aggregate_* has a sum for each combination of up to 32 labels. Default: none
    only: false # true leaves out the series of single cgroups
  contention_pairs: 200 # with `set: time`, the most series of who waited behind whom; 0 for none
  # The part of each CPU that the bpf engine may spend on reading hardware counters at switches, from 0.01% to
  # 100%. Beyond it their counts per cgroup are estimates; see docs/events.md. With `off` they never are.
  overhead_budget: 1%
  events: [cycles, instructions, task-clock] # replaces the list above, which is the default

min_read_interval: 100ms # scrapes closer together share one reading; with 0s each reads the counters

# Pushes only where there is an endpoint. Below, `..._X` is the variable OTEL_EXPORTER_OTLP_X. A key comes
# first, then OTEL_EXPORTER_OTLP_METRICS_X, and then that variable. Variables give times in milliseconds.
# One with a bad value is logged and ignored, but a bad endpoint is an error. These have no key:
#   OTEL_METRIC_EXPORT_TIMEOUT                            limits a whole push with its retries. Default: 0, none
#   OTEL_RESOURCE_ATTRIBUTES, OTEL_SERVICE_NAME           add to the resource's attributes, or replace them
#   OTEL_SDK_DISABLED=true, OTEL_METRICS_EXPORTER=none    turn pushing off, whatever the config has
otlp:
  # ..._ENDPOINT. For HTTP, /v1/metrics is added, except to ..._METRICS_ENDPOINT. For gRPC, one without a
  # scheme uses TLS unless ..._INSECURE is true. An IPv4 address may have brackets. An IPv6 address may
  # lack them if its port is 4317 or 4318, or cannot be the end of the address.
  # endpoint: https://collector.example:4318
  protocol: http/protobuf # ..._PROTOCOL; or grpc
  interval: 15s # OTEL_METRIC_EXPORT_INTERVAL; from 10ms to 24h
  timeout: 10s # ..._TIMEOUT, for one request; with 0s, later pushes wait for a receiver that does not answer
  resources: node # or workload: a resource for each container
  max_request_bytes: 900000 # before compression, from 1,000 to 64 MiB; a larger point is sent alone
  compression: gzip # ..._COMPRESSION. Default: none
  headers: {} # up to 100, merged with those of ..._HEADERS
  # ..._CERTIFICATE (default: the system's CAs), ..._CLIENT_CERTIFICATE and ..._CLIENT_KEY. A relative path
  # starts at this file's directory. Renewed files are used from the next push on.
  # tls: { ca_file: ca.crt, cert_file: client.crt, key_file: client.key }
