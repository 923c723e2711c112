//! The standard `process_*` metrics.

use super::{Family, Kind, Value};
use crate::model::ProcessUsage;
use std::time::{Duration, UNIX_EPOCH};

pub fn families<'a>(usage: &ProcessUsage) -> [Family<'a>; 6] {
    let gauge = |name, help, value| Family::single(Kind::Gauge, name, help, Value::Whole(value));
    let (cpu, start) = (Value::Real(usage.cpu_seconds), Value::Real(usage.start_time_seconds));
    let cpu = Family::single(Kind::Counter, "process_cpu_seconds", "CPU time used.", cpu);
    let since = Some(UNIX_EPOCH + Duration::from_secs_f64(usage.start_time_seconds));
    [
        Family { since, ..cpu.in_unit("seconds") },
        Family::single(Kind::Gauge, "process_start_time_seconds", "Unix time of the start.", start)
            .in_unit("seconds"),
        gauge("process_resident_memory_bytes", "Resident memory.", usage.resident_bytes)
            .in_unit("bytes"),
        gauge("process_virtual_memory_bytes", "Virtual memory.", usage.virtual_bytes)
            .in_unit("bytes"),
        gauge("process_open_fds", "Open descriptors.", usage.open_descriptors),
        gauge("process_max_fds", "The limit on open descriptors.", usage.max_descriptors),
    ]
}
