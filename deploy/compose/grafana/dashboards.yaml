apiVersion: 1
providers:
  - name: pmu-exporter
    folder: pmu-exporter
    type: file
    options:
      path: /etc/grafana/dashboards
