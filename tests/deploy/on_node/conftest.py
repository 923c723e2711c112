import bcrypt
import pytest
from exporter import Exporter
from kube import create, create_secret, run
from workload import Workload


@pytest.fixture(scope="session")
def default():
    """The chart with no values but the image."""
    exporter = Exporter("monitoring")
    exporter.install({})
    exporter.scrape()
    return exporter


@pytest.fixture
def exporter(request):
    """An empty namespace, to install the chart in."""
    namespace = request.node.name.translate(str.maketrans("_[]", "---"))[-60:].strip("-").lower()
    run("kubectl", "create", "namespace", namespace)
    yield Exporter(namespace)
    run("kubectl", "delete", "daemonsets", "--all", "--namespace", namespace, "--wait=false")


@pytest.fixture
def start_workload(default, tmp_path_factory):
    """Its pods start after the default exporter, which therefore sees all that they do."""

    def start(name, resources=None, submit=create):
        workload = Workload(tmp_path_factory.mktemp(name), "default", name, resources or {})
        submit(workload.manifest)
        workload.run("true")
        return workload

    return start


@pytest.fixture
def web_secret(exporter, tmp_path):
    """Makes the Secret `web` from a web config, with certificates and the scraper's password."""

    def certificate(name, *flags):
        output = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.crt"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        run("openssl", "req", "-x509", *key, "-subj", f"/CN={name}", *output, *flags)

    def make(tls_settings):
        certificate("ca")
        for name in "server", "client":
            issuer = ["-CA", tmp_path / "ca.crt", "-CAkey", tmp_path / "ca.key"]
            leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=DNS:{name}"]
            certificate(name, *issuer, *leaf)
        config = f"""
            tls_server_config: {{cert_file: server.crt, key_file: server.key, {tls_settings}}}
            basic_auth_users: {{scraper: "{bcrypt.hashpw(b"letmein", bcrypt.gensalt(4)).decode()}"}}
        """
        files = {file.name: file.read_text() for file in tmp_path.iterdir()}
        login = {"username": "scraper", "password": "letmein"}
        create_secret(exporter.namespace, "web", {"web-config.yaml": config, **files, **login})

    return make
