//! Reads `[BEFORE, NOW, CGROUP, OPENED]` as JSON, and prints what `/api/v1/interval` derives from
//! them. The first two are answers of `/api/v1/status`, and all but `NOW` may be null.

use pmu_exporter::{Interval, Overview, Status, Verdicts};

fn main() -> serde_json::Result<()> {
    let (before, now, cgroup, opened): (Option<Status>, Status, Option<String>, Option<String>) =
        serde_json::from_reader(std::io::stdin().lock())?;
    let interval = || Interval::since(before.as_ref(), &now);
    let overview = Overview::new(interval(), cgroup.as_deref());
    let mut json = serde_json::to_value(&overview)?;
    json["verdicts"] =
        serde_json::to_value(Verdicts::new(interval(), &overview, opened.as_deref()))?;
    serde_json::to_writer(std::io::stdout().lock(), &json)
}
