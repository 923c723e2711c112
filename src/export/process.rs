//! The figures for the `process_*` metrics.

use crate::model::ProcessUsage;
use procfs::process::Process;
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

/// `None` without `/proc`, or if no file descriptor is free.
pub fn usage() -> Option<ProcessUsage> {
    let process = Process::myself().ok()?;
    let stat = process.stat().ok()?;
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    let since_boot = stat.starttime as f64 / procfs::ticks_per_second() as f64;
    Some(ProcessUsage {
        cpu_seconds: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
        start_time_seconds: procfs::boot_time_secs().ok()? as f64 + since_boot,
        resident_bytes: stat.rss * procfs::page_size(),
        virtual_bytes: stat.vsize,
        open_descriptors: process.fd_count().ok()? as u64,
        max_descriptors: getrlimit(Resource::Nofile).current?,
    })
}
