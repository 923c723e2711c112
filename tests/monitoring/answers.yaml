# What the dashboards show for fleet.yaml. A dashboard's first view must list every panel; a later
# one lists those that it is about. A table's cell is "its row's names | its column".
fleet:
  - chosen: &first_three {instance: "intel:1|amd:1|vm:1"}
    options: {node: [intel, vm], instance: &instances ["amd:1", "guests:1", "intel:1", "pods:1", "sums:1", "vm:1"], namespace: [batch, shop]}
    panels:
      Nodes: {value: 3}
      Without hardware events: {value: 1}
      Held back now: {shop/web intel neighbour batch/scan | Share: 0.4, shop/web intel io | Share: 0.2}
      Events that are not counted: &not_counted {cycles unsupported | Nodes: 1, fp_operations starved | Nodes: 1}
      All nodes:
        intel | Cycles/s: 4.0e+9
        intel | IPC: 2
        intel | LLC MPKI: 1
        intel | Coverage: 0.4
        intel | Frequency: 2.5e+9
        intel | Switches/s: 300
        intel | CPUs: 2
        amd:1 | Cycles/s: 2.0e+9
        amd:1 | IPC: 1.5
        amd:1 | LLC MPKI: 3
        amd:1 | Frequency: 3.2e+9
        amd:1 | CPUs: 1
        vm | Switches/s: 900
      Cycles: {intel: 4.0e+9, "amd:1": 2.0e+9}
      IPC: {intel: 2, "amd:1": 1.5}
      Coverage: {intel: 0.4}
      Last-level cache MPKI: {"intel (exact)": 1, "amd:1 (approximate)": 3}
      Branch MPKI: {"intel (exact)": 7}
      Effective frequency: {intel: 2.5e+9, "amd:1": 3.2e+9}
      CPU time by namespace: {shop: 0.8, batch: 0.4}
      Cycles by namespace: {shop: 2.0e+9, batch: 1.0e+9}
      Coverage by namespace: {shop: 0.75}
      Context switches: {intel: 300, vm: 900}
      Page faults: {intel: 50}
  - chosen: {node: intel, namespace: batch}
    options: {node: [intel, vm], instance: ["intel:1"], namespace: [batch, shop]}
    panels:
      Nodes: {value: 1}
      Without hardware events: {value: 0}
      IPC: {intel: 2}
      Cycles by namespace: {batch: 1.0e+9}
  - panels:
      CPU time by namespace: {shop: 0.8, batch: 0.4, ci: 1.01}
      Cycles by namespace: {shop: 2.0e+9, batch: 1.0e+9, ci: 1400}
      Coverage by namespace: {shop: 0.75, ci: 0.5}
  - chosen: {instance: "sums:1"}
    options: {node: [intel, vm], instance: *instances, namespace: [ci]}
    panels:
      Cycles: {"sums:1": 1000}
      Effective frequency: {"sums:1": 2000}

