use crate::support::*;

#[test]
fn a_user_without_privilege_gets_a_status_and_a_remedy_but_no_series() {
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    need!(paranoid.trim().parse::<i32>().unwrap() > 0, "kernel.perf_event_paranoid above 0");
    let nobody = Nobody::new();
    let exporter = Exporter::start_verbatim(nobody.command(), None);
    let scrape = exporter.scrape();
    for prefix in ["pmu_host_", "pmu_cgroup_", "pmu_coverage_"] {
        assert!(!scrape.has_prefix(prefix), "{prefix}");
    }
    for (event, scope) in [("cycles", "host"), ("page_faults", "host"), ("page_faults", "cgroup")] {
        assert_eq!(scrape.status(event, scope), "denied");
    }
    let lines = exporter.log_lines("event=page_faults ");
    assert_eq!(lines.len(), 1);
    assert!(
        lines[0].contains("CAP_PERFMON") && lines[0].contains("perf_event_paranoid"),
        "{lines:?}"
    );
    let (status, body) = exporter.get("/-/ready");
    assert!(status == 503 && body.contains("CAP_PERFMON"), "{status} {body}");
    assert_eq!(exporter.get("/-/healthy").0, 200);
}
