//! The exporter against `perf stat` on known workloads, with whatever this machine can count:
//!
//!     sudo -E PMU_REQUIRED=1 cargo test --test e2e -- --ignored --nocapture hardware::
//!
//! With `PMU_REQUIRED=1`, an event that cannot be compared fails the test. Otherwise it is named.

use crate::support::*;
use std::io::Write;

const LOOP: u64 = 2_000_000_000;

/// The event and its metric; the workload and its amount, and its true count where known.
fn trials() -> [(&'static str, &'static str, &'static str, u64, Option<u64>); 4] {
    // Half of the loop's instructions are branches, but `tests/rigs/x86-guest` has a fixed rate.
    let model = std::path::Path::new("/etc/pmu-model").exists().then(X86Model::of_guest);
    let branches = model.map_or(LOOP / 2, |model| {
        model.count(if model.is_amd() { 0xc2 } else { 0xc4 }, LOOP) as u64
    });
    [
        ("instructions:u", "instructions_user", "instructions", LOOP, Some(LOOP)),
        ("branches:u", "branches_user", "instructions", LOOP, Some(branches)),
        ("cycles:u", "cycles_user", "instructions", LOOP, None),
        ("page-faults", "page_faults", "faults", 200_000, Some(200_000)),
    ]
}

#[test]
#[ignore = "is for a quiet machine"]
fn counts_agree_with_perf_stat() {
    let is_pmu_required = match std::env::var("PMU_REQUIRED").unwrap_or_default().as_str() {
        "1" => true,
        "" | "0" => false,
        other => panic!("PMU_REQUIRED is {other:?}, and must be 0 or 1"),
    };
    let can_run = is_root() && has_program("perf");
    assert!(can_run || !is_pmu_required, "PMU_REQUIRED=1, but the test needs root and perf");
    need_root!();
    need!(has_program("perf"), "perf");
    println!("{}", run(&["info", "--json"]).json()["cpu"]);
    for (event, metric, work, amount, known) in trials() {
        for engine in ["bpf", "perf"] {
            let cgroup = Cgroup::counted_by(engine);
            let exporter =
                Exporter::start(&format!("host: {{enabled: false}}\n{}", cgroup.config(event, "")));
            let status = exporter.scrape().status(metric, "cgroup").to_owned();
            if status != "counting" {
                let message = format!("{event} under {engine} is {status}");
                assert!(!is_pmu_required, "PMU_REQUIRED=1, but {message}");
                assert_ne!(metric, "page_faults", "{message}, although it needs no PMU");
                // Written past the test runner's capture, which would hide it.
                writeln!(std::io::stderr(), "NOT COMPARED: {message}").unwrap();
                continue;
            }
            let mut perf = command("perf");
            perf.args(["stat", "--no-scale", "-x,", "-e", event])
                .arg(&*SPIN)
                .args([work, &amount.to_string()])
                .arg(&cgroup.dir);
            let mut by_perf = 0.0;
            let rise = exporter.measure(|| {
                // A hybrid CPU has a line for each type of core.
                let report = Outcome::of(&mut perf).succeeded().stderr;
                by_perf = report
                    .lines()
                    .filter_map(|line| line.split(',').next()?.parse::<f64>().ok())
                    .sum();
            });
            let ours = rise.value(&format!("pmu_cgroup_{metric}_total"), &[]);
            assert_within(2.0, by_perf, ours, &format!("{event} under {engine}, by perf stat"));
            known.inspect(|&known| assert_within(1.0, known as f64, ours, "  by the workload"));
        }
    }
}
