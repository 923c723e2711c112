//! `pmu-exporter stat` under the kernel's Intel and AMD drivers.

use crate::stat_tasks::{count, totals};
use crate::support::*;
use crate::x86::LOOP;
use serde_json::Value;

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";
/// More than any of the CPUs has counters for.
const CODES: std::ops::Range<u64> = 0x1090..0x109c;

fn raw_events() -> String {
    Vec::from_iter(CODES.map(|code| format!("r{code:x}"))).join(",")
}

/// On the hybrid CPU these are the two types of core.
fn loop_on_each_cpu(instructions: u64) -> (String, u64) {
    let on_cpu = |cpu| format!("taskset -c {cpu} spin instructions {instructions}");
    (Vec::from_iter(cpus().into_iter().map(on_cpu)).join("; "), instructions * cpus().len() as u64)
}

fn assert_multiplexed_and_right(line: &Value, instructions: u64, percent: f64) {
    assert!(line["coverage"].as_f64().unwrap() < 0.9, "{line}");
    for code in CODES {
        let (event, expected) =
            (format!("r{code:x}"), X86Model::of_guest().count(code, instructions));
        assert_within(percent, expected, count(line, &event), &event);
    }
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_command_has_the_models_counts_without_privilege() {
    let (nobody, paranoid) = (Nobody::new(), std::fs::read(PARANOID).unwrap());
    std::fs::write(PARANOID, "2").unwrap();
    let stat = |events: &str, script: &str| totals(nobody.command(), events, &["sh", "-c", script]);
    let (script, instructions) = loop_on_each_cpu(LOOP);
    let whole = stat("ipc", &script);
    let (script, more_instructions) = loop_on_each_cpu(4 * LOOP);
    let multiplexed = stat(&format!("topdown-l2,{}", raw_events()), &script);
    std::fs::write(PARANOID, paranoid).unwrap();

    assert_eq!(whole["labels"]["mode"], "user");
    assert_within(1.0, instructions as f64, count(&whole, "instructions"), "instructions");
    assert_within(0.1, 0.5, whole["ratios"]["ipc"].as_f64().unwrap(), "the IPC");
    assert_within(0.5, 1.0, whole["coverage"].as_f64().unwrap(), "the coverage");
    assert_multiplexed_and_right(&multiplexed, more_instructions, 5.0);
    let cpu = X86Model::of_guest().cpu;
    if ["skylake", "sapphirerapids"].contains(&&*cpu) {
        // Skylake's formulas span groups. With SMT they count both threads, which needs privilege.
        let multiplexed = match &*cpu {
            "skylake" => totals(command(BINARY), "topdown-l2", &["sh", "-c", &script]),
            _ => multiplexed,
        };
        let share = |name: &str| multiplexed["ratios"][name].as_f64().expect(name);
        let parts = share("memory_bound") + share("core_bound");
        assert_within(5.0, share("backend_bound"), parts, "the parts of back-end bound");
        assert!(share("memory_bound") > 0.05);
    }
}

#[test]
#[ignore = "needs the x86 guest"]
fn the_first_interval_has_every_multiplexed_group() {
    let cgroup = Cgroup::new();
    let tasks =
        Vec::from_iter(cpus().into_iter().map(|cpu| Task::stopped("instructions", cpu, &cgroup)));
    let events = format!("instructions,{}", raw_events());
    let args = ["stat", "--json", "--count=1", "--interval=400ms", "--by=host", "-e", &events];
    let line = run_during(&Vec::from_iter(&tasks), || run(&args)).succeeded().json();
    assert_multiplexed_and_right(&line, count(&line, "instructions") as u64, 25.0);
}

#[test]
#[ignore = "needs the x86 guest, and perf in it"]
fn a_count_is_within_a_percent_of_perfs() {
    let (events, (script, _)) = ("instructions,cycles,r1090", loop_on_each_cpu(4 * LOOP));
    let ours = totals(command(BINARY), events, &["sh", "-c", &script]);
    let perf = ["stat", "-x,", "-e", events, "sh", "-c", &script];
    let perfs = Outcome::of(command("/perf").args(perf)).succeeded().stderr;
    let lines = Vec::from_iter(perfs.lines().map(|line| Vec::from_iter(line.split(','))));
    for event in events.split(',') {
        let line = lines.iter().find(|fields| fields.get(2) == Some(&event)).expect(&perfs);
        assert_within(1.0, line[0].parse().unwrap(), count(&ours, event), event);
    }
}
