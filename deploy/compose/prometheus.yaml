global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - ../rules/recording.yaml
  - ../rules/alerts.yaml

scrape_configs:
  - job_name: pmu-exporter
    static_configs:
      - targets: ["pmu-exporter:10910"]
        # The rules and dashboards go by this label.
        labels:
          node: localhost
