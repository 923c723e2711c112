{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "pmu-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "pmu-exporter.selectorLabels" . | nindent 6 }}
  endpoints:
    {{- include "pmu-exporter.endpoint" (list . .Values.serviceMonitor) | nindent 4 }}
{{- end }}
