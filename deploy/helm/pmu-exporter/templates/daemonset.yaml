{{- $web := .Values.webConfig }}
{{- if and (or $web.tls $web.clientCertificates) (not $web.existingSecret) }}
{{- fail "webConfig.tls and webConfig.clientCertificates describe the file in webConfig.existingSecret, which is not set" }}
{{- end }}
{{- $annotations := .Values.podAnnotations | default dict | deepCopy }}
{{- if .Values.openshift }}
{{- /* Else admission may choose another SCC that the account can use, and change the pod to fit. */}}
{{- $annotations = merge $annotations (dict "openshift.io/required-scc" (include "pmu-exporter.sccName" .)) }}
{{- end }}
{{- $attributes := list "k8s.node.name=$(NODE_NAME)" "host.name=$(NODE_NAME)" }}
{{- range $key, $value := .Values.otlp.resourceAttributes }}
{{- $attributes = append $attributes (printf "%s=%s" $key (toString $value | urlquery | replace "+" "%20")) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "pmu-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pmu-exporter.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "pmu-exporter.selectorLabels" . | nindent 6 }}
  {{- with .Values.updateStrategy }}
  updateStrategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  template:
    metadata:
      labels:
        {{- include "pmu-exporter.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- include "pmu-exporter.strings" . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key, $value := pick .Values "hostPID" "imagePullSecrets" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with include "pmu-exporter.serviceAccountName" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- with include "pmu-exporter.affinity" . | fromYaml }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "pmu-exporter.strings" . | nindent 8 }}
      {{- end }}
      {{- with include "pmu-exporter.podSecurityContext" . | fromYaml }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: pmu-exporter
          {{- $tag := .Values.image.tag | default .Chart.AppVersion }}
          image: "{{ .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --config=/etc/pmu-exporter/config/config.yaml
            {{- if $web.existingSecret }}
            - --web.config.file=/etc/pmu-exporter/web/web-config.yaml
            {{- end }}
            {{- if .Values.resctrl }}
            - --path.resctrl=/host/sys/fs/resctrl
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: {{ join "," $attributes | quote }}
            {{- with .Values.otlp.endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              {{- /* A URL needs brackets around an IPv6 address, and the exporter takes them around any. */}}
              value: {{ regexReplaceAll `//(\$\(NODE_IP\))([:/]|$)` . "//[${1}]${2}" | quote }}
            {{- end }}
            {{- with .Values.otlp.protocol }}
            - name: OTEL_EXPORTER_OTLP_PROTOCOL
              value: {{ quote . }}
            {{- end }}
            {{- if .Values.otlp.headersSecret.name }}
            - name: OTEL_EXPORTER_OTLP_HEADERS
              valueFrom:
                secretKeyRef:
                  {{- toYaml .Values.otlp.headersSecret | nindent 18 }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 10910
          livenessProbe:
            {{- include "pmu-exporter.probe" . | nindent 12 }}
            failureThreshold: 6
          readinessProbe:
            {{- include "pmu-exporter.probe" . | nindent 12 }}
            periodSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- include "pmu-exporter.securityContext" . | nindent 12 }}
          volumeMounts:
            # A whole directory: the kubelet never updates a subPath.
            - name: config
              mountPath: /etc/pmu-exporter/config
              readOnly: true
            - name: cgroup
              mountPath: /host/sys/fs/cgroup
              {{- include "pmu-exporter.readOnly" . | nindent 14 }}
            # Links that name the containers. The logs that they point to are not mounted.
            - name: container-links
              mountPath: /var/log/containers
              readOnly: true
            {{- if .Values.tracefs }}
            - name: tracefs
              mountPath: /host/sys/kernel/tracing
              readOnly: true
            {{- end }}
            {{- if .Values.resctrl }}
            - name: resctrl
              mountPath: /host/sys/fs/resctrl
            {{- end }}
            {{- if $web.existingSecret }}
            - name: web-config
              mountPath: /etc/pmu-exporter/web
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "pmu-exporter.fullname" . }}
        - name: cgroup
          hostPath:
            path: {{ .Values.cgroupPath | quote }}
            type: Directory
        - name: container-links
          hostPath:
            path: /var/log/containers
            type: DirectoryOrCreate
        {{- if .Values.tracefs }}
        - name: tracefs
          hostPath:
            path: /sys/kernel/tracing
            type: Directory
        {{- end }}
        {{- if .Values.resctrl }}
        - name: resctrl
          hostPath:
            path: /sys/fs/resctrl
            type: Directory
        {{- end }}
        {{- with $web.existingSecret }}
        - name: web-config
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
