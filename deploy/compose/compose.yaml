# The exporter, Prometheus and Grafana on one Linux host: docker compose up --build
name: pmu-exporter

services:
  pmu-exporter:
    build: ../..
    command: [--config=/etc/pmu-exporter/config.yaml]
    restart: unless-stopped
    read_only: true
    security_opt: ["no-new-privileges:true"]
    cap_drop: [ALL]
    cap_add:
      - PERFMON
      - BPF
      # Debian and Ubuntu hosts need PMU_CAPABILITY=SYS_ADMIN. The default grants nothing more, and
      # is spelled differently because Compose refuses a repeated item.
      - ${PMU_CAPABILITY:-CAP_PERFMON}
    volumes:
      # A directory, since a mounted file does not follow an editor's rename.
      - ./exporter:/etc/pmu-exporter:ro
      - /sys/fs/cgroup:/host/sys/fs/cgroup:ro
    ports: ["127.0.0.1:10910:10910"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../rules:/etc/rules:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/pmu-exporter.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/pmu-exporter.yaml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  prometheus:
