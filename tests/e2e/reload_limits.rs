//! Reloads that run into the descriptor limit, and what many reloads leave behind.

use crate::support::*;
use rustix::process::Signal;

const SUCCESSFUL: &str = "pmu_exporter_config_last_reload_successful";
const PAUSED: &str = "pmu_exporter_paused_seconds_total";

under_both_engines!(
    counters_that_do_not_fit_twice_are_reopened_and_the_pause_is_published,
    a_config_that_does_not_fit_at_all_is_refused_and_the_old_one_counts_on,
);

/// It has 24 descriptors for counters. One CPU, the eight events and one cgroup take 10, or 18 under `perf`.
fn start_with_64_descriptors(cgroup: &Cgroup) -> Exporter {
    let mut limited = command("sh");
    limited.args(["-c", "ulimit -n 64; exec \"$@\"", "sh", BINARY]);
    Exporter::start_as(limited, &config(cgroup, EIGHT_EVENTS))
}

fn config(cgroup: &Cgroup, events: &str) -> String {
    format!("cpus: {}\n{}", cpus()[0], cgroup.config(events, ""))
}

fn assert_all_count(exporter: &Exporter, cgroup: &Cgroup, runs: f64) {
    spin("faults", 10_000, cpus()[0], cgroup);
    let scrape = exporter.scrape();
    assert_eq!(scrape.label_values("pmu_event_status", "status"), ["counting"; 16]);
    assert_within(
        1.0,
        runs * 10_000.0,
        scrape.value("pmu_cgroup_page_faults_total", &[]),
        "faults",
    );
}

fn counters_that_do_not_fit_twice_are_reopened_and_the_pause_is_published(engine: &'static str) {
    need_root!();
    let cgroup = Cgroup::counted_by(engine);
    let exporter = start_with_64_descriptors(&cgroup);
    assert_all_count(&exporter, &cgroup, 1.0);
    assert_eq!(exporter.scrape().value(PAUSED, &[]), 0.0);
    let more = format!("{EIGHT_EVENTS}, minor-faults, major-faults");
    for (reloads, events) in [&more, &more, EIGHT_EVENTS].into_iter().enumerate() {
        match reloads {
            1 => exporter.process.signal(Signal::HUP),
            _ => exporter.reload(&config(&cgroup, events)),
        }
        wait_for("the reload", || {
            (exporter.log_lines("message=reloaded").len() > reloads).then_some(())
        });
    }
    assert_all_count(&exporter, &cgroup, 2.0);
    assert!(exporter.scrape().value(PAUSED, &[]) > 0.0);
}

fn a_config_that_does_not_fit_at_all_is_refused_and_the_old_one_counts_on(engine: &'static str) {
    need_root!();
    let cgroup = Cgroup::counted_by(engine);
    let exporter = start_with_64_descriptors(&cgroup);
    assert_all_count(&exporter, &cgroup, 1.0);
    let events = (0..30).map(|n| format!("'software/config=2,config1={n}/'"));
    let too_many = config(&cgroup, &Vec::from_iter(events).join(", "));
    std::fs::write(exporter.process.path("config.yaml"), too_many).unwrap();
    exporter.wait_for_log("not reloaded");
    assert!(
        exporter.log_lines("not reloaded")[0].contains("the descriptor limit of 64 is used up")
    );
    assert_eq!(exporter.scrape().value(SUCCESSFUL, &[]), 0.0);
    assert_all_count(&exporter, &cgroup, 2.0);
}

#[test]
fn new_event_names_leave_no_memory_behind() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let _children: Vec<_> = (0..1900).map(|n| parent.child(n.to_string())).collect();
    let config = |round| {
        let events = (0..8).map(|n| format!("{{event: faults, name: e{round}_{n}}}"));
        parent.config(&Vec::from_iter(events).join(", "), "")
    };
    let exporter = Exporter::start(&config(0));
    let heap_kib_after = |rounds: std::ops::Range<u32>| {
        for round in rounds {
            exporter.get("/api/v1/events");
            exporter.reload(&config(round));
        }
        exporter.thread_status("RssAnon:")[0]
    };
    let (before, after) = (heap_kib_after(1..4), heap_kib_after(4..12));
    // Keeping every total would take 5,700 KiB.
    assert!(after < before + 2000, "from {before} to {after} KiB");
}
