apiVersion: v2
name: pmu-exporter
description: CPU performance counters per node and per pod, for Prometheus and OpenTelemetry
type: application
# deploy/generate takes both versions from Cargo.toml.
version: 0.2.0
appVersion: "0.2.0"
keywords: [prometheus, opentelemetry, perf, pmu, exporter]
