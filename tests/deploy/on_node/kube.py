"""Commands and waits on the test node."""

import json
import subprocess
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
NODE = "rig-node"
NODE_IP = "10.240.0.1"
PATIENCE_SECONDS = 120


def run(*command, stdin=None):
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}: {result.stderr}"
    return result.stdout


def get(namespace, *what):
    return json.loads(run("kubectl", "get", "--namespace", namespace, "--output", "json", *what))


def create(*objects):
    run("kubectl", "create", "-f", "-", stdin="\n".join(map(json.dumps, objects)))


def create_secret(namespace, name, data):
    metadata = {"namespace": namespace, "name": name}
    create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})


def eventually(check):
    """Calls `check` until it stops failing, and returns its result."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return check()
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.3)
