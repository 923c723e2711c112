# For a virtual machine without a PMU: the kernel counts all of these itself.
events:
  - page-faults
  - major-faults
  - context-switches
  - cpu-migrations
  # - sched:sched_wakeup # a tracepoint; needs a mounted tracefs
host:
  by: host # one series per event instead of one per CPU
cgroups:
  include: ["/system.slice/*.service"]
  # Replaces the list above. Only per cgroup does task-clock mean time spent working.
  events: [task-clock, page-faults, context-switches]
