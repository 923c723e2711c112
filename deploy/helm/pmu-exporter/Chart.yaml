apiVersion: v2
name: pmu-exporter
description: CPU performance counters per node and per pod, for Prometheus and OpenTelemetry
type: application
# deploy/generate takes both versions from Cargo.toml.
version: 0.1.0
appVersion: "0.1.0"
keywords: [prometheus, opentelemetry, perf, pmu, exporter]
