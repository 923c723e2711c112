"""`--prometheus` as a client: through what stands in front of a server, and when that fails."""

import base64
import gzip
import json
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from ssl import PROTOCOL_TLS_SERVER, SSLContext
from typing import ClassVar

from asking import END, run
from harness import Prometheus, prometheus
from timelines import LONG_AGO, Cgroup, Node, history, service, work

SECRET = "s3cr3t-0f-th3-t3st"
SLOW = Cgroup(service("db"), [(LONG_AGO, work(0.5, io=0.5))])
HISTORY = history([Node({"instance": "n1"}, [SLOW], since=-600)], END)


@dataclass
class Request:
    path: str
    headers: Message


@dataclass
class Reply:
    body: bytes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@contextmanager
def serving(
    reply: Callable[[Request], Reply], tls: SSLContext | None = None
) -> Iterator[tuple[str, list[Request]]]:
    """Its address, and the requests so far. A form is given to `reply` as a query."""
    requests: list[Request] = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            requests.append(request := Request(self.path, self.headers))
            answer = reply(request)
            with suppress(OSError):
                self.send_response_only(answer.status)
                for name, value in (answer.headers | {"Content-Length": len(answer.body)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(answer.body)

        def do_POST(self) -> None:
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.path += "&" + form if "?" in self.path else "?" + form
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def certificate(directory: Path) -> SSLContext:
    """For 127.0.0.1, signed by `ca.crt`."""
    new = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-days", "1"]
    authority = ["-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.crt"]
    own = ["-subj", "/CN=server", "-keyout", "key", "-out", "crt", "-CA", "ca.crt"]
    own += ["-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    for options in (authority, [*own, "-addext", "basicConstraints=CA:FALSE"]):
        subprocess.run([*new, *options], cwd=directory, check=True, capture_output=True)
    context = SSLContext(PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "crt", directory / "key")
    return context


class Client(unittest.TestCase):
    server: ClassVar[Prometheus]
    directory: ClassVar[Path]

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(prometheus({}, HISTORY))
        cls.directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (cls.directory / "token").write_text(f"\ufeff{SECRET}\r\n\r\n")

    def forward(self, request: Request) -> Reply:
        return Reply(self.server.get(request.path[request.path.index("/api/v1") :]).encode())

    def ask(self, url: str, *more: object, status: int = 0, **environment: str) -> str:
        """All that it prints, at the most talkative level of its log."""
        asked = ["why", "--prometheus", url, "--at", END, "--log.level=debug", *more]
        outcome = run(*asked, **environment)
        printed = outcome.stdout + outcome.stderr
        self.assertEqual(outcome.returncode, status, printed)
        self.assertEqual(status == 0, "db.service" in outcome.stdout, printed)
        for secret in (SECRET, base64.b64encode(f"ops:{SECRET}".encode()).decode()):
            self.assertNotIn(secret, printed)
        return printed

    def ways_to_sign_in(self, address: str) -> list[list[str]]:
        return [
            [f"http://ops:{SECRET}@{address}"],
            [address, f"--prometheus.token-file={self.directory}/token"],
            [address, f"--prometheus.header=X-Api-Key: {SECRET}"],
            [f"{address}/?key={SECRET}"],
        ]

    def test_a_prefix_a_tenant_and_each_kind_of_credentials_go_with_every_request(self) -> None:
        with serving(self.forward) as (address, requests):
            tenant = "--prometheus.header=X-Scope-OrgID: shop"
            self.ask(f"http://ops:{SECRET}@{address}/a/b/graph?dedup=true", "db", tenant)
            basic = "Basic " + base64.b64encode(f"ops:{SECRET}".encode()).decode()
            for request in requests:
                self.assertRegex(request.path, r"^/a/b/api/v1/[a-z_/]+\?dedup=true&")
                self.assertEqual(request.headers["X-Scope-OrgID"], "shop")
                self.assertEqual(request.headers["Authorization"], basic)
            requests.clear()
            self.ask(address, f"--prometheus.token-file={self.directory}/token")
            self.assertEqual({r.headers["Authorization"] for r in requests}, {f"Bearer {SECRET}"})

    def test_tls_takes_a_private_authority(self) -> None:
        with serving(self.forward, certificate(self.directory)) as (address, _):
            self.ask(f"https://{address}", "db", f"--tls.ca-file={self.directory}/ca.crt")
            self.assertIn("no trusted CA", self.ask(f"https://{address}", "db", status=1))

    def test_the_proxy_of_the_environment_is_used_unless_that_leaves_the_host_out(self) -> None:
        with serving(self.forward) as (address, requests):
            proxy = f"http://ops:{SECRET}@{address}"
            self.ask(self.server.address, "db", HTTP_PROXY=proxy, NO_PROXY="127.0.0.1")
            self.assertEqual(requests, [])
            self.ask(self.server.address, "db", HTTP_PROXY=proxy)
            hosts = {urllib.parse.urlsplit(request.path).netloc for request in requests}
            self.assertEqual(hosts, {self.server.address})

    def test_a_redirect_is_followed_on_the_same_server_and_to_no_other(self) -> None:
        def moved(start: str) -> Callable[[Request], Reply]:
            return lambda request: (
                self.forward(request)
                if request.path.startswith("/new")
                else Reply(b"", 307, {"Location": f"{start}/new{request.path}"})
            )

        with serving(moved("")) as (address, _):
            self.ask(address, "db")
        with serving(self.forward) as (other, requests), serving(moved(f"http://{other}")) as first:
            for way in self.ways_to_sign_in(first[0]):
                self.assertIn(f"redirects to http://{other}/new", self.ask(*way, "db", status=1))
            self.assertEqual(requests, [])

    def test_a_secret_that_the_server_repeats_is_not_shown(self) -> None:
        def refuse(request: Request) -> Reply:
            said = [request.headers[name] for name in ("Authorization", "X-Api-Key")]
            return Reply(f"wrong: {said} {request.path}".encode(), 401)

        with serving(refuse) as (address, _):
            for way in self.ways_to_sign_in(address):
                printed = self.ask(*way, "db", status=1)
                self.assertRegex(printed, r"401 Unauthorized \(give .*wrong: .*\*\*\*")
            short = self.ask(address, "--prometheus.header=X-Api-Key: k3y", status=1)
            escaped = self.ask(f"{address}/?key=a%2Fb%2Fc", status=1)
            self.assertNotRegex(short + escaped, "k3y|a%2Fb")
            self.ask(address, f"--prometheus.header=Bearer {SECRET}", status=2)
            self.ask(f"http://ops:1/{SECRET}@{address}", status=2)
            both = self.ways_to_sign_in(f"ops:{SECRET}@{address}")[1]
            self.assertIn("give only one", self.ask(*both, status=2))

    def test_what_is_no_answer_is_an_error_that_names_the_cause(self) -> None:
        error = json.dumps({"status": "error", "errorType": "execution", "error": "no\x1b[2J"})
        bomb = Reply(gzip.compress(b" " * (65 << 20), 1), headers={"Content-Encoding": "gzip"})
        for reply, cause in [
            (Reply(b"<html>Sign in</html>"), "not an answer of Prometheus's API"),
            (Reply(b'{"status":"success","data":["pmu'), "not an answer of Prometheus's API"),
            (Reply(b"<html>", 404), "404 Not Found (does the URL lack a prefix"),
            (Reply(error.encode(), 422), r"422 Unprocessable Entity: no\u{1b}[2J"),
            (Reply(error.encode()), r"no\u{1b}[2J"),
            (Reply(b'{"status":"success","data":["up"]}'), "see that it scrapes the exporter"),
            (bomb, "its answer is over 64 MiB"),
        ]:
            with serving(lambda _, reply=reply: reply) as (address, _):  # type: ignore[misc]
                self.assertIn(cause, self.ask(address, "db", status=1))
        self.assertIn("Connection refused", self.ask(address, status=1))

    def test_a_servers_limit_on_samples_is_told_with_a_remedy(self) -> None:
        with prometheus({}, HISTORY, "--query.max-samples=100") as limited:
            printed = self.ask(limited.address, "db", status=1)
        self.assertRegex(printed, "too many samples .*; ask for less with --match")

    def test_a_slow_server_gets_a_line_of_progress_and_then_a_timeout(self) -> None:
        def late(request: Request) -> Reply:
            time.sleep(4 * ("/query" in request.path))
            return self.forward(request)

        with serving(late) as (address, requests):
            printed = self.ask(address, "db", "--prometheus.timeout=3s", status=1)
        self.assertRegex(printed, rf"(?s)Asking {address}: \d s.*no answer within 3s")
        self.assertIn("timeout=3s", requests[-1].path)

    def test_a_partial_answer_is_never_an_all_clear(self) -> None:
        for more in ({"warnings": ["store b is down"]}, {"isPartial": True}, {"infos": ["fine"]}):

            def partial(request: Request, more: object = more) -> Reply:
                return Reply(json.dumps(json.loads(self.forward(request).body) | more).encode())

            with serving(partial) as (address, _):
                for target in (["db"], []):
                    printed = self.ask(address, *target)
                    self.assertEqual("may be incomplete" in printed, "infos" not in more)
