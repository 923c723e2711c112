{{- if .Values.serviceMonitor.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pmu-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labels" . | nindent 4 }}
spec:
  # Each pod answers for its own node, so there is nothing to balance.
  clusterIP: None
  selector:
    {{- include "pmu-exporter.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 10910
      targetPort: metrics
{{- end }}
