# Instructions per cycle and the branch miss ratio, for each container and service.
events:
  # A group is counted over the same time, so its ratio holds when counters are shared.
  - group: [cycles, instructions]
  - group: [branches, branch-misses]
host:
  by: package
cgroups:
  exclude: ["/user.slice/**"]
