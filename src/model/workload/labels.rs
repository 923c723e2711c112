//! Puts a cgroup's labels together.

use super::LogLink;
use super::pod_name::workload_of;
use super::rules::{LABEL_NAMES, PathRules, built_in_labels, container_id_of};
use crate::model::Labels;
use crate::model::text::path_text;
use std::path::Path;

/// `of_pod` is any link of the cgroup's pod, and `own` that of its container.
pub fn labels(
    cgroup: &Path,
    custom: &PathRules,
    of_pod: Option<&LogLink>,
    own: Option<&LogLink>,
) -> Labels {
    let mut labels = vec![("cgroup", path_text(cgroup))];
    if let Some(link) = of_pod {
        let names = [link.namespace(), link.pod(), workload_of(link.pod())].map(String::from);
        labels.extend(["namespace", "pod", "workload"].into_iter().zip(names));
    }
    labels.extend(own.map(|link| ("container", link.container().into())));
    labels.extend(container_id_of(cgroup).map(|id| ("container_id", id.into())));
    // A service in a guest has a series of its own, and a sum for the guest must include it.
    let downwards = || Vec::from_iter(cgroup.ancestors()).into_iter().rev();
    for path in downwards() {
        labels.extend(built_in_labels(path).filter(|(name, _)| *name != "unit" || path == cgroup));
    }
    for path in downwards().filter(|_| !custom.patterns().is_empty()) {
        labels.extend(custom.matching(path).flat_map(|index| custom.captures(index, path)));
    }
    // Of several values for one name, the last holds.
    labels.reverse();
    let place = |name: &str| LABEL_NAMES.iter().position(|own| *own == name).unwrap_or(usize::MAX);
    labels.sort_by_key(|(name, _)| (place(name), *name));
    labels.dedup_by_key(|(name, _)| *name);
    Labels::from_iter(labels)
}
