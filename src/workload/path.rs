//! What a cgroup's path says about the workload in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Debug, PartialEq, Eq)]
pub enum Workload<'a> {
    Container { id: &'a str },
    Service { unit: &'a Path },
}

/// Where in a Kubernetes pod a cgroup lies.
#[derive(Debug, PartialEq, Eq)]
pub struct InPod<'a> {
    pub uid: String,
    /// The id of the pod's container that it is, or is inside.
    pub container: Option<&'a str>,
    pub is_container: bool,
}

/// Monitors such as `crio-conmon-<id>` are not among these.
const RUNTIME_PREFIXES: [&str; 5] = ["", "cri-containerd-", "crio-", "docker-", "libpod-"];
/// A static pod's uid; any other has four dashes more.
const UID_DIGITS: usize = 32;

pub fn identify(cgroup: &Path) -> Option<Workload<'_>> {
    let name = cgroup.file_name()?.as_bytes();
    if name.ends_with(b".service") {
        // systemd puts `_` before a name that could be taken for a file of the kernel's.
        let unit = OsStr::from_bytes(name.strip_prefix(b"_").unwrap_or(name));
        return Some(Workload::Service { unit: Path::new(unit) });
    }
    container_id(str::from_utf8(name).ok()?).map(|id| Workload::Container { id })
}

/// Whether people would call the cgroup so: by its path, its unit, or its libvirt domain.
pub fn has_name(cgroup: &Path, name: &str) -> bool {
    let own = cgroup.file_name().unwrap_or_default().to_string_lossy();
    let unescaped = own.replace("\\x2d", "-");
    let stem =
        [".service", ".scope", ".slice"].iter().find_map(|kind| unescaped.strip_suffix(kind));
    let domain = stem.and_then(|stem| stem.strip_prefix("machine-qemu-")?.split_once('-'));
    let names = [Some(&*own), Some(&unescaped), stem, domain.map(|(_number, domain)| domain)];
    cgroup == Path::new("/").join(name) || !own.is_empty() && names.contains(&Some(name))
}

fn container_id(name: &str) -> Option<&str> {
    // containerd can name a cgroup `<pod slice>:cri-containerd:<id>`.
    let name = name.rsplit(':').next()?;
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let is_id = |id: &&str| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    RUNTIME_PREFIXES.iter().filter_map(|prefix| name.strip_prefix(prefix)).find(is_id)
}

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
            return Some(InPod { uid: uid.replace('_', "-"), container, is_container });
        }
        below = container_id(name);
    }
    None
}

pub fn is_in_pod(cgroup: &Path) -> bool {
    in_pod(cgroup).is_some()
}
