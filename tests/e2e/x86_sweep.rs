//! Every set under both engines, on whichever machine `tests/rigs/x86-tests --all` has booted.

use crate::support::*;
use crate::x86::{Counting, LOOP, assert_right_or_absent, is_multiplexed};
use std::fs;
use std::time::Duration;

const PMUS: &str = "/sys/bus/event_source/devices";
const CORE_SETS: [&str; 6] = ["ipc", "branches", "cache", "tlb", "topdown", "flops"];
const OTHER_SETS: [&str; 3] = ["memory-bandwidth", "energy", "scheduler"];
const SHORT_LOOP: u64 = LOOP / 10;

fn members(set: &str) -> Vec<&'static str> {
    let mut lines = include_str!("../../data/sets.txt").lines().map(str::split_whitespace);
    let members = lines.find_map(|mut words| (words.next()? == set).then_some(words));
    members.unwrap().filter(|&event| event != "instructions").collect()
}

#[test]
#[ignore = "needs the x86 guest"]
fn every_published_number_is_the_models() {
    let model = X86Model::of_guest();
    let info = run(&["info", "--json"]).json();
    let sets = [&CORE_SETS[..], &OTHER_SETS].concat();
    let is_swept = |set: &serde_json::Value| sets.contains(&set.as_str().unwrap());
    assert!(info["constants"]["set"].as_array().unwrap().iter().all(is_swept), "a set is new");

    let events = Vec::from_iter(CORE_SETS.into_iter().flat_map(members));
    let due = events_that_must_count(&model, &info, &events);
    let engines: &[_] = if model.kernel == "5.10" { &["auto", "perf"] } else { &["bpf", "perf"] };
    for engine in engines {
        let mut absent = Vec::new();
        // Two sets at a time, where they fit, since each start takes the emulator long.
        for sets in CORE_SETS.chunks(2) {
            count_apart(
                engine,
                &Vec::from_iter(sets.iter().copied().flat_map(members)),
                &mut absent,
            );
        }
        println!("absent under {engine}: {absent:?}");
        absent.retain(|event| due.contains(event));
        assert!(absent.is_empty(), "this machine can count {absent:?}");
    }
    assert_packages_are_counted();
    assert_hotplug_is_survived(engines[0]);
    assert_pinned_counters_are_survived(engines[0]);
}

/// All that the CPU's tables have, unless the kernel or the hypervisor hides what the CPU is.
fn events_that_must_count(
    model: &X86Model,
    info: &serde_json::Value,
    events: &[&'static str],
) -> Vec<&'static str> {
    let driver = fs::read_to_string(format!("{PMUS}/cpu/caps/pmu_name")).unwrap_or_default();
    if driver.starts_with("generic") && model.cpu != "sierraforest" {
        return vec!["cycles", "branches", "branch-misses", "llc-misses"];
    }
    let id = info["cpu"]["id"].as_str().unwrap();
    let answers = run(&[&["resolve", "--json", "--cpu", id], events].concat()).json();
    let is_defined = |event: &&str| {
        let mut answers = answers.as_array().unwrap().iter();
        answers.any(|answer| answer["input"] == *event && answer["status"] == "ok")
    };
    events.iter().copied().filter(is_defined).collect()
}

/// Halves the list until its events count all the time.
fn count_apart(engine: &'static str, events: &[&'static str], absent: &mut Vec<&'static str>) {
    let counting = Counting::start(engine, &events.join(", "));
    let mut rise = counting.run_loops(SHORT_LOOP);
    if is_multiplexed(&rise) && events.len() > 1 {
        drop(counting);
        let halves = events.chunks(events.len().div_ceil(2));
        return halves.for_each(|half| count_apart(engine, half, absent));
    }
    let percent = if is_multiplexed(&rise) {
        rise = counting.run_loops(4 * LOOP);
        5.0
    } else {
        0.5
    };
    assert_right_or_absent(&rise, percent);
    for event in events {
        let status = rise.status(&event.replace('-', "_"), "cgroup");
        assert!(["counting", "partial", "unsupported"].contains(&status), "{event} is {status}");
        absent.extend((status == "unsupported").then_some(event));
    }
}

