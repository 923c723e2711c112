//! The standard `process_*` metrics.

use super::{Family, Kind, Value};
use procfs::process::Process;
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

#[derive(Debug)]
pub struct ProcessUsage {
    cpu_seconds: f64,
    start_time_seconds: f64,
    resident_bytes: u64,
    virtual_bytes: u64,
    open_descriptors: u64,
    max_descriptors: u64,
}

impl ProcessUsage {
    /// `None` without `/proc`, or while descriptors are short.
    pub fn read() -> Option<ProcessUsage> {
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

    pub fn families<'a>(&self) -> [Family<'a>; 6] {
        let gauge =
            |name, help, value| Family::single(Kind::Gauge, name, help, Value::Whole(value));
        let (cpu, start) = (Value::Real(self.cpu_seconds), Value::Real(self.start_time_seconds));
        [
            Family::single(Kind::Counter, "process_cpu_seconds", "CPU time used.", cpu)
                .in_unit("seconds"),
            Family::single(
                Kind::Gauge,
                "process_start_time_seconds",
                "Unix time of the start.",
                start,
            )
            .in_unit("seconds"),
            gauge("process_resident_memory_bytes", "Resident memory.", self.resident_bytes)
                .in_unit("bytes"),
            gauge("process_virtual_memory_bytes", "Virtual memory.", self.virtual_bytes)
                .in_unit("bytes"),
            gauge("process_open_fds", "Open descriptors.", self.open_descriptors),
            gauge("process_max_fds", "The limit on open descriptors.", self.max_descriptors),
        ]
    }
}
