{{- if .Values.prometheusRule.enabled }}
{{- $groups := list }}
{{- range list "recording" "alerts" }}
{{- $text := printf "files/rules/%s.yaml" . | $.Files.Get }}
{{- if not $text }}{{ include "pmu-exporter.brokenLink" "files/rules" }}{{ end }}
{{- $groups = concat $groups (include "pmu-exporter.withNamespaceLabel" (list $ $text) | fromYaml).groups }}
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
