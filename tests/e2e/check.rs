//! `pmu-exporter check`.

use crate::support::*;
use serde_json::json;

/// The series of counts and coverage.
pub fn counted_series(exporter: &Exporter, path: &str) -> usize {
    let prefixes = [
        "pmu_host_",
        "pmu_cgroup_",
        "pmu_uncore_",
        "pmu_aggregate_",
        "pmu_unattributed_",
        "pmu_coverage_",
    ];
    let text = exporter.get(path).1;
    text.lines().filter(|line| prefixes.iter().any(|prefix| line.starts_with(prefix))).count()
}

under_both_engines!(the_cost_is_what_the_exporter_then_pays);

fn the_cost_is_what_the_exporter_then_pays(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
    let _children = ["a", "b"].map(|name| parent.child(name));
    let config = format!(
        "host: {{events: [cs, major-faults]}}\n{}",
        parent.config("{set: scheduler}", "per_cpu: true")
    );
    let (plan, exporter) =
        (run_with(&config, &["check", "--json"]).succeeded().json(), Exporter::start(&config));
    assert_eq!([&plan["engine"], &plan["cost"]["cgroups"]], [&json!(engine), &json!(3)]);
    assert_eq!(plan["cost"]["fds"], exporter.open_counters());
    assert_eq!(plan["cost"]["series"], counted_series(&exporter, "/metrics"));
}

#[test]
fn it_plans_for_another_cpu() {
    let config =
        "cpus: 0-2047\nevents: [{set: topdown}, {set: branches}]\ncgroups: {include: [/none]}";
    let plan = run_with(config, &["check", "--json", "--cpu", "zen4"]).succeeded().json();
    let summary = |group: &serde_json::Value| {
        json!([group["name"], group["pmu"], group["expected_coverage"]])
    };
    assert_eq!(
        [0, 1].map(|n| summary(&plan["groups"][n])),
        [json!(["topdown_slots", "cpu", 0.5]), json!(["branches", "cpu", 0.5])]
    );
    assert_eq!(plan["groups"][1]["events"], json!(["branches", "branch_misses"]));
    // Each CPU has two counters that watch it, and two that vary the rotation. The remainder has 7 series.
    let cost = [2048 * (7 + 2 + 2), 2048 * (7 + 4) + 7];
    assert_eq!([&plan["cost"]["fds"], &plan["cost"]["series"]], cost);

    let hybrid = run(&["check", "--cpu", "alderlake"]).succeeded().stdout;
    assert!(
        hybrid.contains("cpu_core on CPUs 0") && hybrid.contains("cpu_atom on CPUs"),
        "{hybrid}"
    );
}

#[test]
fn its_status_tells_a_bad_config_from_one_that_this_cpu_cannot_count() {
    let check =
        |events| run_with(&format!("events: [{events}]"), &["check", "--json", "--cpu", "skx"]);
    assert_eq!(
        ["cycles", "{set: energy}", "L2D_CACHE", "cylces"].map(|e| check(e).status),
        [0, 0, 1, 2]
    );
    let too_many = check("{group: [r1, r2, r3, r4, r5]}");
    let reason = too_many.json()["problems"][0]["reason"].to_string();
    assert!(
        too_many.status == 1 && reason.contains("needs 5 counters, and cpu has 4 general"),
        "{reason}"
    );
}

#[test]
fn it_opens_no_counter() {
    need!(has_program("strace"), "strace");
    let calls = |subcommand| {
        let args = ["-f", "-e", "trace=perf_event_open,bpf", BINARY, subcommand];
        Outcome::of(command("strace").args(args)).succeeded().stderr.matches("({").count()
    };
    assert!(calls("check") == 0 && calls("events") > 0);
}
