//! What people call a row.

use crate::model::Labels;

/// The labels that tell a scope's rows apart, the widest first.
const IDENTIFYING: [&str; 10] =
    ["cgroup", "pid", "command", "pmu", "package", "numa_node", "l3", "core", "cpu", "core_type"];

const PLACES: [(&str, &str); 5] = [
    ("cpu", "CPU"),
    ("numa_node", "NUMA node"),
    ("package", "package"),
    ("l3", "L3 cache"),
    ("core", "core"),
];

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

/// The status page has room for all that is known of a workload, the widest first.
pub fn workload_title(labels: &Labels) -> String {
    let get = |name| labels.get(name).filter(|value| !value.is_empty());
    let Some(path) = get("cgroup") else { return "Outside cgroups.root".to_owned() };
    let word = |prefix: &str, name| Some(format!("{prefix}{}", get(name)?));
    let guest = word("VM ", "vm").or_else(|| word("", "machine"));
    let around = [guest, word("job ", "slurm_job"), word("", "nomad_task"), word("user ", "uid")];
    let own = ["namespace", "pod", "container", "unit"].map(|name| word("", name));
    let parts = Vec::from_iter(around.into_iter().chain(own).flatten());
    match (&parts[..], get("container_id")) {
        ([], Some(id)) => id.chars().take(12).collect(),
        ([], None) => path.to_owned(),
        _ => parts.join(" / "),
    }
}

/// For a row of the host: in words, and for a cell of the heat map.
pub fn place_names(labels: &Labels) -> (String, String) {
    let get = |name| labels.get(name).filter(|value| !value.is_empty());
    let named = PLACES.iter().filter_map(|(name, title)| Some((title, get(name)?)));
    let (words, ids): (Vec<_>, Vec<_>) = named.map(|(of, id)| (format!("{of} {id}"), id)).unzip();
    let core_type = get("core_type");
    let of_type = core_type.map(|kind| format!(" ({kind})")).unwrap_or_default();
    match ids.is_empty() {
        true => (format!("All CPUs{of_type}"), core_type.unwrap_or("all").to_owned()),
        false => (words.join(", ") + &of_type, ids.join(":")),
    }
}