workloads:
  - chosen: *first_three
    options: {node: [intel, vm], instance: *instances, namespace: [batch, shop]}
    panels:
      Events that are not counted: *not_counted
      Time of all workloads:
        Running: 1.56
        <<: &waits {Behind others: 0.3, Behind itself: 0.05, Throttled: 0.02, Disk: 0.8, Memory: 0.25, Kernel: 0.125, Host: 0.07}
      Waits over 25 ms: {shop/web/app: 3}
      Where the time goes:
        shop/web/app | Held back: 1.515
        shop/web/app | Running: 0.46
        shop/web/app | CPU limit: 0.75
        shop/web/app | Behind others: 0.3
        shop/web/app | Behind itself: 0.05
        shop/web/app | Throttled: 0.02
        shop/web/app | Disk: 0.7
        shop/web/app | Memory: 0.25
        shop/web/app | Kernel: 0.125
        shop/web/app | Host: 0.07
        shop/web/proxy | Held back: 0.1
        shop/web/proxy | Running: 0.2
        shop/web/proxy | CPU limit: 2
        shop/web/proxy | Disk: 0.1
        batch/scan/job | Running: 0.4
        /db.service on amd:1 | Running: 0.5
        /db.service on amd:1 | CPU limit: 1
      "Pods: cycles": {shop/web: 2.0e+9, batch/scan: 1.0e+9, batch/done: 0}
      "Pods: IPC": {shop/web: 3, batch/scan: 0.5}
      "Pods: coverage": {shop/web: 0.75}
      "Pods: last-level cache misses": {shop/web: 1.0e+6, batch/scan: 6.0e+6}
      "Pods: last-level cache MPKI": {shop/web (exact): 0.2, batch/scan (exact): 12}
      "Pods: CPU time": {shop/web: 0.8, batch/scan: 0.4}
      "Pods: all":
        shop web intel | CPUs: 0.8
        shop web intel | Cycles/s: 2.0e+9
        shop web intel | IPC: 3
        shop web intel | LLC MPKI: 0.2
        shop web intel | Coverage: 0.75
        shop web intel | Faults/s: 30
        batch scan intel | CPUs: 0.4
        batch scan intel | Cycles/s: 1.0e+9
        batch scan intel | IPC: 0.5
        batch scan intel | LLC MPKI: 12
        batch done intel | Cycles/s: 0
      "Services: cycles": {"/db.service on amd:1": 1.6e+9}
      "Services: IPC": {"/db.service on amd:1": 1.25}
      "Services: coverage": {"/db.service on amd:1": 0.5}
      "Services: last-level cache misses": {"/db.service on amd:1": 8.0e+6}
      "Services: last-level cache MPKI": {"/db.service on amd:1 (approximate)": 4}
      "Services: CPU time": {"/db.service on amd:1": 0.5}
      "Services: all":
        /db.service amd:1 | CPUs: 0.5
        /db.service amd:1 | Cycles/s: 1.6e+9
        /db.service amd:1 | IPC: 1.25
        /db.service amd:1 | LLC MPKI: 4
        /db.service amd:1 | Coverage: 0.5
        /db.service amd:1 | Faults/s: 11
      "Guests, jobs and users: CPU time": {}
      "Guests, jobs and users: IPC": {}
      "Guests, jobs and users: last-level cache misses": {}
  - chosen: {top: "1"}
    panels:
      Waits over 25 ms: {"ci/api on sums:1": 5}
      "Pods: cycles": {shop/web: 2.0e+9}
      "Pods: IPC": {shop/web: 3}
      "Pods: last-level cache misses": {batch/scan: 6.0e+6}
  - chosen: {top: "1", namespace: batch}
    panels:
      Time of all workloads: {Running: 0.4}
      "Pods: IPC": {batch/scan: 0.5}
  - chosen: {instance: "pods:1|sums:1"}
    panels:
      # 1.01 on the first, where neither a pod's own cgroup nor an aggregate counts again.
      Time of all workloads: {Running: 1.91, Memory: 1.5}
      "Pods: cycles": {ci/whole-0: 100, ci/both-0: 200, ci/gvisor-0: 300, "ci/api on sums:1": 800}
      "Pods: IPC": {ci/whole-0: 0.5, ci/both-0: 2, ci/gvisor-0: 3, "ci/api on sums:1": 2.5}
      "Pods: coverage": {"ci/api on sums:1": 0.5}
      "Pods: last-level cache MPKI": {"ci/api on sums:1 (exact)": 2}
      "Services: CPU time":
        /cron.service on pods:1: 0.4
        db.service on sums:1: 0.1
        VM 104 on sums:1: 0.3
        other on sums:1: 0.2
  - chosen: {instance: "guests:1"}
    panels:
      "Services: CPU time":
        VM web-01 /qemu on guests:1: 2
        VM 105 /lxc/105 on guests:1: 0.5
        Machine mail /mail on guests:1: 0.1
        Machine mail /mail/smtp.service on guests:1: 0.2
        Machine mail User 1003 /mail/user on guests:1: 0.4
        Slurm job 8812 /job on guests:1: 8
        Nomad task redis 5f3a /nomad on guests:1: 0.6
        User 1003 /user on guests:1: 0.05
        User 1003 /user/user@1003.service on guests:1: 0.2
      "Services: IPC": {"VM web-01 /qemu on guests:1": 1.5}
      "Guests, jobs and users: CPU time":
        VM web-01 on guests:1: 2
        VM 105 on guests:1: 0.5
        Machine mail on guests:1: 0.7
        Slurm job 8812 on guests:1: 8
        Nomad task redis 5f3a on guests:1: 0.6
        User 1003 on guests:1: 0.25
      "Guests, jobs and users: IPC": {"VM web-01 on guests:1": 1.5}
      "Guests, jobs and users: last-level cache misses": {"VM web-01 on guests:1": 5}

