//! `cgroups.overhead_budget` on `tests/rigs/x86-tests`' machines, where a counter's register is slow.
//!
//! Counts in user mode are held against those of the same work under `off`. Those in the kernel cannot be,
//! since the readings are among them. But there an instruction takes a nanosecond, so they have the CPU time.

use crate::support::*;
use std::process::Child;
use std::time::{Duration, Instant};

const EVENTS: &str = "instructions, instructions:u, branches:u, task-clock, context-switches";
const IN_USER_MODE: [&str; 2] = ["instructions_user", "branches_user"];
const OVERHEAD: &str = "pmu_exporter_switch_overhead_seconds_total";
const READING: &str = "pmu_exporter_switch_reading_seconds_total";
/// About a second of them.
const ROUND_TRIPS: u64 = 60_000;

struct Stage {
    a: Cgroup,
    b: Cgroup,
    neighbours: [Cgroup; 2],
    parent: Cgroup,
}

impl Stage {
    fn new() -> Stage {
        let parent = Cgroup::counted_by("bpf");
        let [a, b] = ["a", "b"].map(|name| parent.child(name));
        Stage { a, b, neighbours: ["c", "d"].map(|name| parent.child(name)), parent }
    }

    fn exporter(&self, events: &str, budget: &str) -> Exporter {
        let budget = format!("overhead_budget: {budget}");
        Exporter::start(&self.parent.config_selecting("['PATH/*']", events, &budget))
    }

    fn start(&self, work: &str, amount: u64) -> Child {
        start_spin(work, amount, 0, &[&self.a, &self.b])
    }

    fn per_switch(&self, round_trips: u64) -> f64 {
        finish(self.start("pingpong", round_trips)).trim().parse().unwrap()
    }

    /// The least of some runs, since the kernel takes milliseconds to clean up after an earlier exporter.
    fn bare_switch(&self, round_trips: u64) -> f64 {
        (0..3).map(|_| self.per_switch(round_trips)).fold(f64::INFINITY, f64::min)
    }

    /// A ping-pong, and some of `spin`'s works beside it.
    fn run_beside(&self, works: &[(&str, u64)]) {
        let own =
            works.iter().zip(&self.neighbours).map(|((w, n), own)| start_spin(w, *n, 0, &[own]));
        let all = Vec::from_iter([self.start("pingpong", ROUND_TRIPS)].into_iter().chain(own));
        all.into_iter().for_each(|spin| drop(finish(spin)));
    }

    /// What the counters gain under the default budget, and without one or `more_events`.
    fn both_ways(&self, more_events: &str, work: impl Fn()) -> [Scrape; 2] {
        let under = |budget, events: &str| {
            let (exporter, started) = (self.exporter(events, budget), Instant::now());
            (exporter.measure(&work), started.elapsed().as_secs_f64())
        };
        let (estimated, seconds) = under("1%", &format!("{EVENTS}, {more_events}"));
        let share = 100.0 * estimated.value(READING, &[]) / seconds;
        println!("readings took {share:.2}% of {seconds:.2} s");
        // A burst may use what has been saved up in 0.1 s, and borrow about as much.
        assert!(share <= 1.0 + 0.2 / seconds);
        [estimated, under("off", EVENTS).0]
    }
}

fn count(rise: &Scrape, event: &str, cgroup: &Cgroup) -> f64 {
    rise.value(&format!("pmu_cgroup_{event}_total"), &cgroup.label())
}

/// Of the group that has least.
fn coverage(rise: &Scrape, cgroup: &Cgroup) -> f64 {
    let times =
        |kind| rise.select(&format!("pmu_coverage_cgroup_{kind}_seconds_total"), &cgroup.label());
    times("running").iter().zip(times("enabled")).map(|(r, e)| r.1 / e.1).fold(1.0, f64::min)
}

/// Prints the errors, and fails where a count is off by 5% or their ratio by 2%.
fn assert_near([estimated, exact]: &[Scrape; 2], cgroup: &Cgroup) {
    let factors =
        IN_USER_MODE.map(|event| count(estimated, event, cgroup) / count(exact, event, cgroup));
    let of_clock = count(estimated, "instructions", cgroup)
        / 1e9
        / count(estimated, "task_clock_seconds", cgroup);
    let errors =
        [factors[0], factors[1], factors[1] / factors[0], of_clock].map(|f| 100.0 * (f - 1.0));
    let [instructions, branches, ratio, of_clock] = errors;
    println!(
        "{}: coverage {:.4}; instructions:u {instructions:+.2}%, branches:u {branches:+.2}%, their ratio {ratio:+.2}%, \
         all instructions against the CPU time {of_clock:+.2}%",
        cgroup.path,
        coverage(estimated, cgroup),
    );
    assert!(instructions.abs().max(branches.abs()) < 5.0 && ratio.abs() < 2.0);
    // Where a cgroup's turns are all read, the waits for the registers are a part of its time.
    assert!(of_clock.abs() < 5.0 || coverage(estimated, cgroup) > 0.5);
}

/// An idle CPU does nothing in user mode, so all of that is in a cgroup or in the remainder.
fn assert_adds_up(rise: &Scrape) {
    for event in IN_USER_MODE {
        let sum = |scope: &str| -> f64 {
            rise.select(&format!("pmu_{scope}_{event}_total"), &[]).iter().map(|s| s.1).sum()
        };
        assert_eq!(sum("cgroup") + sum("unattributed"), sum("host"), "{event}");
    }
    let times = ["enabled", "running"].map(|kind| {
        rise.value(&format!("pmu_coverage_host_{kind}_seconds_total"), &[("cpu", "0")])
    });
    assert_within(0.01, times[0], times[1], "the host's coverage");
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_ping_pong_is_estimated_within_the_budget_and_its_software_events_stay_exact() {
    let stage = Stage::new();
    let used = || stage.a.stat("cpu.stat", "usage_usec") / 1e6;
    let times = std::cell::RefCell::new(Vec::new());
    let rises = stage.both_ways("", || {
        let before = used();
        finish(stage.start("pingpong", ROUND_TRIPS));
        times.borrow_mut().push(used() - before);
    });
    for cgroup in [&stage.a, &stage.b] {
        assert_near(&rises, cgroup);
        assert!(coverage(&rises[0], cgroup) < 0.2 && coverage(&rises[1], cgroup) == 1.0);
        assert_within(
            0.1,
            ROUND_TRIPS as f64,
            count(&rises[0], "context_switches", cgroup),
            "switches",
        );
    }
    assert_within(1.0, times.borrow()[0], count(&rises[0], "task_clock_seconds", &stage.a), "time");
    assert_adds_up(&rises[0]);
    assert!(rises[0].label_values("pmu_event_status", "status").iter().all(|s| *s == "counting"));
}

#[test]
#[ignore = "needs the x86 guest"]
fn work_with_the_period_of_the_tick_does_not_fall_in_step_with_the_windows() {
    let stage = Stage::new();
    let rises = stage.both_ways("", || drop(finish(stage.start("pulses", 250))));
    assert!(coverage(&rises[0], &stage.b) < 0.5);
    [&stage.a, &stage.b].into_iter().for_each(|cgroup| assert_near(&rises, cgroup));
    assert_adds_up(&rises[0]);
}

/// The hog's turns must last for milliseconds. Under Linux 7 they grow with the number of CPUs.
#[test]
#[ignore = "needs the x86 guest"]
fn quiet_neighbours_of_a_ping_pong_lose_nothing() {
    let stage = Stage::new();
    let rises =
        stage.both_ways("", || stage.run_beside(&[("instructions", 400_000_000), ("beats", 80)]));
    stage
        .neighbours
        .iter()
        .chain([&stage.a, &stage.b])
        .for_each(|cgroup| assert_near(&rises, cgroup));
    for quiet in &stage.neighbours {
        assert!(coverage(&rises[0], quiet) > 0.999);
        let [own, exact] = rises.each_ref().map(|rise| count(rise, "instructions_user", quiet));
        assert_within(0.001, exact, own, &quiet.path);
    }
    assert_adds_up(&rises[0]);
}

#[test]
#[ignore = "needs the x86 guest"]
fn turns_of_three_lengths_are_told_apart() {
    let stage = Stage::new();
    let rises = stage
        .both_ways("", || stage.run_beside(&[("instructions", 400_000_000), ("patter", 3000)]));
    stage
        .neighbours
        .iter()
        .chain([&stage.a, &stage.b])
        .for_each(|cgroup| assert_near(&rises, cgroup));
    assert_adds_up(&rises[0]);
}

#[test]
#[ignore = "needs the x86 guest"]
fn below_the_budget_each_switch_is_read() {
    let stage = Stage::new();
    let rises = stage.both_ways("", || spin("beats", 30, 0, &stage.a));
    assert_eq!(coverage(&rises[0], &stage.a), 1.0);
    let [own, exact] = rises.each_ref().map(|rise| count(rise, "instructions_user", &stage.a));
    assert_within(0.001, exact, own, "instructions");
}

#[test]
#[ignore = "needs the x86 guest"]
fn groups_that_take_turns_are_estimated_in_windows_too() {
    let stage = Stage::new();
    let raw = Vec::from_iter((1..=12).map(|code| format!("r{code:x}a1"))).join(", ");
    // About a scrape interval. Each group reads under 1% of it, which is too little of one second.
    let rises = stage.both_ways(&raw, || drop(finish(stage.start("pingpong", 10 * ROUND_TRIPS))));
    assert!(
        rises[0].select("pmu_coverage_cgroup_running_seconds_total", &stage.a.label()).len() > 1
    );
    [&stage.a, &stage.b].into_iter().for_each(|cgroup| assert_near(&rises, cgroup));
}

#[test]
#[ignore = "needs the x86 guest"]
fn no_estimate_falls_or_goes_away_between_quick_scrapes() {
    let stage = Stage::new();
    let exporter = stage.exporter(EVENTS, "1%");
    let (first, mut pulses) = (exporter.scrape(), stage.start("pulses", 100));
    let mut last = exporter.scrape();
    while pulses.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(15));
        let now = exporter.scrape();
        for (series, before) in
            last.samples().iter().filter(|((name, _), _)| name.ends_with("_total"))
        {
            assert!(now.samples().get(series) >= Some(before), "{series:?}");
        }
        last = now;
    }
    let rise = exporter.scrape().since(&first);
    assert_within(5.0, 100.0 * 1.5e6, count(&rise, "instructions_user", &stage.a), "instructions");
    assert_adds_up(&rise);
}

#[test]
#[ignore = "needs the x86 guest"]
fn the_published_overhead_is_what_the_workload_loses() {
    const TRIPS: u64 = 30_000;
    let stage = Stage::new();
    let bare = stage.bare_switch(TRIPS);
    let default = "cycles, instructions, branch-misses, llc-misses, page-faults, context-switches, \
        cpu-migrations, {set: time}";
    for (events, budget) in [(default, "1%"), (default, "off"), ("cycles, instructions", "1%")] {
        let mut lost = 0.0;
        let rise = stage.exporter(events, budget).measure(|| lost = stage.per_switch(TRIPS) - bare);
        let published = rise.value(OVERHEAD, &[]) * 1e9 / (2 * TRIPS) as f64;
        println!("{budget}, {events}: {published:.0} ns published, {lost:.0} ns lost");
        assert_within(30.0, lost, published, events);
    }
}

#[test]
#[ignore = "needs the x86 guest"]
fn check_and_doctor_give_the_rate_from_which_the_budget_acts() {
    let config = format!("events: [{EVENTS}]");
    let switch = &run_with(&config, &["check", "--json"]).json()["cost"]["switch"];
    let [whole, reading, rate] = ["nanoseconds", "reading_nanoseconds", "budget_acts_from"]
        .map(|f| switch[f].as_f64().unwrap());
    let stage = Stage::new();
    let bare = stage.bare_switch(3000);
    let rise = stage
        .exporter(EVENTS, "off")
        .measure(|| assert_within(20.0, stage.per_switch(3000) - bare, whole, "a switch"));
    let each =
        1e9 * rise.value(READING, &[]) / rise.value("pmu_exporter_switch_readings_total", &[]);
    assert_within(10.0, each, reading, "a reading");
    assert_within(10.0, 0.01 * 1e9 / each, rate, "the rate");
    let report = run_with(&config, &["doctor"]).stdout;
    assert!(report.contains("so the budget of 1% acts from"), "{report}");
}

#[test]
#[ignore = "needs the x86 guest"]
fn stat_counts_a_command_exactly_while_the_budget_acts() {
    let stage = Stage::new();
    let [a, b] = [&stage.a, &stage.b].map(|cgroup| cgroup.dir.to_str().unwrap());
    let stat = || {
        let words =
            ["stat", "--json", "-e", "instructions:u", "--", "spin", "pingpong", "5000", a, b];
        let printed = run(&words).succeeded().stderr;
        let line: serde_json::Value =
            serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        assert_eq!(line["coverage"], 1.0);
        line["counts"]["instructions_user"].as_f64().unwrap()
    };
    let alone = stat();
    let rise = stage.exporter(EVENTS, "1%").measure(|| assert_within(0.1, alone, stat(), "stat"));
    assert!(coverage(&rise, &stage.b) < 0.5);
}
