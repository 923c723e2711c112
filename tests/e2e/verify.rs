//! `pmu-exporter verify`, with whatever this machine can count, and on the emulated ones.

use crate::public_names::{assert_pinned, paths};
use crate::support::*;
use serde_json::Value;
use std::process::Command;

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

/// The exit status, and each event's entry.
pub fn verified(mut exporter: Command, events: &str) -> (i32, Vec<Value>) {
    let outcome = Outcome::of(exporter.args(["verify", "--json", "-e", events]));
    println!("{}", outcome.stdout);
    (outcome.status, outcome.json()["events"].as_array().unwrap().clone())
}

pub fn results(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["result"].as_str().unwrap()).collect()
}

fn may_count_itself() -> bool {
    std::fs::read_to_string(PARANOID).unwrap().trim().parse::<i32>().unwrap() <= 2
}

#[test]
fn page_faults_pass_without_privilege_and_what_has_no_test_is_skipped() {
    need!(may_count_itself(), "kernel.perf_event_paranoid at 2 or less");
    let (status, events) = verified(Nobody::new().command(), "FAULTS,{page-faults,task-clock}");
    assert_eq!((status, results(&events)), (0, vec!["pass", "skipped"]));
    assert_eq!(events[0]["event"], "page-faults");
    assert_within(
        5.0,
        events[0]["expected"].as_f64().unwrap(),
        events[0]["counted"].as_f64().unwrap(),
        "faults",
    );
    assert!(
        events[1]["counted"].is_null() && events[1]["reason"] == "no work has a known count of it"
    );
    assert_pinned("verify", paths("events", &events.into()), true);
}

#[test]
fn a_mistake_is_named_before_anything_runs() {
    let unknown = run(&["verify", "-e", "cycles,brnch-misses"]);
    assert!(unknown.status == 2 && unknown.stderr.contains("branch-misses"), "{}", unknown.stderr);
    assert_eq!(run(&["verify", "-e", "cycles,"]).status, 2);
    let unwritable = run(&["verify", "--record", "/no/such/directory/file"]);
    assert!(unwritable.status == 1 && unwritable.stderr.contains("/no/such/directory/file"));
    assert!(!unwritable.stderr.contains("counting"), "{}", unwritable.stderr);
}

#[test]
fn a_recording_has_every_portable_event_and_no_name_of_the_host() {
    need!(may_count_itself(), "kernel.perf_event_paranoid at 2 or less");
    let file = tempfile::NamedTempFile::new().unwrap();
    let outcome = run(&["verify", "--record", file.path().to_str().unwrap()]);
    assert!(outcome.stderr.contains("%  counting page-faults"), "{}", outcome.stderr);
    assert!(
        outcome.stdout.lines().any(|line| line.starts_with("pass") && line.contains("page-faults"))
    );
    let text = std::fs::read_to_string(&file).unwrap();
    let recording: Value = serde_json::from_str(&text).unwrap();
    let events = recording["events"].as_array().unwrap();
    assert_eq!(outcome.status, i32::from(results(events).contains(&"fail")));
    let portable =
        include_str!("../../data/events.txt").lines().filter(|line| !line.starts_with('#'));
    for name in portable.filter_map(|line| line.split_whitespace().next()) {
        assert!(events.iter().any(|event| event["event"] == name), "{name}");
    }
    let kernel = |file| std::fs::read_to_string(format!("/proc/sys/kernel/{file}")).unwrap();
    assert_eq!(recording["kernel"], kernel("osrelease").trim());
    assert!(
        !text.contains(&format!("\"{}\"", kernel("hostname").trim()))
            && !text.contains("/sys/fs/cgroup")
    );
}

/// Runs it as a user who may count only their own work in user mode.
fn without_privilege(events: &str) -> (i32, Vec<Value>) {
    X86Model::of_guest();
    let (nobody, paranoid) = (Nobody::new(), std::fs::read(PARANOID).unwrap());
    std::fs::write(PARANOID, "2").unwrap();
    let outcome = verified(nobody.command(), events);
    std::fs::write(PARANOID, paranoid).unwrap();
    outcome
}

#[test]
#[ignore = "needs the x86 guest"]
fn at_fixed_rates_instructions_pass_and_mispredicts_fail() {
    let (status, events) = without_privilege("instructions,branch-misses");
    let types = events.len() / 2;
    assert_eq!(
        (status, results(&events)),
        (1, [vec!["pass"; types], vec!["fail"; types]].concat())
    );
    assert_eq!(without_privilege("instructions").0, 0);
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_simulated_core_passes_beside_an_exporter_that_holds_every_counter() {
    let others = Vec::from_iter((0x1090..0x1098).map(|code| format!("r{code:x}"))).join(", ");
    let _exporter = Exporter::start(&format!("events: [{others}]\ncgroups: {{enabled: false}}"));
    let (status, events) = without_privilege(
        "branches,conditional-branches-taken,unconditional-branches,load-instructions,store-instructions,\
         cache,cache-misses,tlb-data-misses,flops",
    );
    assert!(status == 0 && results(&events) == ["pass"; 15], "{:?}", results(&events));
}

#[test]
#[ignore = "needs the emulated guest"]
fn one_cpu_of_arm_passes_in_instructions_and_fails_in_stalls() {
    crate::guest::assert_in_guest();
    let (status, events) =
        verified(command(BINARY), "instructions,cycles,stalled-cycles-backend,llc-misses");
    assert_eq!((status, results(&events)), (1, vec!["pass", "pass", "fail", "skipped"]));
    // An interrupt in either run adds a few hundred.
    let [counted, expected] = ["counted", "expected"].map(|key| events[0][key].as_f64().unwrap());
    assert_within(0.05, expected, counted, "instructions");
}

/// This PMU counts only instructions, so those stand in for each event.
#[test]
#[ignore = "needs the emulated guest"]
fn one_cpu_of_arm_runs_each_kind_of_work_with_the_instructions_that_it_should_have() {
    crate::guest::assert_in_guest();
    let events = "fp-instructions,branch-misses,llc-misses,tlb-data-misses,l1i-cache-misses";
    let dir = tempfile::TempDir::new().unwrap();
    std::fs::write(dir.path().join("portable.txt"), format!("{events} = INST_RETIRED")).unwrap();
    let mut exporter = command(BINARY);
    exporter.arg("--event-dir").arg(dir.path());
    let per_expected = |event: &Value| {
        (event["counted"].as_f64().unwrap() / event["expected"].as_f64().unwrap() * 100.0).round()
    };
    // Each turn of arithmetic has three. The two runs of the others differ only in what they miss.
    let shares = Vec::from_iter(verified(exporter, events).1.iter().map(per_expected));
    assert_eq!(shares, [300.0, 0.0, 0.0, 0.0, 0.0]);
}
