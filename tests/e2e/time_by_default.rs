//! What a default install has of `set: time`, and what it does without.

use crate::support::*;
use crate::time::{BLOCKED, seconds, start};

const OF_THE_ENGINE: [&str; 12] = [
    "run-queue-wait",
    "run-queue-wait-self",
    "run-queue-wait-others",
    "run-queue-wait-throttled",
    "io-wait",
    "memory-wait",
    "kernel-wait",
    "smt-shared-time",
    "interrupt-time",
    "steal-time",
    "reclaim-time",
    "run-queue-latency",
];

fn metric(event: &str) -> String {
    format!("{}_seconds", event.replace('-', "_"))
}

/// It counts the rest, and has no status that an alert looks for.
pub fn assert_does_without(exporter: &Exporter, cause: &str) {
    let scrape = exporter.scrape();
    assert_eq!(exporter.get("/-/ready").0, 200);
    assert_eq!(scrape.status("task_clock_seconds", "cgroup"), "counting");
    for event in OF_THE_ENGINE.map(metric) {
        assert_eq!(scrape.status(&event, "cgroup"), "unsupported");
        assert!(!scrape.has_prefix(&format!("pmu_cgroup_{event}")));
    }
    let statuses = scrape.label_values("pmu_event_status", "status");
    assert!(statuses.iter().all(|s| !["denied", "failed", "starved"].contains(s)), "{statuses:?}");
    assert!(exporter.log_lines("event=io_wait_seconds")[0].contains(cause));
}

#[test]
fn without_bpf_a_default_install_counts_the_rest_and_raises_no_alarm() {
    need_root!();
    let refused =
        |config| Exporter::start_as(crate::seccomp::filtered("seccomp-bpf", libc::EPERM), config);
    assert_does_without(&refused(""), "grant CAP_BPF");
    assert_does_without(&Exporter::start("cgroups: {engine: perf}"), "only the bpf engine");
    assert_eq!(
        refused("events: [{set: time}]").scrape().status("io_wait_seconds", "cgroup"),
        "denied"
    );
}

#[test]
#[ignore = "needs the x86 guest"]
fn on_an_old_kernel_a_default_install_counts_the_rest() {
    assert_does_without(&Exporter::start(""), "Linux 5.11 or later");
}

#[test]
fn a_cgroup_has_no_more_series_than_check_says_and_at_most_30() {
    need_root!();
    let parent = Cgroup::new();
    let (cgroup, exporter) = (parent.child("a"), start(&parent));
    let scrape = exporter.measure(|| spin("cpu", 10, cpus()[0], &cgroup));
    let own = scrape.samples().keys().filter(|(name, labels)| {
        labels.get("cgroup") == Some(&cgroup.path) && !name.starts_with("pmu_contention")
    });
    let said = |args: &[&str]| {
        let report = run(&[&["check", "--json"], args].concat()).succeeded().json();
        report["cost"]["series_per_cgroup"].as_u64().unwrap() as usize
    };
    let most = if scrape.has_prefix("pmu_cgroup_cycles") { 30 } else { 24 };
    assert!((17..=said(&[])).contains(&own.count()) && said(&[]) <= most, "{}", said(&[]));
    for cpu in ["sapphirerapids", "alderlake", "zen2", "zen5", "neoverse-n1", "neoverse-v2"] {
        assert!((25..=30).contains(&said(&["--cpu", cpu])), "{cpu}: {}", said(&["--cpu", cpu]));
    }
}

#[test]
fn each_event_is_counted_alone_and_in_aggregates_and_the_remainder() {
    need_root!();
    let (parent, outside) = (Cgroup::new(), Cgroup::new());
    let members = ["member-a", "member-b"].map(|name| parent.child(name));
    let _hung =
        [&members[0], &members[1], &outside].map(|c| Task::threads("hangers", 1, cpus()[0], c));
    let exporter = start(&parent);
    let by_default = exporter.scrape();
    for event in OF_THE_ENGINE {
        let more = "labels: ['/(?<team>member)-.$'], aggregate: {by: [team]}";
        exporter.reload(&parent.config_selecting("['PATH/*']", event, more));
        let rise = exporter.measure(|| spin("naps", 30, cpus()[0], &members[0]));
        let metric = metric(event);
        if rise.status(&metric, "cgroup") == "unsupported" {
            assert_eq!(by_default.status(&metric, "cgroup"), "unsupported");
            continue;
        }
        let end = if event == "run-queue-latency" { "count" } else { "total" };
        let sum = |scope| {
            let series = rise.select(&format!("pmu_{scope}_{metric}_{end}"), &[]);
            series.iter().map(|series| series.1).reduce(|a, b| a + b).expect(scope)
        };
        let [cgroups, aggregate, remainder] = ["cgroup", "aggregate", "unattributed"].map(sum);
        assert!((cgroups - aggregate).abs() < 1e-6, "{event}: {cgroups} and {aggregate}");
        match event {
            "kernel-wait" => {
                assert!(seconds(&rise, &members[1], BLOCKED[2]).min(remainder) > 0.025)
            }
            "run-queue-latency" => assert!(cgroups >= 30.0 && remainder > 0.0),
            _ => {}
        }
    }
}
