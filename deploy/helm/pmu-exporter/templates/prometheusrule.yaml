{{- if .Values.prometheusRule.enabled }}
{{- $groups := list }}
{{- range list "recording" "alerts" }}
{{- $groups = concat $groups (printf "files/rules/%s.yaml" . | $.Files.Get | fromYaml).groups }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "pmu-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
