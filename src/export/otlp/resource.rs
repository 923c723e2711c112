//! The resource's attributes, by the semantic conventions.

use super::encode::attribute;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::resource::v1::Resource;
use std::collections::BTreeMap;

/// The user's attributes in `given` replace those that are detected here.
pub fn describe(given: &[(String, String)]) -> Resource {
    let mut all: BTreeMap<&str, String> =
        given.iter().map(|(key, value)| (&**key, value.clone())).collect();
    // A pod's own host name is not its node's.
    let own_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let host = all.get("host.name").or(all.get("k8s.node.name")).cloned().unwrap_or_else(own_name);
    let found = [
        ("service.name", env!("CARGO_PKG_NAME")),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("service.instance.id", &host),
        ("host.name", &host),
        ("host.arch", if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" }),
        ("os.type", "linux"),
    ];
    found
        .into_iter()
        .for_each(|(key, value)| _ = all.entry(key).or_insert_with(|| value.to_owned()));
    let attributes = all.into_iter().map(|(key, value)| attribute(key, Value::StringValue(value)));
    Resource { attributes: attributes.collect(), ..Default::default() }
}
