//! Which container, pod or service a cgroup holds, and the labels that say so. Pure.

mod link;
mod path;
mod pods;
#[cfg(test)]
mod tests;

pub use link::LogLink;
pub use path::{has_name, identify, is_in_pod};
pub use pods::{CgroupLabels, Pods};
