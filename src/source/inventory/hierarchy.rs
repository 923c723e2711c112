//! Which mounted hierarchy an engine can count.

use crate::host::Mount;
use crate::model::{Cause, CompactSort, Engine, OsError};
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

/// The directory that the label `/` stands for. `configured` may be a cgroup in the hierarchy,
/// or a directory above its mount point, as `/sys/fs/cgroup` is on a hybrid host. A cgroup need not
/// exist yet.
pub fn find_root(
    mounts: &[Mount],
    configured: Option<&Path>,
    engine: Engine,
) -> Result<PathBuf, Cause> {
    // A v1 mount takes the controller away from v2. BPF needs no controller, but sees only v2.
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
    usable.order_by_key(|mount| mount_depth(&mount.root));

    let hierarchy = usable.first().map(|mount| mount.point.clone());
    let Some(configured) = configured else { return hierarchy.ok_or(Cause::NoCgroupHierarchy) };
    let resolve = |start: &Path| {
        let rest = configured.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    let root: PathBuf = configured.ancestors().find_map(resolve).unwrap_or(configured.into());
    if usable.iter().any(|mount| root.starts_with(&mount.point)) {
        return Ok(root);
    }
    let below = usable.iter().find(|mount| mount.point.parent() == Some(&root));
    below.map(|mount| mount.point.clone()).ok_or_else(|| {
        let outside = Cause::CgroupRootOutside { root: configured.into(), engine, hierarchy };
        missing_root(configured).unwrap_or(outside)
    })
}

/// Where `root` is the top of a container's own mount, the mount that shows the host's cgroups.
pub fn wider_mount<'a>(mounts: &'a [Mount], root: &Path) -> Option<&'a Path> {
    let own = mounts.iter().rfind(|mount| mount.point == root)?;
    let is_alike = |m: &&Mount| m.filesystem == own.filesystem && is_v1(m) == is_v1(own);
    let widest = mounts.iter().filter(is_alike).min_by_key(|mount| mount_depth(&mount.root))?;
    (mount_depth(&widest.root) < mount_depth(&own.root)).then_some(&widest.point)
}

pub fn missing_root(root: &Path) -> Option<Cause> {
    let error = OsError::from(rustix::fs::stat(root).err()?);
    Some(Cause::CgroupRootMissing { root: root.into(), error })
}

/// Whether `directory` is in a cgroup v2 hierarchy, or will be once it is made.
pub fn is_v2(directory: &Path) -> bool {
    const CGROUP2_MAGIC: u32 = 0x6367_7270;
    let filesystem = directory.ancestors().find_map(|path| rustix::fs::statfs(path).ok());
    filesystem.is_some_and(|fs| fs.f_type as u32 == CGROUP2_MAGIC)
}

/// How many cgroups there are below `cgroup`. Only cgroup v2 tells.
pub fn count_descendants(cgroup: &Path) -> Option<usize> {
    read_stat(&cgroup.join("cgroup.stat"), "nr_descendants")
}

/// A number from one of a cgroup's files of `key value` lines.
pub fn read_stat<T: FromStr>(file: &Path, key: &str) -> Option<T> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

fn is_v1(mount: &Mount) -> bool {
    mount.filesystem == "cgroup" && mount.options.iter().any(|option| option == "perf_event")
}

/// From inside a cgroup namespace, a mount of the host's root shows as `/../..`.
pub fn mount_depth(root: &Path) -> isize {
    let step = |component| match component {
        Component::ParentDir => -1,
        Component::Normal(_) => 1,
        _ => 0,
    };
    root.components().map(step).sum()
}
