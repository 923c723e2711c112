{{- if include "pmu-exporter.createsServiceAccount" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "pmu-exporter.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
