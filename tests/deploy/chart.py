"""Renders the chart, without a cluster."""

import json
import subprocess
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
CHART = REPOSITORY / "deploy/helm/pmu-exporter"
KUBERNETES = "1.34"


def template(values, *flags, chart=CHART):
    command = ["helm", "template", "pmu", chart, "--kube-version", KUBERNETES, "--values", "-", *flags]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, *flags):
    result = template(values, *flags)
    assert result.returncode == 0, result.stderr
    return list(yaml.safe_load_all(result.stdout))


def only(kind, objects):
    [found] = [item for item in objects if item["kind"] == kind]
    return found


def pod_of(objects):
    return only("DaemonSet", objects)["spec"]["template"]["spec"]
