{{- if .Values.podMonitor.enabled }}
{{- if .Values.serviceMonitor.enabled }}
{{- fail "enable podMonitor or serviceMonitor, not both: every count would be scraped twice" }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "pmu-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labelsWith" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "pmu-exporter.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    {{- include "pmu-exporter.endpoint" (list . .Values.podMonitor) | nindent 4 }}
{{- end }}