node:
  - chosen: {node: intel}
    options: {node: [intel, vm], instance: ["intel:1"], namespace: [batch, shop]}
    panels:
      CPUs: {sapphirerapids | Count: 2}
      Events that are not counted: {fp_operations starved | Nodes: 1}
      Where the time goes: {Running: 1.06, <<: *waits}
      IPC: {IPC: 2}
      Top-down:
        Retiring (exact): 0.4
        Bad speculation (exact): 0.1
        Front-end bound (exact): 0.2
        Back-end bound (exact): 0.3
      Top-down, level 2:
        Heavy operations (exact): 0.04
        Light operations (exact): 0.36
        Bad speculation, not split (exact): 0.1
        Fetch latency (exact): 0.12
        Front-end bound, not split (exact): 0.08
        Memory bound (exact): 0.25
        Core bound (exact): 0.05
      Remote reads: {Remote reads (exact): 0.25}
      Contested loads per thousand instructions: {Contested loads PKI (exact): 0.5}
      Coverage: {cycles: 0.8, topdown_slots: 0.4}
      Misses per thousand instructions:
        Last-level cache (exact): 1
        L2 cache (exact): 2
        L1 data cache (exact): 3
        L1 instruction cache (exact): 4
        Data TLB (exact): 5
        Instruction TLB (exact): 6
        Branch (exact): 7
      Branch miss ratio: {Mispredicted (exact): 0.05}
      Effective frequency: {Frequency: 2.5e+9}
      Memory traffic: {Read (exact): 6.0e+9, Written (exact): 1.5e+9, Read and written (exact): 7.5e+9}
      Memory traffic by package: {Package 0 (exact): 6.5e+9, Package 1 (exact): 1.0e+9}
      Cycles by CPU (needs cycles): {"0": 1.0e+9, "1": 3.0e+9}
      IPC by CPU (needs cycles, instructions): {"0": 0.5, "1": 2.5}
      Coverage by CPU (needs a hardware event): {"0": 0.4, "1": 1}
      Kernel activity: {Context switches: 300, CPU migrations: 7, Page faults: 50}
      Context switches by CPU (needs context-switches): {"0": 100, "1": 200}
      Pods:
        shop web | CPUs: 0.8
        shop web | Cycles/s: 2.0e+9
        shop web | IPC: 3
        shop web | LLC MPKI: 0.2
        shop web | Coverage: 0.75
        shop web | Faults/s: 30
        batch scan | CPUs: 0.4
        batch scan | Cycles/s: 1.0e+9
        batch scan | IPC: 0.5
        batch scan | LLC MPKI: 12
        batch done | Cycles/s: 0
      Services and other cgroups: {}
      Guests, jobs and users: {}
  - chosen: {instance: "amd:1"}
    panels:
      Where the time goes: {Running: 0.5}
      IPC: {IPC: 1.5}
      Memory traffic: {Read and written (approximate): 8.0e+9}
      IPC by CPU (needs cycles, instructions): {1/3: 1.5}
      Top-down: {Back-end bound (exact): 0.6, SMT contention (exact): 0.15}
      Top-down, level 2: {"Back-end bound, not split (exact)": 0.6, SMT contention (exact): 0.15}
      Misses per thousand instructions: {Last-level cache (approximate): 3}
      Pods: {}
      Services and other cgroups:
        /db.service | CPUs: 0.5
        /db.service | Cycles/s: 1.6e+9
        /db.service | IPC: 1.25
        /db.service | LLC MPKI: 4
        /db.service | Coverage: 0.5
        /db.service | Faults/s: 11
  - chosen: {node: vm}
    panels:
      Events that are not counted: {cycles unsupported | Nodes: 1}
      IPC: {}
      Context switches by CPU (needs context-switches): {"": 900}
  - chosen: {instance: "pods:1"}
    panels:
      Cycles by CPU (needs cycles): {"0": 100, "1": 200}
  - chosen: {instance: "sums:1"}
    panels:
      Cycles by CPU (needs cycles): {0/0: 400, 0/1: 600}
      Effective frequency: {Frequency: 2000}
      Pods:
        ci api | CPUs: 0.4
        ci api | Cycles/s: 800
        ci api | IPC: 2.5
        ci api | LLC MPKI: 2
        ci api | Coverage: 0.5
      Services and other cgroups:
        db.service | CPUs: 0.1
        db.service | Cycles/s: 200
        VM 104 | CPUs: 0.3
        other | CPUs: 0.2
      Guests, jobs and users: {VM 104: 0.3}
  - chosen: {instance: "guests:1"}
    panels:
      Guests, jobs and users:
        VM web-01: 2
        VM 105: 0.5
        Machine mail: 0.7
        Slurm job 8812: 8
        Nomad task redis 5f3a: 0.6
        User 1003: 0.25

