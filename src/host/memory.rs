//! The limit on the exporter's own memory.

use super::Mount;
use super::files::read_parsed;
use procfs::{FromBufRead, ProcessCGroups};
use std::path::Path;

/// Cgroup v1 says that there is no limit with a number above this.
const UNLIMITED: usize = 1 << 62;

/// In bytes: the lowest limit of the process's cgroup, and of the ancestors that can be seen.
pub(super) fn own_limit(procfs: &Path, mounts: &[Mount]) -> Option<usize> {
    let table = std::fs::read(procfs.join("self/cgroup")).ok()?;
    let cgroups = ProcessCGroups::from_buf_read(String::from_utf8_lossy(&table).as_bytes()).ok()?;
    let has_memory = |names: &[String]| names.iter().any(|name| name == "memory");
    let limit_under = |mount: &Mount| {
        let (own, file) = match mount.filesystem.as_str() {
            "cgroup2" => (cgroups.0.iter().find(|cgroup| cgroup.hierarchy == 0), "memory.max"),
            "cgroup" if has_memory(&mount.options) => {
                (cgroups.0.iter().find(|c| has_memory(&c.controllers)), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let below_mount = Path::new(&own?.pathname).strip_prefix(&mount.root).ok()?;
        below_mount.ancestors().filter_map(|up| read_parsed(&mount.point.join(up).join(file))).min()
    };
    mounts.iter().filter_map(limit_under).min().filter(|&limit| limit < UNLIMITED)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `mounted` is the cgroup that the mount shows, and each file is a path and a content.
    fn limit(filesystem: &str, mounted: &str, own: &str, files: &[(&str, &str)]) -> Option<usize> {
        let dir = tempfile::tempdir().unwrap();
        for (path, text) in files.iter().chain(&[("self/cgroup", own)]) {
            std::fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(dir.path().join(path), format!("{text}\n")).unwrap();
        }
        let mount = Mount {
            point: dir.path().into(),
            root: mounted.into(),
            filesystem: filesystem.into(),
            options: vec!["memory".into()],
        };
        own_limit(dir.path(), &[mount])
    }

    #[test]
    fn the_lowest_limit_above_the_process_holds() {
        let files = [("a/memory.max", "4096"), ("a/b/memory.max", "max"), ("c/memory.max", "1")];
        assert_eq!(limit("cgroup2", "/", "0::/a/b", &files), Some(4096));
        assert_eq!(limit("cgroup2", "/", "0::/", &files), None);
    }

    #[test]
    fn a_container_sees_its_limit_at_the_top_of_its_own_mount() {
        assert_eq!(limit("cgroup2", "/", "0::/", &[("memory.max", "8192")]), Some(8192));
        let of_v1 = |text| [("memory.limit_in_bytes", text)];
        let own = "4:memory:/pod/app\n0::/";
        assert_eq!(limit("cgroup", "/pod/app", own, &of_v1("8192")), Some(8192));
        assert_eq!(limit("cgroup", "/pod/app", own, &of_v1("9223372036854771712")), None);
        assert_eq!(limit("cgroup2", "/../..", "0::/", &[("memory.max", "1")]), None, "the host's");
    }
}
