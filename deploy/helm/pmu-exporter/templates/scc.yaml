{{- if .Values.openshift }}
{{- $security := include "pmu-exporter.securityContext" . | fromYaml }}
{{- $volumes := list "configMap" "hostPath" "secret" }}
{{- range .Values.extraVolumes }}
{{- $volumes = concat $volumes (omit . "name" | keys) }}
{{- end -}}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ include "pmu-exporter.sccName" . }}
  labels:
    {{- include "pmu-exporter.labels" . | nindent 4 }}
priority: 0
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: {{ .Values.hostPID | default false }}
allowHostPorts: false
allowPrivilegedContainer: {{ $security.privileged | default false }}
allowPrivilegeEscalation: {{ dig "allowPrivilegeEscalation" true $security }}
readOnlyRootFilesystem: {{ $security.readOnlyRootFilesystem | default false }}
allowedCapabilities: {{ ($security.capabilities).add | default list | toJson }}
defaultAddCapabilities: []
requiredDropCapabilities: {{ ($security.capabilities).drop | default list | toJson }}
volumes: {{ uniq $volumes | toJson }}
seccompProfiles: ["*"]
runAsUser:
  type: RunAsAny
# MustRunAs would also demand the namespace's own level.
seLinuxContext:
  type: RunAsAny
fsGroup:
  type: RunAsAny
supplementalGroups:
  type: RunAsAny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "pmu-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labels" . | nindent 4 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [{{ include "pmu-exporter.sccName" . }}]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "pmu-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "pmu-exporter.fullname" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "pmu-exporter.serviceAccountName" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