fn assert_packages_are_counted() {
    let sets = OTHER_SETS.map(|set| format!("{{set: {set}}}")).join(", ");
    let Counting { exporter, cgroup } = Counting::start("auto", &sets);
    let rise = exporter.measure(|| {
        spin("instructions", LOOP, 0, &cgroup);
        std::thread::sleep(Duration::from_millis(500));
    });
    let busy = rise.select("pmu_cgroup_task_clock_seconds_total", &[]).iter().map(|s| s.1).sum();
    assert_within(5.0, LOOP as f64 * 1e-9, busy, "an instruction takes a nanosecond");

    let seconds = rise.value("pmu_host_task_clock_seconds_total", &[("cpu", "0")]);
    let on_all_cpus = rise.select("pmu_host_instructions_total", &[]);
    let thousands = on_all_cpus.iter().map(|series| series.1).sum::<f64>() / 1000.0;
    let bytes = |code: u32| 64.0 * f64::from(1 + code % 97) * thousands;
    for (event, file, expected) in [
        ("energy_package_joules", "power/events/energy-pkg", 100.0 * seconds),
        ("energy_dram_joules", "power/events/energy-ram", 20.0 * seconds),
        ("memory_read_bytes", "amd_umc_0", bytes(0x10a)),
        ("memory_write_bytes", "amd_umc_0", bytes(0x20a)),
    ] {
        let series = rise.select(&format!("pmu_uncore_{event}_total"), &[]);
        let is_there = fs::exists(format!("{PMUS}/{file}")).unwrap();
        let status = if is_there { "counting" } else { "unsupported" };
        assert_eq!(
            (rise.status(event, "uncore"), !series.is_empty()),
            (status, is_there),
            "{event}"
        );
        series.iter().for_each(|series| assert_within(2.0, expected, series.1, event));
    }
}

fn assert_hotplug_is_survived(engine: &'static str) {
    let counting = Counting::start(engine, "cycles, topdown-slots, topdown-retiring-slots");
    let before = counting.exporter.scrape();
    counting.run_loops(SHORT_LOOP);
    for state in ["0", "1"] {
        fs::write("/sys/devices/system/cpu/cpu1/online", state).unwrap();
        std::thread::sleep(Duration::from_secs(2));
    }
    assert_right_or_absent(&counting.run_loops(SHORT_LOOP), 0.5);
    assert_right_or_absent(&counting.exporter.scrape().since(&before), 2.0);
}

/// Another program leaves CPU 0 one general counter.
fn assert_pinned_counters_are_survived(engine: &'static str) {
    let info = run(&["info", "--json"]).json();
    let pmus = info["pmus"].as_array().unwrap().iter();
    let mut of_cpu_0 = pmus.filter(|pmu| pmu["name"] == "cpu" || pmu["name"] == "cpu_core");
    let counters = of_cpu_0.next().unwrap()["counters"].as_array().unwrap();
    let takes_instructions = |counter: &&serde_json::Value| {
        counter["disposition"] == "free"
            && (counter["kind"] == "general" || counter["counts"] == "instructions")
    };
    let _pinned = Pinned::counters(counters.iter().filter(takes_instructions).count() as u64 - 1);
    let cgroup = Cgroup::counted_by(engine);
    let config = Counting::config(&cgroup, "perf", "{group: [branches, branch-misses]}");
    let rise = Counting { exporter: Exporter::start(&config), cgroup }.run_loops(SHORT_LOOP);
    assert_eq!(rise.status("instructions", "cgroup"), "counting");
    assert_ne!(rise.status("branches", "cgroup"), "counting");
}
