{{/* What several objects must agree on about the pod. Each template gives YAML or a name. */}}

{{- define "pmu-exporter.createsServiceAccount" -}}
{{- if or (.Values.serviceAccount).create (and .Values.openshift (not .Values.serviceAccountName)) }}true{{ end }}
{{- end }}

{{/* Empty for the namespace's default account. */}}
{{- define "pmu-exporter.serviceAccountName" -}}
{{- if .Values.serviceAccountName }}
{{- .Values.serviceAccountName }}
{{- else if include "pmu-exporter.createsServiceAccount" . }}
{{- include "pmu-exporter.fullname" . }}
{{- end }}
{{- end }}

{{/* An SCC belongs to the cluster, where another namespace may have a release of the same name. */}}
{{- define "pmu-exporter.sccName" -}}
{{ include "pmu-exporter.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "pmu-exporter.podSecurityContext" -}}
{{- $security := .Values.podSecurityContext | default dict | deepCopy }}
{{- $options := $security.seLinuxOptions | default dict }}
{{- with .Values.seLinuxType | default $options.type | default (and .Values.openshift "spc_t") }}
{{- $_ := set $security "seLinuxOptions" (set $options "type" .) }}
{{- end }}
{{- toYaml $security }}
{{- end }}

{{- define "pmu-exporter.securityContext" -}}
{{- $security := .Values.securityContext | default dict | deepCopy }}
{{- $capabilities := $security.capabilities | default dict }}
{{- $added := $capabilities.add | default list }}
{{- if .Values.sysAdmin }}
{{- /*
CRI-O, whose versions follow those of Kubernetes, refuses a capability that the kernel lacks. Its
seccomp profile wants PERFMON beside SYS_ADMIN only from 1.31 on, so older clusters do without.
*/}}
{{- if semverCompare "<1.31-0" .Capabilities.KubeVersion.Version }}
{{- $added = without $added "PERFMON" "BPF" }}
{{- end }}
{{- $added = append $added "SYS_ADMIN" }}
{{- end }}
{{- if .Values.resctrl }}
{{- /* resctrl's directories have no write permission, even for root. */}}
{{- $added = append $added "DAC_OVERRIDE" }}
{{- end }}
{{- if $added }}
{{- $_ := set $security "capabilities" (set $capabilities "add" (uniq $added)) }}
{{- end }}
{{- toYaml $security }}
{{- end }}

{{/* A node needs to match only one term, so each of the user's terms gets the exclusions. */}}
{{- define "pmu-exporter.affinity" -}}
{{- $affinity := .Values.affinity | default dict | deepCopy }}
{{- $exclusions := list }}
{{- range $label, $values := .Values.excludeNodes }}
{{- if $values }}
{{- $exclusions = append $exclusions (dict "key" $label "operator" "NotIn" "values" $values) }}
{{- end }}
{{- end }}
{{- if $exclusions }}
{{- $nodes := $affinity.nodeAffinity | default dict }}
{{- $terms := ($nodes.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms }}
{{- range $terms }}
{{- /* An empty term matches no node, and must stay so. */}}
{{- if or .matchExpressions .matchFields }}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $exclusions) }}
{{- end }}
{{- end }}
{{- $terms = $terms | default (list (dict "matchExpressions" $exclusions)) }}
{{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
{{- $_ := set $affinity "nodeAffinity" $nodes }}
{{- end }}
{{- toYaml $affinity }}
{{- end }}
