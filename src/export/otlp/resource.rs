//! The resources' attributes, by the semantic conventions.

use crate::export::metrics::Series;
use crate::model::workload::in_pod;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use std::collections::BTreeMap;

/// The labels that name a container, and their attributes.
pub const CONTAINER_LABELS: [(&str, &str); 4] = [
    ("namespace", "k8s.namespace.name"),
    ("pod", "k8s.pod.name"),
    ("container", "k8s.container.name"),
    ("container_id", "container.id"),
];

/// The attributes that tell a container's resource from the node's. Empty for the node itself.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Owner(Vec<(&'static str, String)>);

impl Owner {
    pub fn of(series: &Series) -> Owner {
        let attributes = series.labels().filter_map(|(name, value)| match name {
            "cgroup" => Some(("k8s.pod.uid", in_pod(value.as_ref())?.uid)),
            _ => Some((CONTAINER_LABELS.iter().find(|known| known.0 == name)?.1, value.into())),
        });
        Owner(attributes.filter(|(_, value)| !value.is_empty()).collect())
    }
}

pub struct NodeAttributes(BTreeMap<String, String>);

impl NodeAttributes {
    /// The user's attributes in `given` replace those that are detected here.
    pub fn new(given: &[(String, String)]) -> NodeAttributes {
        let mut all = BTreeMap::from_iter(given.iter().cloned());
        // A pod's own host name is not its node's.
        let own_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        let host =
            all.get("host.name").or(all.get("k8s.node.name")).cloned().unwrap_or_else(own_name);
        let found = [
            ("service.name", env!("CARGO_PKG_NAME")),
            ("service.version", env!("CARGO_PKG_VERSION")),
            ("service.instance.id", &host),
            ("host.name", &host),
            ("host.arch", if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" }),
            ("os.type", "linux"),
        ];
        for (key, value) in found {
            all.entry(key.into()).or_insert_with(|| value.into());
        }
        NodeAttributes(all)
    }

    pub fn resource_of(&self, Owner(own): &Owner) -> Resource {
        let shared = self.0.iter().filter(|(key, _)| own.is_empty() || !is_of_own_pod(key));
        let all =
            shared.map(|(key, value)| (&**key, value)).chain(own.iter().map(|(k, v)| (*k, v)));
        let attributes = all.map(|(key, value)| attribute(key, Value::StringValue(value.clone())));
        Resource { attributes: attributes.collect(), ..Default::default() }
    }
}

/// `OTEL_RESOURCE_ATTRIBUTES` may describe the exporter's pod, and that is wrong for any other.
fn is_of_own_pod(key: &str) -> bool {
    let starts_with_any = |prefixes: [&str; 2]| prefixes.iter().any(|start| key.starts_with(start));
    starts_with_any(["k8s.", "container."]) && !starts_with_any(["k8s.node.", "k8s.cluster."])
}

pub fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}
