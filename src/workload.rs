//! What a cgroup's path says about the workload in it. Pure.

use crate::model::text::path_text;
use std::path::Path;

#[derive(Debug, PartialEq, Eq)]
pub enum Workload<'a> {
    Container { id: &'a str },
    Service { unit: &'a str },
}

/// Monitors such as `crio-conmon-<id>` are not among these.
const RUNTIME_PREFIXES: [&str; 5] = ["", "cri-containerd-", "crio-", "docker-", "libpod-"];

pub fn identify(cgroup: &Path) -> Option<Workload<'_>> {
    let name = cgroup.file_name()?.to_str()?;
    if name.ends_with(".service") {
        return Some(Workload::Service { unit: name });
    }
    // containerd can name a cgroup `<pod slice>:cri-containerd:<id>`.
    let name = name.rsplit(':').next()?;
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let is_id = |id: &&str| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let id = RUNTIME_PREFIXES.iter().filter_map(|prefix| name.strip_prefix(prefix)).find(is_id)?;
    Some(Workload::Container { id })
}

pub fn labels(cgroup: &Path) -> Vec<(&'static str, String)> {
    let mut labels = vec![("cgroup", path_text(cgroup))];
    labels.extend(identify(cgroup).map(|workload| match workload {
        Workload::Container { id } => ("container_id", id.to_owned()),
        Workload::Service { unit } => ("unit", unit.to_owned()),
    }));
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_containers_of_each_runtime_and_not_their_helpers() {
        let id = "0123456789abcdef".repeat(4);
        let is_container = |pattern: &str| {
            let path = pattern.replace("ID", &id);
            identify(Path::new(&path)) == Some(Workload::Container { id: &id })
        };
        for path in [
            "/kubepods/burstable/pod1/ID",
            "/kubepods.slice/kubepods-pod1.slice/cri-containerd-ID.scope",
            "/kubepods/pod1/crio-ID",
            "/system.slice/docker-ID.scope",
            "/machine.slice/libpod-ID.scope",
            "/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:ID",
        ] {
            assert!(is_container(path), "{path}");
        }
        for path in ["/crio-conmon-ID.scope", "/libpod-conmon-ID", "/crio-ID/container", "/ID0"] {
            assert!(!is_container(path), "{path}");
        }
    }

    #[test]
    fn a_service_is_labelled_with_its_unit() {
        let path = "/system.slice/ssh.service";
        assert_eq!(
            labels(Path::new(path)),
            [("cgroup", path.into()), ("unit", "ssh.service".into())]
        );
        assert_eq!(labels(Path::new("/system.slice")).len(), 1);
    }
}
