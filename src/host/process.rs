//! Where a process is, for people who name a workload by one.

use crate::model::CompactSort;
use procfs::process::Process;
use std::os::unix::fs::MetadataExt;

/// Each has a name under `/proc/self/ns`, and the kernel gives the first of it this inode.
pub const PID_NAMESPACE: (&str, u64) = ("pid", 0xefff_fffc);
pub const CGROUP_NAMESPACE: (&str, u64) = ("cgroup", 0xefff_fffb);

pub fn is_in_first((kind, inode): (&str, u64)) -> bool {
    std::fs::metadata(format!("/proc/self/ns/{kind}")).is_ok_and(|own| own.ino() == inode)
}

/// The same for all processes of one running kernel, and for no other.
pub fn boot_id() -> Option<String> {
    procfs::sys::kernel::random::boot_id().ok()
}

/// Its cgroups in the hierarchies that can be counted, v2's first, and without their roots.
pub fn cgroups_of(pid: i32) -> Result<Vec<String>, String> {
    let listed = Process::new(pid).and_then(|process| process.cgroups());
    let mut listed = listed.map_err(|_| format!("no process {pid} can be seen"))?.0;
    listed.retain(|of| of.hierarchy == 0 || of.controllers.iter().any(|c| c == "perf_event"));
    listed.order_by_key(|of| of.hierarchy);
    Ok(listed.into_iter().map(|of| of.pathname).filter(|path| path != "/").collect())
}

/// For a number or a path that another program gives or takes, and that a container would mistake.
pub fn cgroups_on_host(pid: i32) -> Result<Vec<String>, String> {
    match [PID_NAMESPACE, CGROUP_NAMESPACE].into_iter().all(is_in_first) {
        true => cgroups_of(pid),
        false => Err(format!("the host's process {pid} cannot be looked up from a container")),
    }
}
