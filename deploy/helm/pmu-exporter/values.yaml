image:
  # No image is published. Build one, push it, and name it here.
  repository: pmu-exporter
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# The exporter's config file; config/reference.yaml has its keys. Running pods reload it once the
# kubelet has updated the file, which typically takes a minute.
config: {}

# Grants SYS_ADMIN beside PERFMON and BPF; before Kubernetes 1.31, in their place. Needed where
# kernel.perf_event_paranoid is 3 or more (Debian, Ubuntu), under CRI-O before 1.35.1, and before
# Linux 5.8.
sysAdmin: false

# The pod's SELinux type. Where Fedora's or RHEL's policy is enforced, it must be spc_t.
seLinuxType: ""

# Adds an SCC that admits this pod, and a service account that may use it. seLinuxType then
# defaults to spc_t.
openshift: false

# Mounts the node's /sys/kernel/tracing, which tracepoint events need.
tracefs: false

# Mounts the node's /sys/fs/resctrl for writing, and grants DAC_OVERRIDE.
# `set: resctrl` needs this and hostPID.
resctrl: false
# Shares the node's PID namespace, in which resctrl's thread ids are.
hostPID: false

# The node's cgroups. On a hybrid or v1 node the hierarchies are mounts below this one, and
# an older runtime leaves those writable: name the one hierarchy, as in /sys/fs/cgroup/unified.
cgroupPath: /sys/fs/cgroup

# Nothing is pushed without an endpoint, here or in config.otlp, which has the other settings.
# For a private CA or a client certificate, mount a Secret with extraVolumes and extraVolumeMounts,
# and name its files in config.otlp.tls.
otlp:
  # $(NODE_IP) and $(NODE_NAME) stand for the pod's node. http://[$(NODE_IP)]:4318 suits IPv4 and IPv6.
  endpoint: ""
  # http/protobuf (the default) or grpc.
  protocol: ""
  # Added to k8s.node.name and host.name.
  resourceAttributes: {}
  # A Secret whose key holds headers as name=value,name=value.
  headersSecret:
    name: ""
    key: headers

# TLS and passwords for the endpoint.
webConfig:
  # A Secret with an exporter-toolkit file as web-config.yaml, and the files that it names.
  existingSecret: ""
  # Whether that file turns TLS on. Probes and monitors then use HTTPS.
  tls: false
  # Whether it requires client certificates. The kubelet has none, so probes then use TCP.
  clientCertificates: false

# For the Prometheus Operator. Enable one of the two monitors.
podMonitor:
  enabled: false
  labels: {}
  interval: ""
  scrapeTimeout: ""
  # Default: https with webConfig.tls, else http.
  scheme: ""
  tlsConfig: {}
  basicAuth: {}
  # Applied after the chart's own.
  relabelings: []
  metricRelabelings: []

# The same, through a headless Service.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
  scrapeTimeout: ""
  scheme: ""
  tlsConfig: {}
  basicAuth: {}
  relabelings: []
  metricRelabelings: []

# For a Prometheus that overwrites `namespace`, as OpenShift's for user workloads does. The monitors
# keep a workload's namespace as exported_namespace, and the rules and dashboards use that label.
exportedNamespace: false

# The recording rules and alerts.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

# The requests cover the peak at start-up, and a scrape every 15 seconds. `pmu-exporter check`
# estimates a config's peak on a node.
# No CPU limit: a throttled exporter reads its CPUs at different times.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 256Mi

podSecurityContext:
  seccompProfile:
    type: RuntimeDefault

securityContext:
  # Runtimes give added capabilities to uid 0 alone.
  runAsUser: 0
  privileged: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    add: [PERFMON, BPF]

updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
    effect: NoSchedule
affinity: {}
# No pod goes to a node whose label has one of these values. This adds to `affinity`. Fargate and
# virtual nodes cannot run the pod, which would stay pending and stall every rollout.
excludeNodes:
  eks.amazonaws.com/compute-type: [fargate]
  type: [virtual-kubelet]
priorityClassName: ""
# For admission policies that go by account. Its token is never mounted.
serviceAccountName: ""
serviceAccount:
  # Creates that account. Without a name, it is named after the release.
  create: false
podAnnotations: {}
podLabels: {}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
