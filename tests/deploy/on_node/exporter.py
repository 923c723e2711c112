"""An installed exporter, one to a namespace."""

import json
import urllib.request
from functools import cached_property
from pathlib import Path

import yaml
from kube import REPOSITORY, eventually, get, run

from scrape import Scrape

CHART = REPOSITORY / "deploy/helm/pmu-exporter"
IMAGE = {"repository": "localhost/pmu-exporter", "tag": "test"}


class Exporter:
    def __init__(self, namespace):
        self.namespace, self.values = namespace, {}

    def helm(self, values, *command):
        flags = ["--namespace", self.namespace, "--values", "-"]
        return run("helm", *command, "pmu", CHART, *flags, stdin=json.dumps({"image": IMAGE, **values}))

    def install(self, values):
        self.values = values
        self.helm(values, "upgrade", "--install", "--create-namespace")

    def render(self, values):
        """The objects that the release would have with these values as well, by kind."""
        text = self.helm({**self.values, **values}, "template")
        return {item["kind"]: item for item in yaml.safe_load_all(text)}

    def ready_pod(self):
        pods = get(self.namespace, "pods")["items"]
        assert pods, get(self.namespace, "events")
        status = pods[0]["status"]
        assert any(container["ready"] for container in status.get("containerStatuses", [])), status
        return pods[0]

    @cached_property
    def pod(self):
        return eventually(self.ready_pod)

    @cached_property
    def process(self):
        """Its directory in /proc."""
        container = self.pod["status"]["containerStatuses"][0]["containerID"].split("//")[1]
        tasks = dict(line.split()[:2] for line in run("ctr", "tasks", "list").splitlines())
        return Path("/proc", tasks[container])

    def status(self, key):
        return dict(line.split(":", 1) for line in (self.process / "status").open())[key].strip()

    def fetch(self, path, tls=None):
        url = f"{'https' if tls else 'http'}://{self.pod['status']['podIP']}:10910{path}"
        with urllib.request.urlopen(url, context=tls, timeout=60) as response:
            return response.read().decode()

    def scrape(self):
        return Scrape(self.fetch("/metrics"))

    def log(self):
        return run("kubectl", "logs", "--namespace", self.namespace, self.pod["metadata"]["name"])
