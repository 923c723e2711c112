{{- define "pmu-exporter.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "pmu-exporter.fullname" -}}
{{- $name := include "pmu-exporter.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "pmu-exporter.selectorLabels" -}}
app.kubernetes.io/name: {{ include "pmu-exporter.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pmu-exporter.labels" -}}
{{ include "pmu-exporter.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* A map with its values as strings, since `--set a=1` gives a number. */}}
{{- define "pmu-exporter.strings" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $strings $key (toString $value) }}
{{- end }}
{{- end }}
{{- toYaml $strings }}
{{- end }}

{{/* Takes (list $ LABELS). The chart's own labels win, since selectors need them. */}}
{{- define "pmu-exporter.labelsWith" -}}
{{- include "pmu-exporter.strings" (merge (include "pmu-exporter.labels" (first .) | fromYaml) (last . | default dict)) }}
{{- end }}

{{- define "pmu-exporter.scheme" -}}
{{ or .Values.webConfig.tls .Values.webConfig.clientCertificates | ternary "https" "http" }}
{{- end }}

{{/* Not /-/ready: a node that cannot count must not stall a rollout. */}}
{{- define "pmu-exporter.probe" -}}
{{- if .Values.webConfig.clientCertificates -}}
tcpSocket:
  port: metrics
{{- else -}}
httpGet:
  path: /-/healthy
  port: metrics
  scheme: {{ include "pmu-exporter.scheme" . | upper }}
{{- end }}
timeoutSeconds: 5
{{- end }}

{{- define "pmu-exporter.readOnly" -}}
readOnly: true
{{- if semverCompare ">=1.31-0" .Capabilities.KubeVersion.Version }}
recursiveReadOnly: IfPossible
{{- end }}
{{- end }}

{{/* Takes (list $ MONITOR). */}}
{{- define "pmu-exporter.endpoint" -}}
{{- $monitor := last . }}
{{- $isExported := (first .).Values.exportedNamespace -}}
- port: metrics
  scheme: {{ $monitor.scheme | default (include "pmu-exporter.scheme" (first .)) }}
  honorLabels: {{ not $isExported }}
  relabelings:
    # These name the exporter's own pod, and would land on every series that lacks them.
    - action: labeldrop
      regex: {{ if not $isExported }}namespace|{{ end }}pod|container
    - action: replace
      sourceLabels: [__meta_kubernetes_pod_node_name]
      targetLabel: node
    # A pod's address would split the node's history at each rollout.
    - action: replace
      sourceLabels: [__meta_kubernetes_pod_node_name]
      targetLabel: instance
    {{- with $monitor.relabelings }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- range $key, $value := pick $monitor "interval" "scrapeTimeout" "tlsConfig" "basicAuth" "metricRelabelings" }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* Takes (list $ TEXT), a file of rules or a dashboard. In JSON, a word may follow a written \n. */}}
{{- define "pmu-exporter.withNamespaceLabel" -}}
{{- if (first .).Values.exportedNamespace }}
{{- regexReplaceAll `(\b|\\n)namespace\b` (last .) "${1}exported_namespace" }}
{{- else }}
{{- last . }}
{{- end }}
{{- end }}

{{/* Git writes a link as a plain file where core.symlinks is off, as it often is on Windows. */}}
{{- define "pmu-exporter.brokenLink" -}}
{{- fail (printf "the chart's %s must be a symbolic link to a directory; clone with `git clone -c core.symlinks=true`, or install the packaged chart" .) }}
{{- end }}
