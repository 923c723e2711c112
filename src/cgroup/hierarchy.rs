//! Which mounted hierarchy an engine can count.

use crate::host::Mount;
use crate::model::Engine;
use std::path::{Component, Path, PathBuf};

/// The directory that the label `/` stands for. `configured` may be a cgroup in the hierarchy,
/// or a directory above its mount point, as `/sys/fs/cgroup` is on a hybrid host.
pub fn find_root(
    mounts: &[Mount],
    configured: Option<&Path>,
    engine: Engine,
) -> Result<PathBuf, String> {
    // A v1 mount takes the controller away from v2. BPF needs no controller, but sees only v2.
    let is_v1 = |m: &Mount| m.filesystem == "cgroup" && m.options.iter().any(|o| o == "perf_event");
    let is_v2_in_use = |mount: &Mount| {
        let mut entries = mount.point.read_dir().into_iter().flatten().flatten();
        mount.filesystem == "cgroup2" && entries.any(|entry| entry.path().is_dir())
    };
    let v1_has_it =
        mounts.iter().any(is_v1) && !(engine == Engine::Bpf && mounts.iter().any(is_v2_in_use));
    let mut usable: Vec<_> = mounts
        .iter()
        .filter(|m| if v1_has_it { is_v1(m) } else { m.filesystem == "cgroup2" })
        .collect();
    usable.sort_by_key(|mount| depth(&mount.root));

    let Some(configured) = configured else {
        let none = "no cgroup hierarchy with perf_event is mounted; mount cgroup2, \
                    or set `cgroups: {enabled: false}`";
        return usable.first().map(|mount| mount.point.clone()).ok_or(none.to_owned());
    };
    let shown = configured.display();
    let root = (configured.canonicalize())
        .map_err(|error| format!("cannot open cgroups.root, {shown}: {error}"))?;
    if usable.iter().any(|mount| root.starts_with(&mount.point)) {
        return Ok(root);
    }
    let below = usable.iter().find(|mount| mount.point.parent() == Some(&root));
    below.map(|mount| mount.point.clone()).ok_or_else(|| {
        let found = usable.first().map(|mount| format!(", which is at {}", mount.point.display()));
        let found = found.unwrap_or_default();
        format!(
            "cgroups.root, {shown}, is not in the hierarchy that the {engine} engine counts{found}"
        )
    })
}

pub fn is_v2(directory: &Path) -> bool {
    const CGROUP2_MAGIC: u32 = 0x6367_7270;
    rustix::fs::statfs(directory).is_ok_and(|fs| fs.f_type as u32 == CGROUP2_MAGIC)
}

/// From inside a cgroup namespace, a mount of the host's root shows as `/../..`.
fn depth(root: &Path) -> isize {
    let step = |component| match component {
        Component::ParentDir => -1,
        Component::Normal(_) => 1,
        _ => 0,
    };
    root.components().map(step).sum()
}
