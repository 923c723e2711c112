//! Which system calls the kernel has. `ENOSYS` does not tell, since a seccomp filter can give it too.

use super::files::read_trimmed;
use std::path::Path;

#[derive(Clone, Copy, Debug, Default)]
pub struct SystemCalls {
    pub has_perf_events: bool,
    pub has_bpf: bool,
    /// This process runs under a seccomp filter.
    pub are_filtered: bool,
}

impl SystemCalls {
    pub(super) fn read(sysfs: &Path, procfs: &Path) -> SystemCalls {
        let status = read_trimmed(&procfs.join("self/status")).unwrap_or_default();
        let mode = status.lines().find_map(|line| line.strip_prefix("Seccomp:"));
        // Each call brings both files. A sandbox may hide one of them.
        let has = |sysctl, in_sysfs| {
            procfs.join("sys/kernel").join(sysctl).exists() || sysfs.join(in_sysfs).exists()
        };
        SystemCalls {
            has_perf_events: has("perf_event_paranoid", "bus/event_source"),
            has_bpf: has("unprivileged_bpf_disabled", "fs/bpf"),
            are_filtered: mode.is_some_and(|mode| mode.trim() != "0"),
        }
    }
}