neighbours:
  - chosen: *first_three
    options: {node: [intel, vm], instance: *instances, namespace: [batch, shop], workload: [], pod: [web], cgroup: [/web/1]}
    panels:
      Events that are not counted: *not_counted
      Who waits:
        shop web/app intel | Wait: 0.4
        shop web/app intel | Share of its time: 0.4
        shop web/app intel | Behind others: 0.3
        shop web/app intel | Behind itself: 0.05
        shop web/app intel | Throttled: 0.02
      Its time: {Running: 1.56, <<: *waits}
      Its waits over 25 ms: {Waits per second: 3}
      Its use of its CPU limit: {shop/web/app: 0.8, shop/web/proxy: 0.1, "/db.service on amd:1": 0.5}
      Its wait: {Whole wait: 0.4, Behind others: 0.3, Behind itself: 0.05, Throttled: 0.02}
      Behind whom: {batch/scan: 0.25, /user.slice: 0.05}
      Its time on a shared core: {Shared: 0.5}
      Its IPC: {IPC: 1.84782609}
      Last-level cache misses: {batch/scan: 6.0e+6, shop/web: 1.0e+6}
      Memory traffic: {batch/scan: 4.0e+9}
      Last-level cache occupancy: {batch/scan: 2.0e+7}
  - chosen: {namespace: shop, pod: web}
    panels:
      Its time: {Running: 0.66, <<: *waits}
      Its IPC: {IPC: 3}
      Behind whom: {batch/scan: 0.25, /user.slice: 0.05}
      Memory traffic: {batch/scan: 4.0e+9}
  - chosen: {top: "1"}
    panels:
      Its use of its CPU limit: {shop/web/app: 0.8}
  - chosen: {cgroup: /db.service}
    panels:
      Its IPC: {IPC: 1.25}
      Behind whom: {}
      Memory traffic: {}
  - chosen: {instance: "pods:1", pod: both-0}
    panels:
      Its wait: {Whole wait: 0.5}
      Its IPC: {IPC: 2}
  - chosen: {workload: gvisor}
    panels:
      Who waits:
        ci gvisor-0 pods:1 | Wait: 0.1
        ci gvisor-0 pods:1 | Share of its time: 0.25
      Behind whom: {ci/whole-0: 0.1}
      Last-level cache occupancy: {ci/gvisor-0: 7}
  - chosen: {instance: "sums:1", workload: api}
    options: {node: [intel, vm], instance: *instances, namespace: [ci], workload: [api], pod: [], cgroup: []}
    panels:
      Who waits: {ci api sums:1 | Wait: 0.6, ci api sums:1 | Share of its time: 0.6}
      Its time: {Running: 0.3, Memory: 1.5}
      Its waits over 25 ms: {Waits per second: 5}
      Its use of its CPU limit: {}
      Its wait: {Whole wait: 0.6}
      Its IPC: {IPC: 2.5}
      Behind whom: {batch/etl: 0.3, db.service: 0.15, /init.scope: 0.1, other: 0.05}
      Last-level cache misses: {ci/api: 4, db.service: 3}
      Last-level cache occupancy: {ci/api: 9}
  - chosen: {cgroup: /qemu}
    panels:
      Who waits: {VM web-01 /qemu guests:1 | Wait: 0.5, VM web-01 /qemu guests:1 | Share of its time: 0.2}
      Behind whom: {Slurm job 8812 /job: 0.5}
      Last-level cache misses: {VM web-01 /qemu: 5}

health:
  - chosen: *first_three
    options: {node: [intel, vm], instance: *instances}
    panels:
      Exporters: {value: 3}
      Down: {value: 1}
      Exporters with a faulty event: {value: 1}
      Failed reloads: {value: 1}
      Dropped cgroups: {value: 2}
      Events that are not counted: *not_counted
      Coverage:
        intel host: 0.4
        intel cgroup: 0.75
        intel uncore: 0.9
        amd:1 cgroup: 0.5
      Cgroups: {tracked: 5, dropped: 2}
      Approximate events: {llc_misses FILLS | Nodes: 1, memory_read_write_bytes CHANNELS | Nodes: 1}
      Unattributed CPU time: {intel: 0.25}
      Unattributed share: {intel: 0.172413793}
      Unattributed cycles: {intel: 0.7e+9}
      Evicted cgroups: {intel: 0.5}
      Paused: {intel: 0.02}
      Dropped log lines: {intel: 0.6}
      Read errors: {intel: 0.1}
      BPF map full: {intel: 0.2}
      Missed switches: {intel: 0.3}
      Lost waits: {intel: 0.7}
      Evicted pairs: {intel: 0.8}
      Cgroups under resctrl: {monitored: 3}
      OTLP failures: {intel: 0.4}
      Read duration: {intel: 0.004}
      CPU: {intel: 0.01}
      CPU at switches: {intel: 0.03}
      Memory: {intel: 9000000}
      Descriptors: {intel: 0.1}
      Versions: {1.0.0 | Nodes: 2, 0.9.0 | Nodes: 1}
      Engines: {bpf | Nodes: 1, perf | Nodes: 1}
  - chosen: {node: vm}
    panels:
      Exporters with a faulty event: {value: 0}
  - chosen: {instance: "pods:1|sums:1"}
    panels:
      Coverage: {"sums:1 cgroup": 0.5}
      Unattributed share: {"pods:1": 0.5, "sums:1": 0.2}
