//! The mount table.

use procfs::FromBufRead;
use procfs::process::MountInfos;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Mount {
    pub point: PathBuf,
    /// The directory of the filesystem that is mounted there.
    pub root: PathBuf,
    pub filesystem: String,
    pub options: Vec<String>,
}

pub(super) fn read(procfs: &Path) -> Vec<Mount> {
    // One mount point that is not UTF-8 must not hide the others.
    let table = std::fs::read(procfs.join("self/mountinfo")).unwrap_or_default();
    let table = MountInfos::from_buf_read(String::from_utf8_lossy(&table).as_bytes());
    let mounts = table.into_iter().flatten().map(|mount| Mount {
        point: unescape(&mount.mount_point.to_string_lossy()),
        root: unescape(&mount.root),
        filesystem: mount.fs_type,
        options: mount.super_options.into_keys().collect(),
    });
    mounts.collect()
}

/// The kernel writes these four in octal, and the `procfs` crate leaves them so.
fn unescape(path: &str) -> PathBuf {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(path.to_owned(), |path, (octal, plain)| path.replace(octal, plain)).into()
}
