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
fn it_opens_no_counter_where_it_times_no_switch() {
    need!(has_program("strace"), "strace");
    let calls = |words: &[&str]| {
        let args = ["-f", "-e", "trace=perf_event_open,bpf", BINARY];
        Outcome::of(command("strace").args(args).args(words))
            .succeeded()
            .stderr
            .matches("({")
            .count()
    };
    assert_eq!(
        [&["check", "--no-measure"], &["check", "--cpu=spr"]].map(|words| calls(words)),
        [0, 0]
    );
    assert!(calls(&["events"]) > 0);
}

#[test]
fn it_times_a_switch_or_says_why_not() {
    need!(is_root(), "root");
    let switch = |config, words: &[&str]| {
        run_with(config, &[&["check", "--json"], words].concat()).json()["cost"]["switch"].clone()
    };
    let timed = switch("events: [task-clock, {set: time}]", &[]);
    assert!(timed["nanoseconds"].as_f64().unwrap() > 20.0, "{timed}");
    assert!(timed["reading_nanoseconds"].is_null() && timed["budget_acts_from"].is_null());
    assert_eq!(timed["overhead_budget"], 0.01);
    for (config, words, reason) in [
        ("", &["--cpu", "spr"][..], "another host"),
        ("cgroups: {engine: perf}", &[], "perf engine"),
        ("cgroups: {enabled: false}", &[], "no cgroup"),
    ] {
        let untimed = switch(config, words);
        assert!(untimed["nanoseconds"].is_null(), "{untimed}");
        assert!(untimed["not_measured"].as_str().unwrap().contains(reason), "{untimed}");
    }
}

#[test]
fn one_table_compares_cpus_and_names_what_ends_multiplexing() {
    let config = "events: [{set: cache}, {set: tlb}, {set: topdown}]";
    let text = run_with(config, &["check", "--cpu", "spr,genoa, graviton3"]).succeeded().stdout;
    let row = |start: &str| {
        let line = text.lines().find(|line| line.starts_with(start)).expect(&text);
        Vec::from_iter(line.split_whitespace()).join(" ")
    };
    // These have five native events, which can use only the first four counters.
    let choosy =
        ["l1d_cache_misses", "l1i_cache_misses", "tlb_data_misses", "tlb_instruction_misses"];
    assert_eq!(row("EVENT"), "EVENT spr genoa graviton3");
    assert_eq!(row("llc_misses"), "llc_misses 50% 33% approximate 33% approximate");
    assert_eq!(
        row("spr"),
        format!("spr Advice without any one of {}, nothing is multiplexed", choosy.join(", "))
    );

    let plans = run_with(config, &["check", "--json", "--cpu", "spr,zen2"]);
    assert_eq!(plans.status, 1, "Zen 2 has no event of the set topdown");
    let plans = plans.json();
    let removal =
        |event| json!({"change": "remove_event", "event": event, "expected_coverage": 1.0});
    assert_eq!(plans[0]["advice"], json!(choosy.map(removal)));
    let events = plans[1]["events"].as_array().unwrap();
    let slots = events.iter().find(|event| event["event"] == "topdown_slots").unwrap();
    assert_eq!(
        [&slots["status"], &slots["expected_coverage"]],
        [&json!("unsupported"), &json!(null)]
    );
}

#[test]
fn it_does_not_promise_coverage_that_an_uncore_pmu_may_lack() {
    let config = "events: [memory-read-write-bytes]";
    let table = run_with(config, &["check", "--cpu", "zen3,spr"]).succeeded().stdout;
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace()).join(" ");
    assert_eq!(row, "memory_read_write_bytes up to 100% approximate 100%");
    let text = run_with(config, &["check", "--cpu", "zen3"]).succeeded().stdout;
    assert!(text.contains("too few counters") && !text.contains("100%"), "{text}");
}

#[test]
fn it_can_assume_that_the_watchdog_is_off() {
    let (config, args) =
        ("events: [{set: topdown}, instructions]", ["check", "--json", "--cpu", "zen4"]);
    let with = run_with(config, &args).succeeded().json();
    let advice = json!({"change": "turn_watchdog_off", "expected_coverage": 1.0});
    assert_eq!(with["advice"].as_array().unwrap().last(), Some(&advice));
    let without = run_with(config, &[&args[..], &["--no-watchdog"]].concat()).succeeded().json();
    assert_eq!(
        [&without["groups"][0]["expected_coverage"], &without["advice"]],
        [&json!(1.0), &json!([])]
    );
}

#[test]
fn a_mistake_in_first_of_or_in_perfs_group_is_named() {
    for (events, cause) in [
        ("{first_of: [cycles]}", "needs a `name`"),
        ("{name: x, event: cycles, first_of: [cycles]}", "takes the place of `event`"),
        ("{name: x, first_of: [cycles, cylces]}", "did you mean cycles"),
        ("{event: r1, name: x}, {event: r2, name: x}", "first_of"),
        ("{cycles, instructions}", "put perf's group in quotes"),
        ("'{cycles,instructions'", "is not one group"),
    ] {
        let outcome = run_with(&format!("events: [{events}]"), &["check", "--cpu", "zen4"]);
        assert!(
            outcome.status == 2 && outcome.stderr.contains(cause),
            "{events}: {}",
            outcome.stderr
        );
    }
}
