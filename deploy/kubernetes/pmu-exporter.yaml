# Written by deploy/generate from the Helm chart. Do not edit.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pmu-exporter
  namespace: "pmu-exporter"
  labels:
    app.kubernetes.io/name: "pmu-exporter"
    app.kubernetes.io/instance: "pmu-exporter"
    app.kubernetes.io/version: "0.2.0"
data:
  config.yaml: |
    {}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pmu-exporter
  namespace: "pmu-exporter"
  labels:
    app.kubernetes.io/name: "pmu-exporter"
    app.kubernetes.io/instance: "pmu-exporter"
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: "pmu-exporter"
      app.kubernetes.io/instance: "pmu-exporter"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: pmu-exporter
        app.kubernetes.io/name: pmu-exporter
        app.kubernetes.io/version: 0.2.0
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations:
      - effect: NoSchedule
        operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: pmu-exporter
          image: "pmu-exporter:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - --config=/etc/pmu-exporter/config/config.yaml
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
              value: "k8s.node.name=$(NODE_NAME),host.name=$(NODE_NAME)"
          ports:
            - name: metrics
              containerPort: 10910
          livenessProbe:
            httpGet:
              path: /-/healthy
              port: metrics
              scheme: HTTP
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /-/healthy
              port: metrics
              scheme: HTTP
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              add:
              - PERFMON
              - BPF
              drop:
              - ALL
            privileged: false
            readOnlyRootFilesystem: true
            runAsUser: 0
          volumeMounts:
            # A whole directory: the kubelet never updates a subPath.
            - name: config
              mountPath: /etc/pmu-exporter/config
              readOnly: true
            - name: cgroup
              mountPath: /host/sys/fs/cgroup
              readOnly: true
            # Links that name the containers. The logs that they point to are not mounted.
            - name: container-links
              mountPath: /var/log/containers
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: pmu-exporter
        - name: cgroup
          hostPath:
            path: "/sys/fs/cgroup"
            type: Directory
        - name: container-links
          hostPath:
            path: /var/log/containers
            type: DirectoryOrCreate
