"""What the chart renders for particular runtimes and clusters."""

import json
import re
import shutil

import pytest
import yaml

from chart import CHART, only, pod_of, render, template

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
EXCLUSIONS = [
    {"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]},
    {"key": "type", "operator": "NotIn", "values": ["virtual-kubelet"]},
]


def capabilities(objects):
    return pod_of(objects)["containers"][0]["securityContext"]["capabilities"]["add"]


@pytest.mark.parametrize(
    ("version", "listed", "granted"),
    [
        ("1.31.0-eks.1", None, ["PERFMON", "BPF", "SYS_ADMIN"]),
        ("1.30.9", None, ["SYS_ADMIN"]),
        ("1.34.0", [], ["SYS_ADMIN"]),
        ("1.34.0", ["SYS_ADMIN", "SYS_NICE"], ["SYS_ADMIN", "SYS_NICE"]),
    ],
)
def test_sys_admin_keeps_the_others_where_cri_o_wants_them(version, listed, granted):
    own = {} if listed is None else {"securityContext": {"capabilities": {"add": listed}}}
    assert capabilities(render({"sysAdmin": True, **own}, "--kube-version", version)) == granted


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ({}, None),
        ({"seLinuxType": "spc_t", "podSecurityContext": None}, {"type": "spc_t"}),
        ({"openshift": True}, {"type": "spc_t"}),
        ({"openshift": True, "seLinuxType": "own_t"}, {"type": "own_t"}),
        (
            {"openshift": True, "podSecurityContext": {"seLinuxOptions": {"type": "own_t", "level": "s0"}}},
            {"type": "own_t", "level": "s0"},
        ),
    ],
)
def test_the_selinux_type(values, options):
    assert pod_of(render(values))["securityContext"].get("seLinuxOptions") == options


@pytest.mark.parametrize(
    ("values", "used", "is_created"),
    [
        ({}, None, False),
        ({"serviceAccountName": "own"}, "own", False),
        ({"serviceAccountName": "own", "serviceAccount": {"create": True}}, "own", True),
        ({"serviceAccount": {"create": True}}, "pmu-pmu-exporter", True),
        ({"openshift": True}, "pmu-pmu-exporter", True),
        ({"openshift": True, "serviceAccountName": "own"}, "own", False),
    ],
)
def test_the_service_account(values, used, is_created):
    objects = render(values)
    assert pod_of(objects).get("serviceAccountName") == used
    created = [item["metadata"]["name"] for item in objects if item["kind"] == "ServiceAccount"]
    assert created == [used] * is_created


@pytest.mark.parametrize(
    "values",
    [
        {},
        {
            "sysAdmin": True,
            "resctrl": True,
            "hostPID": True,
            "webConfig": {"existingSecret": "web"},
            "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
        },
    ],
)
def test_the_scc_allows_what_the_pod_has_and_no_other_capability(values):
    objects = render({"openshift": True, **values})
    scc, pod = only("SecurityContextConstraints", objects), pod_of(objects)
    annotations = only("DaemonSet", objects)["spec"]["template"]["metadata"]["annotations"]
    assert annotations == {"openshift.io/required-scc": scc["metadata"]["name"]}
    assert scc["allowedCapabilities"] == capabilities(objects)
    assert {kind for volume in pod["volumes"] for kind in volume} - {"name"} <= set(scc["volumes"])
    allowed = {key for key, value in scc.items() if key.startswith("allow") and value is True}
    assert allowed == {"allowHostDirVolumePlugin"} | ({"allowHostPID"} if pod.get("hostPID") else set())


def test_releases_of_one_name_have_an_scc_each():
    releases = [render({"openshift": True}, "--namespace", namespace) for namespace in ("a", "b")]
    assert len({only("SecurityContextConstraints", objects)["metadata"]["name"] for objects in releases}) == 2


def test_each_term_of_an_affinity_gets_the_exclusions():
    arm = {"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}
    name = {"key": "metadata.name", "operator": "In", "values": ["one"]}

    def affinity(*terms):
        nodes = {
            REQUIRED: {"nodeSelectorTerms": list(terms)},
            "preferredDuringSchedulingIgnoredDuringExecution": [],
        }
        return {"nodeAffinity": nodes, "podAntiAffinity": {}}

    own = affinity({"matchExpressions": [arm]}, {"matchFields": [name]}, {})
    assert pod_of(render({"affinity": own}))["affinity"] == affinity(
        {"matchExpressions": [arm, *EXCLUSIONS]}, {"matchFields": [name], "matchExpressions": EXCLUSIONS}, {}
    )
    assert pod_of(render({"affinity": own, "excludeNodes": None}))["affinity"] == own


def test_an_exclusion_can_be_dropped():
    affinity = pod_of(render({"excludeNodes": {"type": []}}))["affinity"]
    assert affinity["nodeAffinity"][REQUIRED] == {"nodeSelectorTerms": [{"matchExpressions": EXCLUSIONS[:1]}]}


@pytest.mark.parametrize(
    ("endpoint", "passed"),
    [
        ("http://$(NODE_IP):4318", "http://[$(NODE_IP)]:4318"),
        ("https://$(NODE_IP)", "https://[$(NODE_IP)]"),
        ("http://[$(NODE_IP)]:4318", None),
        ("http://$(NODE_IP).nodes.example:4318/$(NODE_IP)", None),
    ],
)
def test_the_nodes_address_gets_brackets_where_it_is_the_host(endpoint, passed):
    variables = pod_of(render({"otlp": {"endpoint": endpoint}}))["containers"][0]["env"]
    assert {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": passed or endpoint} in variables


def test_exported_namespace_renames_that_label_and_nothing_else():
    def rules_and_dashboards(is_exported):
        on = {"enabled": True}
        objects = render({"exportedNamespace": is_exported, "prometheusRule": on, "dashboards": on})
        maps = [item["data"] for item in objects if "grafana_dashboard" in item["metadata"]["labels"]]
        dashboards = [json.loads(text) for data in maps for text in data.values()]
        return json.dumps([only("PrometheusRule", objects)["spec"], dashboards]).replace("\\n", " ")

    plain, exported = rules_and_dashboards(False), rules_and_dashboards(True)
    assert set(re.findall(r"\w*namespace\b", exported)) == {"exported_namespace", "behind_namespace"}
    assert exported.replace("exported_namespace", "namespace") == plain


def test_an_upgrade_that_reuses_older_values_renders(tmp_path):
    """`helm upgrade --reuse-values` takes the old release's defaults, which lack the newer keys."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    defaults = yaml.safe_load((chart / "values.yaml").read_text())
    for key in "seLinuxType", "openshift", "exportedNamespace", "excludeNodes", "serviceAccount":
        del defaults[key]
    (chart / "values.yaml").write_text(json.dumps(defaults))
    values = {"podMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}
    result = template(values, chart=chart)
    assert result.returncode == 0, result.stderr
    assert list(yaml.safe_load_all(result.stdout)) == render({**values, "excludeNodes": None})
