//! Reads `[BEFORE, NOW, CGROUP]` as JSON, and prints what `/api/v1/interval` derives from them. The
//! first two are answers of `/api/v1/status`, and the first and the last may be null.

use pmu_exporter::{Interval, Overview, Status};

fn main() -> serde_json::Result<()> {
    let (before, now, cgroup): (Option<Status>, Status, Option<String>) =
        serde_json::from_reader(std::io::stdin().lock())?;
    let overview = Overview::new(Interval::since(before.as_ref(), &now), cgroup.as_deref());
    serde_json::to_writer(std::io::stdout().lock(), &overview)
}
