//! Where in a Kubernetes pod a cgroup lies, as its path says.

use super::rules::{container_id, container_id_of};
use std::path::Path;

#[derive(Debug, PartialEq, Eq)]
pub struct InPod<'a> {
    pub uid: String,
    /// The id of the pod's container that it is, or is inside.
    pub container: Option<&'a str>,
    pub is_container: bool,
    /// It is the pod's own cgroup.
    pub is_pod: bool,
}

/// A static pod's uid; any other has four dashes more.
const UID_DIGITS: usize = 32;

fn pod_uid(name: &str) -> Option<&str> {
    let slice = name.split(':').next()?.strip_suffix(".slice");
    let uid = slice.map_or(name.strip_prefix("pod"), |slice| Some(slice.rsplit_once("-pod")?.1))?;
    let is_uid = uid.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-_".contains(&byte));
    Some(uid).filter(|uid| is_uid && !uid.is_empty())
}

/// The innermost pod, since a cluster may run inside a container of another.
pub fn in_pod(cgroup: &Path) -> Option<InPod<'_>> {
    let mut below = None;
    for (height, path) in cgroup.ancestors().enumerate() {
        let name = path.file_name()?.to_str().unwrap_or_default();
        let is_of_kubelet = |uid: &&str| {
            uid.len() >= UID_DIGITS || path.as_os_str().to_string_lossy().contains("kubepods")
        };
        if let Some(uid) = pod_uid(name).filter(is_of_kubelet) {
            let (container, its_height) = container_id(name).map_or((below, 1), |id| (Some(id), 0));
            let is_container = container.is_some() && height == its_height;
            let is_pod = height == 0 && !is_container;
            return Some(InPod { uid: uid.replace('_', "-"), container, is_container, is_pod });
        }
        below = container_id(name);
    }
    None
}

pub fn is_in_pod(cgroup: &Path) -> bool {
    in_pod(cgroup).is_some()
}

/// Kata can keep a sandbox's other processes outside the pod, in a cgroup with the sandbox's id.
pub fn kata_overhead_of(cgroup: &Path) -> Option<&str> {
    let parent = cgroup.parent()?.file_name()?;
    container_id_of(cgroup).filter(|_| parent == "kata_overhead" || parent == "kata-overhead.slice")
}
