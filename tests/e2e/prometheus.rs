//! A real Prometheus, and its `promtool`.

use crate::support::*;
use std::io::{Seek, Write};
use std::time::{Duration, Instant};

#[test]
fn rate_returns_the_workloads_known_rate() {
    need_root!();
    need!(has_program("prometheus"), "prometheus");
    let cgroup = Cgroup::new();
    let _odd_name = cgroup.child("a \"quoted\" \\ name");
    let exporter =
        Exporter::start(&cgroup.config("page-faults, task-clock, cycles", "start_at_zero: false"));
    let prometheus = Prometheus::scraping("prometheus", &exporter.address, "");
    let query = |expression: &str| prometheus.query(expression);
    assert_eq!(wait_for("the first scrape", || query("up")), 1.0);

    // 1,000 faults every 50 ms, on a schedule that a late start does not shift.
    spin("faults", 0, cpus()[0], &cgroup);
    let start = Instant::now();
    for tick in 1..=140 {
        spin("faults", 1000, cpus()[0], &cgroup);
        std::thread::sleep(
            (start + tick * Duration::from_millis(50)).saturating_duration_since(Instant::now()),
        );
    }
    let rate =
        query(&format!("rate(pmu_cgroup_page_faults_total{{cgroup='{}'}}[6s])", cgroup.path));
    assert_within(3.0, 20_000.0, rate.unwrap(), "faults a second");
    assert_eq!(query("min_over_time(up[1m])"), Some(1.0));
    assert_eq!(query("count(pmu_cgroup_page_faults_total)"), Some(2.0));
}

#[test]
fn promtool_finds_nothing_to_say() {
    need_root!();
    need!(has_program("promtool"), "promtool");
    let cgroup = Cgroup::new();
    let _service = cgroup.child("a \"quoted\" \\ name.service");
    for config in ["", "events: [cs:k, cpu-clock, msr/tsc/, sched:sched_switch, r1c2]"] {
        let mut metrics = tempfile::tempfile().unwrap();
        let text = Exporter::start(config).get("/metrics").1;
        // promtool accepts an empty text too.
        assert!(text.contains("\npmu_host_") && text.contains("name.service"), "{text}");
        metrics.write_all(text.as_bytes()).unwrap();
        metrics.rewind().unwrap();
        let outcome =
            Outcome::of(command("promtool").args(["check", "metrics"]).stdin(metrics)).succeeded();
        assert_eq!(outcome.stdout + &outcome.stderr, "");
    }
}
