//! Which container, pod, service, VM or job a cgroup holds, and the labels that say so. Pure.

mod labels;
mod link;
mod path;
mod pod_name;
mod pods;
mod rules;
#[cfg(test)]
mod tests;

pub use link::LogLink;
pub use path::{in_pod, is_in_pod};
pub use pod_name::workload_of;
pub use pods::{CgroupLabels, PodChanges, Pods};
pub use rules::{LABEL_NAMES, PathRules, has_name, is_workload};
