# What the dashboards show for fleet.yaml. A dashboard's first view must list every panel; a later
# one lists those that it is about. A table's cell is "its labels' values | its column".
fleet:
  - chosen: &first_three {instance: "intel:1|amd:1|vm:1"}
    options: {node: [intel, vm], instance: &instances ["amd:1", "guests:1", "intel:1", "pods:1", "sums:1", "vm:1"], namespace: [batch, shop]}
    panels:
      Nodes: {value: 3}
      Without hardware events: {value: 1}
      Events that are not counted: &not_counted {cycles unsupported | Nodes: 1, fp_operations starved | Nodes: 1}
      All nodes:
        intel:1 intel | Cycles/s: 4.0e+9
        intel:1 intel | IPC: 2
        intel:1 intel | LLC MPKI: 1
        intel:1 intel | Coverage: 0.4
        intel:1 intel | Frequency: 2.5e+9
        intel:1 intel | Switches/s: 300
        intel:1 intel | CPUs: 2
        amd:1 | Cycles/s: 2.0e+9
        amd:1 | IPC: 1.5
        amd:1 | LLC MPKI: 3
        amd:1 | Frequency: 3.2e+9
        amd:1 | CPUs: 1
        vm:1 vm | Switches/s: 900
      Cycles: {"intel intel:1": 4.0e+9, "amd:1": 2.0e+9}
      IPC: {"intel intel:1": 2, "amd:1": 1.5}
      Coverage: {"intel intel:1": 0.4}
      Last-level cache MPKI: {"intel intel:1 (exact)": 1, "amd:1 (approximate)": 3}
      Branch MPKI: {"intel intel:1 (exact)": 7}
      Effective frequency: {"intel intel:1": 2.5e+9, "amd:1": 3.2e+9}
      CPU time by namespace: {shop: 0.8, batch: 0.4}
      Cycles by namespace: {shop: 2.0e+9, batch: 1.0e+9}
      Coverage by namespace: {shop: 0.75}
      Context switches: {"intel intel:1": 300, "vm vm:1": 900}
      Page faults: {"intel intel:1": 50}
  - chosen: {node: intel, namespace: batch}
    options: {node: [intel, vm], instance: ["intel:1"], namespace: [batch, shop]}
    panels:
      Nodes: {value: 1}
      Without hardware events: {value: 0}
      IPC: {"intel intel:1": 2}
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
      "Pods: cycles": {shop/web: 2.0e+9, batch/scan: 1.0e+9, batch/done: 0}
      "Pods: IPC": {shop/web: 3, batch/scan: 0.5}
      "Pods: coverage": {shop/web: 0.75}
      "Pods: last-level cache misses": {shop/web: 1.0e+6, batch/scan: 6.0e+6}
      "Pods: last-level cache MPKI": {shop/web (exact): 0.2, batch/scan (exact): 12}
      "Pods: CPU time": {shop/web: 0.8, batch/scan: 0.4}
      "Pods: all": &pods
        intel:1 shop intel web | CPUs: 0.8
        intel:1 shop intel web | Cycles/s: 2.0e+9
        intel:1 shop intel web | IPC: 3
        intel:1 shop intel web | LLC MPKI: 0.2
        intel:1 shop intel web | Coverage: 0.75
        intel:1 shop intel web | Faults/s: 30
        intel:1 batch intel scan | CPUs: 0.4
        intel:1 batch intel scan | Cycles/s: 1.0e+9
        intel:1 batch intel scan | IPC: 0.5
        intel:1 batch intel scan | LLC MPKI: 12
        intel:1 batch intel done | Cycles/s: 0
      "Services: cycles": {"/db.service on amd:1": 1.6e+9}
      "Services: IPC": {"/db.service on amd:1": 1.25}
      "Services: coverage": {"/db.service on amd:1": 0.5}
      "Services: last-level cache misses": {"/db.service on amd:1": 8.0e+6}
      "Services: last-level cache MPKI": {"/db.service on amd:1 (approximate)": 4}
      "Services: CPU time": {"/db.service on amd:1": 0.5}
      "Services: all": &services
        /db.service amd:1 db.service | CPUs: 0.5
        /db.service amd:1 db.service | Cycles/s: 1.6e+9
        /db.service amd:1 db.service | IPC: 1.25
        /db.service amd:1 db.service | LLC MPKI: 4
        /db.service amd:1 db.service | Coverage: 0.5
        /db.service amd:1 db.service | Faults/s: 11
      "Guests, jobs and users: CPU time": {}
      "Guests, jobs and users: IPC": {}
      "Guests, jobs and users: last-level cache misses": {}
  - chosen: {top: "1"}
    panels:
      "Pods: cycles": {shop/web: 2.0e+9}
      "Pods: IPC": {shop/web: 3}
      "Pods: last-level cache misses": {batch/scan: 6.0e+6}
  - chosen: {top: "1", namespace: batch}
    panels:
      "Pods: IPC": {batch/scan: 0.5}
  - chosen: {instance: "pods:1|sums:1"}
    panels:
      "Pods: cycles": {ci/whole-0: 100, ci/both-0: 200, ci/gvisor-0: 300, "ci/api on sums:1": 800}
      "Pods: IPC": {ci/whole-0: 0.5, ci/both-0: 2, ci/gvisor-0: 3, "ci/api on sums:1": 2.5}
      "Pods: coverage": {"ci/api on sums:1": 0.5}
      "Pods: last-level cache MPKI": {"ci/api on sums:1 (exact)": 2}
      "Services: CPU time":
        /cron.service on pods:1: 0.4
        db.service on sums:1: 0.1
        104 on sums:1: 0.3
        other on sums:1: 0.2
  - chosen: {instance: "guests:1"}
    panels:
      "Services: IPC": {"web-01 /qemu on guests:1": 1.5}
      "Guests, jobs and users: CPU time": &guests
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
      Cycles by CPU: {"0": 1.0e+9, "1": 3.0e+9}
      IPC by CPU: {"0": 0.5, "1": 2.5}
      Coverage by CPU: {"0": 0.4, "1": 1}
      Kernel activity: {Context switches: 300, CPU migrations: 7, Page faults: 50}
      Context switches by CPU: {"0": 100, "1": 200}
      Pods: *pods
      Services and other cgroups: {}
      Guests, jobs and users: {}
  - chosen: {instance: "amd:1"}
    panels:
      IPC: {IPC: 1.5}
      IPC by CPU: {1/3: 1.5}
      Top-down: {Back-end bound (exact): 0.6, SMT contention (exact): 0.15}
      Top-down, level 2: {"Back-end bound, not split (exact)": 0.6, SMT contention (exact): 0.15}
      Misses per thousand instructions: {Last-level cache (approximate): 3}
      Pods: {}
      Services and other cgroups: *services
  - chosen: {node: vm}
    panels:
      Events that are not counted: {cycles unsupported | Nodes: 1}
      IPC: {}
      Context switches by CPU: {"": 900}
  - chosen: {instance: "pods:1"}
    panels:
      Cycles by CPU: {"0": 100, "1": 200}
  - chosen: {instance: "sums:1"}
    panels:
      Cycles by CPU: {0/0: 400, 0/1: 600}
      Effective frequency: {Frequency: 2000}
      Pods:
        sums:1 ci api | CPUs: 0.4
        sums:1 ci api | Cycles/s: 800
        sums:1 ci api | IPC: 2.5
        sums:1 ci api | LLC MPKI: 2
        sums:1 ci api | Coverage: 0.5
      Services and other cgroups:
        sums:1 db.service | CPUs: 0.1
        sums:1 db.service | Cycles/s: 200
        sums:1 104 | CPUs: 0.3
        sums:1 | CPUs: 0.2
      Guests, jobs and users: {"VM 104 on sums:1": 0.3}
  - chosen: {instance: "guests:1"}
    panels:
      Guests, jobs and users: *guests

