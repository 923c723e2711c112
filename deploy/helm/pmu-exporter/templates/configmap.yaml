apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pmu-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- .Values.config | default dict | toYaml | nindent 4 }}
