//! Every set under both engines, on whichever machine `tests/rigs/x86-tests --all` has booted.

use crate::support::*;
use crate::x86::{Counting, LOOP, assert_right_or_absent, is_multiplexed};
use std::fs;
use std::time::Duration;

const PMUS: &str = "/sys/bus/event_source/devices";
const CORE_SETS: [&str; 8] =
    ["ipc", "branches", "cache", "tlb", "topdown", "flops", "numa", "sharing"];
const OTHER_SETS: [&str; 3] = ["memory-bandwidth", "energy", "scheduler"];
/// These have tests of their own.
const UNSWEPT_SETS: [&str; 4] = ["contention", "time", "resctrl", "topdown-l2"];
const SHORT_LOOP: u64 = LOOP / 10;

fn members(set: &str) -> Vec<&'static str> {
    let mut lines = include_str!("../../data/sets.txt").lines().map(str::split_whitespace);
    let members = lines.find_map(|mut words| (words.next()? == set).then_some(words));
    members.unwrap().filter(|&event| event != "instructions").collect()
}

under_both_engines!(
    #[ignore = "needs the x86 guest"]
    every_published_number_is_the_models,
);

fn every_published_number_is_the_models(engine: &'static str) {
    let (model, info) = (X86Model::of_guest(), run(&["info", "--json"]).json());
    let sets = [&CORE_SETS[..], &OTHER_SETS, &UNSWEPT_SETS].concat();
    let is_swept = |set: &serde_json::Value| sets.contains(&set.as_str().unwrap());
    assert!(info["constants"]["set"].as_array().unwrap().iter().all(is_swept), "a set is new");

    let events = Vec::from_iter(CORE_SETS.into_iter().flat_map(members));
    let mut absent = Vec::new();
    if engine == "perf" {
        for sets in CORE_SETS.chunks(2) {
            count_apart(&Vec::from_iter(sets.iter().copied().flat_map(members)), &mut absent);
        }
        assert_packages_are_counted();
        assert_hotplug_is_survived(&Counting::start(engine, "cycles, topdown-retiring-slots"));
        assert_pinned_counters_are_survived(&info);
    } else {
        // The emulator takes long to load the BPF program, so one exporter counts all the sets.
        let cgroup = Cgroup::counted_by(if model.kernel == "5.10" { "auto" } else { engine });
        let exporter = Exporter::start(&Counting::config(&cgroup, false, &events.join(", ")));
        let counting = Counting { exporter, cgroup };
        absent = absent_of(&events, &assert_counts_right(&counting));
        assert_hotplug_is_survived(&counting);
    }
    println!("absent under {engine}: {absent:?}");
    let due = events_that_must_count(&model, &info, &events);
    absent.retain(|event| due.contains(event));
    assert!(absent.is_empty(), "this machine can count {absent:?}");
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
    // These need `config1`, which a generic driver does not write.
    let is_offcore =
        |event: &&str| driver.starts_with("generic") && members("numa").contains(event);
    events.iter().copied().filter(|event| is_defined(event) && !is_offcore(event)).collect()
}

