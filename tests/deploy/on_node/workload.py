"""A pod that runs the shell commands which a test writes to its pipe."""

import os

from kube import eventually

# `kubectl exec` would add the runtime's own page faults to the container's.
SHELL = 'while read -r line; do eval "$line"; echo >>/control/done; done </control/commands'
# Few enough to fit a small memory limit.
PAGES_A_RUN = 10_000


class Workload:
    def __init__(self, directory, namespace, name, resources):
        self.name = name
        self.done = directory / "done"
        self.done.touch()
        os.mkfifo(directory / "commands")
        self.commands = os.open(directory / "commands", os.O_RDWR)
        container = {
            "name": "work",
            "image": "localhost/toolbox:1",
            "command": ["sh", "-c", SHELL],
            "resources": resources,
            "volumeMounts": [{"name": "control", "mountPath": "/control"}],
        }
        self.manifest = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": namespace, "name": name},
            "spec": {
                "containers": [container],
                "volumes": [{"name": "control", "hostPath": {"path": str(directory)}}],
                "terminationGracePeriodSeconds": 1,
            },
        }

    def run(self, command):
        before = self.done.stat().st_size
        os.write(self.commands, f"{command}\n".encode())

        def has_finished():
            assert self.done.stat().st_size > before, f"{self.name} has not finished `{command}`"

        eventually(has_finished)

    def fault(self, pages):
        self.run("; ".join([f"spin faults {PAGES_A_RUN}"] * (pages // PAGES_A_RUN)))

    def restart(self):
        os.write(self.commands, b"exit 1\n")
        # The shell reads by the byte, so this line is left for the next one.
        self.run("true")
