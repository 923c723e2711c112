//! How a reading is divided into OTLP resources and requests.

use crate::otlp::block;
use crate::pods::{Node, UID};
use crate::support::receiver::{Push, Receiver, attributes, translated};
use crate::support::*;
use prost::Message;
use std::collections::BTreeSet;

const OWN_POD: &str = "k8s.node.name=node-1,k8s.pod.name=exporter,k8s.pod.ip=10.0.0.9,team=a";

#[test]
fn a_container_is_a_resource_with_its_own_pod_and_not_the_exporters() {
    need_root!();
    let (receiver, node) = (Receiver::start(None), Node::new("bpf"));
    let (app, service) = (node.container("a"), node.top.child("a.service"));
    node.link("a");
    let mut exporter = command(BINARY);
    exporter.env("OTEL_RESOURCE_ATTRIBUTES", OWN_POD);
    exporter.arg("--path.container-logs").arg(node.links.path());
    let config = node.top.config("faults", "aggregate: {by: namespace}");
    let otlp = block(&receiver.url, "grpc", "resources: workload");
    let _exporter = Exporter::start_as(exporter, &(config + &otlp));
    let pushes = receiver.next_reading();
    let find = |name: &str, key: &str, value: &str| {
        let found = pushes[0].resources().find_map(|(resource, points)| {
            let of_name = points.into_iter().filter(|(metric, _)| metric.name == name);
            let mut all = of_name.map(|(_, point)| attributes(&point.attributes));
            Some((all.find(|own| own.get(key).is_some_and(|own| own == value))?, resource))
        });
        let (point, resource) = found.expect(value);
        assert_eq!([&resource["service.instance.id"], &resource["team"]], ["node-1", "a"]);
        let is_name =
            |(key, _): &(String, String)| key.contains("k8s") || key.contains("container");
        [resource, point].map(|all| {
            Vec::from_iter(all.into_iter().filter(is_name).map(|(k, v)| k + "=" + &v)).join(" ")
        })
    };
    let of_app = format!(
        "container.id={} k8s.container.name=app k8s.namespace.name=shop k8s.node.name=node-1 \
         k8s.pod.name=web-0 k8s.pod.uid={UID}",
        "a".repeat(64)
    );
    assert_eq!(find("pmu.cgroup.page_faults", "cgroup", &app.path), [&of_app, ""]);
    let of_node = "k8s.node.name=node-1 k8s.pod.ip=10.0.0.9 k8s.pod.name=exporter";
    assert_eq!(find("pmu.cgroup.page_faults", "cgroup", &service.path), [of_node, ""]);
    assert_eq!(
        find("pmu.aggregate.page_faults", "k8s.namespace.name", "shop"),
        ["k8s.namespace.name=shop k8s.node.name=node-1", "k8s.namespace.name=shop"]
    );
}

#[test]
fn requests_are_full_and_within_the_limit_and_nothing_is_left_out() {
    need_root!();
    const CONTAINERS: usize = 600;
    let pods = ManyPods::new(CONTAINERS);
    for (keys, limit) in [
        ("", 900_000),
        ("resources: workload", 900_000),
        ("max_request_bytes: 50000", 50_000),
        ("max_request_bytes: 50000, resources: workload", 50_000),
    ] {
        let (receiver, mut exporter) = (Receiver::start(None), command(BINARY));
        exporter.arg("--path.container-logs").arg(pods.links.path());
        let otlp = block(&receiver.url, "grpc", &format!("interval: 500ms, {keys}"));
        let _exporter = Exporter::start_as(exporter, &(pods.config(EIGHT_EVENTS, "") + &otlp));
        let pushes = receiver.next_reading();

        let sizes = Vec::from_iter(pushes.iter().map(|push| push.request.encoded_len()));
        let (last, full) = sizes.split_last().unwrap();
        let is_full = |size| (limit * 9 / 10..=limit).contains(size);
        assert!(!full.is_empty() && full.iter().all(is_full) && *last <= limit, "{sizes:?}");
        let pushed = translated(&pushes);
        let counts = pushed.samples().keys().filter(|series| series.0.starts_with("pmu_cgroup_"));
        assert_eq!(counts.count(), 8 * CONTAINERS, "{keys}");
        assert_eq!(pushed.samples().len(), pushes.iter().flat_map(Push::points).count());

        let resources = pushes.iter().flat_map(Push::resources);
        let ids = Vec::from_iter(resources.filter_map(|(mut own, _)| own.remove("container.id")));
        let expected = if keys.contains("workload") { CONTAINERS } else { 0 };
        assert_eq!(BTreeSet::from_iter(&ids).len(), expected);
        assert!(ids.len() < expected + pushes.len(), "only a request's end splits a container");
    }
}
