//! What people call a row.

use crate::model::Labels;

/// The labels that tell a scope's rows apart, the widest first.
const IDENTIFYING: [&str; 10] =
    ["cgroup", "pid", "command", "pmu", "package", "numa_node", "l3", "core", "cpu", "core_type"];

/// `namespace/pod/container`, a unit, a guest, or a path.
pub fn display_name(labels: &Labels) -> String {
    let of_pod = ["namespace", "pod", "container"].map(|name| labels.get(name));
    let names = ["unit", "vm", "machine", "cgroup"];
    match (of_pod, names.iter().find_map(|name| labels.get(name))) {
        ([Some(_), Some(_), _], _) => Vec::from_iter(of_pod.into_iter().flatten()).join("/"),
        (_, Some(name)) if !name.is_empty() => name.to_owned(),
        _ => "cgroups outside cgroups.root".to_owned(),
    }
}

/// The same in every row of a scope. A container's names say more than its path.
pub fn short_labels(labels: &Labels) -> Vec<(String, String)> {
    let is_container = ["namespace", "pod", "container"].iter().all(|n| labels.get(n).is_some());
    let short = |name: &str| {
        let value = labels.get(name)?;
        let value =
            if name == "cgroup" && is_container { display_name(labels) } else { value.to_owned() };
        Some((name.to_owned(), value))
    };
    IDENTIFYING.into_iter().filter_map(short).collect()
}
