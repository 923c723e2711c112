{{- if .Values.dashboards.enabled }}
{{- $files := .Files.Glob "files/dashboards/*.json" }}
{{- if not $files }}{{ include "pmu-exporter.brokenLink" "files/dashboards" }}{{ end }}
{{- range $path, $_ := $files }}
{{- $name := base $path | trimSuffix ".json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pmu-exporter.fullname" $ }}-dashboard-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labelsWith" (list $ $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- include "pmu-exporter.strings" . | nindent 4 }}
  {{- end }}
data:
  # The sidecar writes every chart's dashboards into one directory, hence the prefix.
  pmu-exporter-{{ $name }}.json: |
    {{- include "pmu-exporter.withNamespaceLabel" (list $ ($.Files.Get $path)) | trim | nindent 4 }}
{{- end }}
{{- end }}