/// Halves the list until its events count all the time. The scopes would compete, so each has a turn.
fn count_apart(events: &[&'static str], absent: &mut Vec<&'static str>) {
    let (list, counting) = (events.join(", "), Counting::start("perf", &events.join(", ")));
    if events.len() > 1 && is_multiplexed(&counting.run_loops(SHORT_LOOP)) {
        drop(counting);
        return events.chunks(events.len().div_ceil(2)).for_each(|half| count_apart(half, absent));
    }
    let per_cgroup = assert_counts_right(&counting);
    absent.extend(absent_of(events, &per_cgroup));
    let Counting { exporter, cgroup } = counting;
    drop(exporter);
    if !is_multiplexed(&per_cgroup) {
        let exporter = Exporter::start(&format!(
            "events: [instructions, {list}]\ncgroups: {{enabled: false}}"
        ));
        let work = |cpu| spin("instructions", SHORT_LOOP, cpu, &cgroup);
        assert_right_or_absent(&exporter.measure(|| cpus().into_iter().for_each(work)), 0.5);
    }
}

/// An estimate needs many turns.
fn assert_counts_right(counting: &Counting) -> Scrape {
    let rise = counting.run_loops(SHORT_LOOP);
    let (rise, percent) =
        if is_multiplexed(&rise) { (counting.run_loops(3 * LOOP), 5.0) } else { (rise, 0.5) };
    assert_right_or_absent(&rise, percent);
    rise
}

fn absent_of(events: &[&'static str], scrape: &Scrape) -> Vec<&'static str> {
    let is_absent = |event: &&str| {
        let status = scrape.status(&event.replace('-', "_"), "cgroup");
        assert!(["counting", "partial", "unsupported"].contains(&status), "{event} is {status}");
        status == "unsupported"
    };
    events.iter().copied().filter(is_absent).collect()
}

fn assert_packages_are_counted() {
    let model = X86Model::of_guest();
    let sets = OTHER_SETS.map(|set| format!("{{set: {set}}}")).join(", ");
    let cgroup = Cgroup::counted_by("perf");
    let exporter = Exporter::start(&cgroup.config(&format!("instructions, {sets}"), ""));
    // Long enough for many turns of each memory channel.
    const LONG_LOOP: u64 = 20 * LOOP;
    let rise = exporter.measure(|| {
        spin("instructions", LONG_LOOP, 0, &cgroup);
        std::thread::sleep(Duration::from_millis(500));
    });
    let busy = rise.select("pmu_cgroup_task_clock_seconds_total", &[]).iter().map(|s| s.1).sum();
    assert_within(5.0, LONG_LOOP as f64 * 1e-9, busy, "an instruction takes a nanosecond");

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
        let is_there = fs::exists(format!("{PMUS}/{file}")).unwrap()
            && !(event == "energy_dram_joules"
                && model.cpu == "sapphirerapids"
                && model.kernel == "5.10");
        let status = if is_there { "counting" } else { "unsupported" };
        assert_eq!(
            (rise.status(event, "uncore"), !series.is_empty()),
            (status, is_there),
            "{event}"
        );
        series.iter().for_each(|series| assert_within(2.0, expected, series.1, event));
    }
    let traffic = rise.select("pmu_uncore_memory_read_write_bytes_total", &[]);
    let expected = match &*model.cpu {
        "zen2" | "zen3" if !model.is_vm => {
            Vec::from_iter((0..8).map(|channel| bytes(0x3807 + channel % 4 * 0x40)))
        }
        _ if fs::exists(format!("{PMUS}/amd_umc_0")).unwrap() => {
            vec![bytes(0x10a) + bytes(0x20a); 2]
        }
        _ => Vec::new(),
    };
    assert_eq!(traffic.len(), expected.len());
    // The channels take turns, and the work does not fill the time evenly.
    for (series, expected) in traffic.iter().zip(expected) {
        assert_within(5.0, expected, series.1, "memory_read_write_bytes");
    }
}

fn assert_hotplug_is_survived(counting: &Counting) {
    let before = counting.exporter.scrape();
    for state in ["0", "1"] {
        fs::write("/sys/devices/system/cpu/cpu1/online", state).unwrap();
        std::thread::sleep(Duration::from_secs(2));
    }
    // This fails if a counter has gone down.
    counting.exporter.scrape().since(&before);
    assert_counts_right(counting);
}

/// Another program leaves CPU 0 one general counter.
fn assert_pinned_counters_are_survived(info: &serde_json::Value) {
    let pmus = info["pmus"].as_array().unwrap().iter();
    let mut of_cpu_0 = pmus.filter(|pmu| pmu["name"] == "cpu" || pmu["name"] == "cpu_core");
    let counters = of_cpu_0.next().unwrap()["counters"].as_array().unwrap();
    let takes_instructions = |counter: &&serde_json::Value| {
        counter["disposition"] == "free"
            && (counter["kind"] == "general" || counter["counts"] == "instructions")
    };
    let _pinned = Pinned::counters(counters.iter().filter(takes_instructions).count() as u64 - 1);
    let rise = Counting::start("perf", "{group: [branches, branch-misses]}").run_loops(SHORT_LOOP);
    assert_eq!(rise.status("instructions", "cgroup"), "counting");
    assert_ne!(rise.status("branches", "cgroup"), "counting");
}