neighbours:
  - chosen: *first_three
    options: {node: [intel, vm], instance: *instances, namespace: [batch, shop], workload: [], pod: [web], cgroup: [/web/1]}
    panels:
      Events that are not counted: *not_counted
      Who waits:
        /web/1 app intel:1 shop intel web | Wait: 0.4
        /web/1 app intel:1 shop intel web | Share of its time: 0.4
        /web/1 app intel:1 shop intel web | Behind others: 0.3
        /web/1 app intel:1 shop intel web | Behind itself: 0.05
        /web/1 app intel:1 shop intel web | Throttled: 0.02
      Its wait: {Whole wait: 0.4, Behind others: 0.3, Behind itself: 0.05, Throttled: 0.02}
      Behind whom: {batch/scan: 0.25, /user.slice: 0.05}
      Its time on a shared core: {Shared: 0.5}
      Its IPC: {IPC: 1.84782609}
      Last-level cache misses: {batch/scan: 6.0e+6, shop/web: 1.0e+6}
      Memory traffic: {batch/scan: 4.0e+9}
      Last-level cache occupancy: {batch/scan: 2.0e+7}
  - chosen: {namespace: shop, pod: web}
    panels:
      Its IPC: {IPC: 3}
      Behind whom: {batch/scan: 0.25, /user.slice: 0.05}
      Memory traffic: {batch/scan: 4.0e+9}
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
        /gvisor/0 pods:1 ci gvisor-0 gvisor | Wait: 0.1
        /gvisor/0 pods:1 ci gvisor-0 gvisor | Share of its time: 0.25
      Behind whom: {ci/whole-0: 0.1}
      Last-level cache occupancy: {ci/gvisor-0: 7}
  - chosen: {instance: "sums:1", workload: api}
    options: {node: [intel, vm], instance: *instances, namespace: [ci], workload: [api], pod: [], cgroup: []}
    panels:
      Who waits: {sums:1 ci api | Wait: 0.6, sums:1 ci api | Share of its time: 0.6}
      Its wait: {Whole wait: 0.6}
      Its IPC: {IPC: 2.5}
      Behind whom: {batch/etl: 0.3, db.service: 0.15, /init.scope: 0.1, other: 0.05}
      Last-level cache misses: {ci/api: 4, db.service: 3}
      Last-level cache occupancy: {ci/api: 9}
  - chosen: {cgroup: /qemu}
    panels:
      Who waits: {/qemu guests:1 web-01 | Wait: 0.5, /qemu guests:1 web-01 | Share of its time: 0.2}
      Behind whom: {8812 /job: 0.5}
      Last-level cache misses: {web-01 /qemu: 5}

