//! Where the cpu controller's files are, and what they say, under either version of cgroups.

use crate::host::Mount;
use crate::model::{Cause, OsError, Status, Unit};
use crate::source::inventory::{is_gone, mount_depth};
use std::path::{Component, Path, PathBuf};

pub const MICROCORES: Unit = Unit { name: "cores", counts_per_unit: 1e6 };

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    /// In [`MICROCORES`].
    pub limit: Option<u64>,
    /// On the scale of cgroup v2.
    pub weight: Option<u64>,
}

pub struct Controller {
    /// The mount point. No cgroup above it can be seen.
    pub top: PathBuf,
    /// The directory of the cgroup `/`.
    root: PathBuf,
    is_v1: bool,
}

impl Controller {
    /// `root` is the directory of the cgroup `/` in the hierarchy that is counted.
    pub fn find(mounts: &[Mount], root: &Path) -> Result<Controller, Cause> {
        let around = mounts.iter().filter(|mount| root.starts_with(&mount.point));
        let counted = around.max_by_key(|mount| mount.point.components().count());
        let counted = counted.ok_or(Cause::NoCgroupHierarchy)?;
        // Mounts that lie side by side show the same part of their hierarchies.
        let distance = |mount: &&Mount| {
            (mount.point.parent() != counted.point.parent(), mount_depth(&mount.root))
        };
        let Some(own) = mounts.iter().filter(|mount| is_v1(mount)).min_by_key(distance) else {
            let in_v2 = Controller { top: counted.point.clone(), root: root.into(), is_v1: false };
            return has_it_in_v2(counted).then_some(in_v2).ok_or_else(not_mounted);
        };
        let in_hierarchy =
            names(&counted.root).join(root.strip_prefix(&counted.point).unwrap_or(root));
        let in_mount = in_hierarchy.strip_prefix(names(&own.root)).map_err(|_| not_mounted())?;
        Ok(Controller { top: own.point.clone(), root: join(&own.point, in_mount), is_v1: true })
    }

    pub fn directory(&self, cgroup: &Path) -> PathBuf {
        join(&self.root, cgroup)
    }

    /// A cgroup's own settings. `None` is one that cgroup v1's cpu hierarchy lacks, and whose tasks
    /// may so be anywhere in it.
    pub fn read(&self, directory: &Path) -> Result<Option<Settings>, OsError> {
        let file = |name| match std::fs::read_to_string(directory.join(name)) {
            Ok(text) => Ok(text),
            Err(error) if is_gone(&error) => Ok(String::new()),
            Err(error) => Err(OsError(error.raw_os_error().unwrap_or(libc::EIO))),
        };
        if !self.is_v1 {
            let (max, weight) = (file("cpu.max")?, number(&file("cpu.weight")?));
            let (quota, period) = max.split_once(' ').unwrap_or_default();
            return Ok(Some(Settings { limit: limit(number(quota), number(period)), weight }));
        }
        let Some(shares) = number(&file("cpu.shares")?) else { return Ok(None) };
        let limit = match number(&file("cpu.cfs_quota_us")?) {
            None => None,
            quota => limit(quota, number(&file("cpu.cfs_period_us")?)),
        };
        Ok(Some(Settings { limit, weight: Some(weight_of_shares(shares)) }))
    }
}

/// No quota is spelled `max` or `-1`.
fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

fn limit(quota: Option<u64>, period: Option<u64>) -> Option<u64> {
    let cores = quota? as f64 / period? as f64;
    Some((cores * MICROCORES.counts_per_unit).round() as u64)
}

/// As the kernel's `sched_weight_to_cgroup`.
fn weight_of_shares(shares: u64) -> u64 {
    ((shares * 100 + 512) / 1024).clamp(1, 10_000)
}

/// From inside a cgroup namespace, the host's root is `/../..`, which has no names.
fn names(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

fn join(directory: &Path, below: &Path) -> PathBuf {
    directory.components().chain(names(below).components()).collect()
}

fn is_v1(mount: &Mount) -> bool {
    mount.filesystem == "cgroup" && mount.options.iter().any(|option| option == "cpu")
}

fn has_it_in_v2(mount: &Mount) -> bool {
    let listed = || std::fs::read_to_string(mount.point.join("cgroup.controllers"));
    mount.filesystem == "cgroup2"
        && listed().is_ok_and(|names| names.split_whitespace().any(|name| name == "cpu"))
}

pub fn why_missing(mounts: &[Mount]) -> Option<Cause> {
    (!mounts.iter().any(|mount| is_v1(mount) || has_it_in_v2(mount))).then(not_mounted)
}

fn not_mounted() -> Cause {
    Cause::OfSource {
        status: Status::Unsupported,
        problem: "no mounted hierarchy has the cpu controller for these cgroups".into(),
        remedy: "mount the host's cgroups with that controller, and reload",
    }
}

pub fn unreadable(error: OsError) -> Cause {
    Cause::OfSource {
        status: Status::Partial,
        problem: format!("the cpu controller's files of some cgroups cannot be read ({error})"),
        remedy: "let this user read them, or exclude those cgroups",
    }
}
