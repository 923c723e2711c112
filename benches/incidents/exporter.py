"""Runs the binary that is scored: as a stock exporter, and as `why` without privilege."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from cgroups import wait_for
from record import Json, Record
from stage import ALLOWED_CPUS, AS_NOBODY, SCRATCH, free_port

WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def public_copy(binary: Path) -> Iterator[Path]:
    """One that the user nobody can reach."""
    with tempfile.TemporaryDirectory(prefix="incident-exporter-", dir=SCRATCH) as directory:
        copy = Path(shutil.copy(binary, directory))
        for path in (copy.parent, copy):
            path.chmod(0o755)
        yield copy


def status(url: str) -> bytes:
    with WITHOUT_PROXY.open(f"{url}/api/v1/status", timeout=30) as response:
        return bytes(response.read())


@contextmanager
def serving(binary: Path, address: str = "") -> Iterator[str]:
    """The URL of an exporter without a config."""
    address = address or f"127.0.0.1:{free_port()}"
    anywhere = ["taskset", "-c", ",".join(map(str, ALLOWED_CPUS)), "setpriv", "--pdeathsig=TERM"]
    command = [*anywhere, str(binary), "--web.listen-address", address, "--log.level", "error"]

    def is_counting() -> bool:
        if process.poll() is not None:
            raise SystemExit(f"the exporter has ended with status {process.returncode}")
        try:
            return bool(json.loads(status(f"http://{address}"))["engine"])
        except OSError:
            return False

    with subprocess.Popen(command) as process:
        try:
            wait_for(is_counting, "the exporter")
            yield f"http://{address}"
        finally:
            process.terminate()


@contextmanager
def relay(reading: Callable[[], bytes]) -> Iterator[str]:
    """The URL of a server that answers each request with `reading()`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = reading()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def why(
    binary: Path,
    target: str,
    url: str,
    *options: str,
    meanwhile: Callable[[], object] = lambda: None,
    flag: str = "--url",
) -> Json:
    """A refusal is an answer too, and a wrong one."""
    user = AS_NOBODY if os.geteuid() == 0 else ()
    command = [*user, str(binary), "why", target, flag, url, "--json", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd="/"
    ) as process:
        try:
            meanwhile()
            output, errors = process.communicate(timeout=90)
        finally:
            process.kill()
    if process.returncode:
        return {"verdict": "refused", "causes": [], "summary": errors.strip()}
    return dict(json.loads(output))


def replay(binary: Path, record: Record) -> Json:
    readings = iter(record["readings"])
    with relay(lambda: json.dumps(next(readings)).encode()) as url:
        return why(binary, record["target"], url, "--duration", "10ms")