health:
  - chosen: *first_three
    options: {node: [intel, vm], instance: *instances}
    panels:
      Exporters: {value: 3}
      Down: {value: 1}
      Failed reloads: {value: 1}
      Dropped cgroups: {value: 2}
      Events that are not counted: *not_counted
      Coverage:
        intel intel:1 host: 0.4
        intel intel:1 cgroup: 0.75
        intel intel:1 uncore: 0.9
        amd:1 cgroup: 0.5
      Cgroups: {tracked: 5, dropped: 2}
      Approximate events: {llc_misses FILLS | Nodes: 1}
      Unattributed CPU time: {"intel intel:1": 0.25}
      Unattributed share: {"intel intel:1": 0.172413793}
      Unattributed cycles: {"intel intel:1": 0.7e+9}
      Evicted cgroups: {"intel intel:1": 0.5}
      Paused: {"intel intel:1": 0.02}
      Dropped log lines: {"intel intel:1": 0.6}
      Read errors: {"intel intel:1": 0.1}
      BPF map full: {"intel intel:1": 0.2}
      Missed switches: {"intel intel:1": 0.3}
      Lost waits: {"intel intel:1": 0.7}
      Evicted pairs: {"intel intel:1": 0.8}
      Cgroups under resctrl: {monitored: 3}
      OTLP failures: {"intel intel:1": 0.4}
      Read duration: {"intel intel:1": 0.004}
      CPU: {"intel intel:1": 0.01}
      Memory: {"intel intel:1": 9000000}
      Descriptors: {"intel intel:1": 0.1}
      Versions: {1.0.0 | Nodes: 2, 0.9.0 | Nodes: 1}
      Engines: {bpf | Nodes: 1, perf | Nodes: 1}
  - chosen: {instance: "pods:1|sums:1"}
    panels:
      Coverage: {"sums:1 cgroup": 0.5}
      Unattributed share: {"pods:1": 0.5, "sums:1": 0.2}
