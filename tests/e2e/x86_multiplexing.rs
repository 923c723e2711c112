//! Groups that take turns on the counters, under the kernel's Intel and AMD drivers.

use crate::support::*;
use std::thread::sleep;
use std::time::Duration;

fn codes(group: u64) -> impl Iterator<Item = u64> {
    (0..5).map(move |n| 0x1090 + group * 0x100 + n)
}

/// Groups of which no two fit on the counters together.
fn rival_groups(groups: u64, modifier: &str) -> String {
    let name = |code| format!("'r{code:x}{modifier}'");
    let group =
        |group| format!("{{group: [{}]}}", Vec::from_iter(codes(group).map(name)).join(", "));
    Vec::from_iter((0..groups).map(group)).join(", ")
}

/// Counts `groups` groups of five events for `tasks` busy cgroups on one CPU, and holds every count
/// against the model's.
fn assert_every_count_is_there(engine: &'static str, tasks: usize, groups: u64) {
    const LOOP: u64 = 400_000_000;
    let (model, parent) = (X86Model::of_guest(), Cgroup::counted_by(engine));
    let cgroups: Vec<_> = (0..tasks).map(|n| parent.child(n.to_string())).collect();
    let exporter = Exporter::start(&parent.config(&rival_groups(groups, ":u"), ""));
    let rise = exporter.measure(|| {
        let start = |cgroup| start_spin("instructions", LOOP, *cpus().last().unwrap(), &[cgroup]);
        Vec::from_iter(cgroups.iter().map(start)).into_iter().for_each(|task| drop(finish(task)));
    });
    let mut worst = 0_f64;
    for (cgroup, loops) in cgroups.iter().map(|cgroup| (cgroup, 1)).chain([(&parent, tasks as u64)])
    {
        for code in (0..groups).flat_map(codes) {
            let count = rise.value(&format!("pmu_cgroup_r{code:x}_user_total"), &cgroup.label());
            worst = worst.max((count / model.count(code, loops * LOOP) - 1.0).abs());
        }
    }
    println!(
        "{engine}, {tasks} tasks, {groups} groups: the worst count is {:.2}% off",
        worst * 100.0
    );
    assert!(worst < 0.05);
}

mod lock_step {
    use super::*;

    #[test]
    #[ignore = "needs the x86 guest"]
    fn tasks_that_switch_in_step_with_the_rotation_meet_every_group() {
        for (tasks, groups) in [(3, 3), (2, 4), (4, 2)] {
            assert_every_count_is_there("bpf", tasks, groups);
        }
        assert_every_count_is_there("perf", 3, 3);
    }

    /// On one emulated CPU an instruction takes a nanosecond, so `task-clock` gives the true count.
    #[test]
    #[ignore = "needs the x86 guest"]
    fn a_remainder_of_milliseconds_has_its_whole_count() {
        const GROUPS: u64 = 4;
        let (model, busy) = (X86Model::of_guest(), Cgroup::counted_by("bpf"));
        let events = format!("task-clock, {}", rival_groups(GROUPS, ""));
        let exporter =
            Exporter::start(&format!("host: {{enabled: false}}\n{}", busy.config(&events, "")));
        let round = |round: u64| {
            spin("instructions", 7_000_000 + round * 500_000, 0, &busy);
            let scrape = exporter.scrape();
            let nanoseconds = 1e9 * scrape.value("pmu_unattributed_task_clock_seconds_total", &[]);
            let counts = Vec::from_iter((0..GROUPS).flat_map(|g| codes(g).take(1)).map(|code| {
                let series = scrape.select(&format!("pmu_unattributed_r{code:x}_total"), &[]);
                Some((series.first()?.1, model.count(code, nanoseconds as u64)))
            }));
            println!("{:.1} ms: {counts:.0?}", nanoseconds / 1e6);
            counts
        };
        let rounds = Vec::from_iter((0..24).map(round));
        let mut standstills = 0;
        for (before, now) in rounds.windows(2).flat_map(|two| two[0].iter().zip(&two[1])) {
            // A group has no estimate before its first turn, and always has one after that.
            standstills += before.map_or(0, |before| u32::from(before.0 == now.unwrap().0));
        }
        // One that was given too much waits. Without an estimate, over a third would.
        assert!(standstills <= 8, "{standstills} times, a count has not followed the work");
        // Some estimates rest on a single millisecond.
        for (count, truth) in rounds[23].iter().map(|last| last.unwrap()) {
            assert_within(10.0, truth, count, "the remainder");
        }
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn a_program_that_counts_one_cgroup_does_not_lower_the_hosts_count() {
        const LOOP: u64 = 400_000_000;
        let (model, busy) = (X86Model::of_guest(), Cgroup::counted_by("perf"));
        let events = rival_groups(1, ":u");
        let exporter = Exporter::start(&format!("events: [{events}]\ncgroups: {{engine: bpf}}"));
        let _rival =
            Exporter::start(&format!("host: {{enabled: false}}\n{}", busy.config(&events, "")));
        let rise = exporter.measure(|| {
            spin("instructions", LOOP, 0, &busy);
            sleep(Duration::from_secs(3));
        });
        let [enabled, running] = ["enabled", "running"]
            .map(|time| rise.value(&format!("pmu_coverage_host_{time}_seconds_total"), &[]));
        assert!(enabled - running > 0.1, "it has lost only {} s", enabled - running);
        let count = rise.value("pmu_host_r1090_user_total", &[]);
        assert_within(5.0, model.count(0x1090, LOOP), count, "the host");
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn the_rotation_is_varied_only_while_something_multiplexes() {
        X86Model::of_guest();
        let config = |count: u64| {
            let events = Vec::from_iter((0..count).map(|n| format!("r{:x}", 0x1090 + n)));
            format!("events: [{}]\ncgroups: {{enabled: false}}", events.join(", "))
        };
        let exporter = Exporter::start(&config(2));
        let wakes_by_itself = || {
            // During a reload the old and the new groups take turns, and only a reading sees that end.
            sleep(Duration::from_secs(2));
            exporter.scrape();
            sleep(Duration::from_millis(500));
            let before = exporter.thread_status("voluntary_ctxt_switches:");
            sleep(Duration::from_secs(1));
            exporter.thread_status("voluntary_ctxt_switches:") != before
        };
        assert!(!wakes_by_itself());
        exporter.reload(&config(12));
        assert!(wakes_by_itself());
        exporter.reload(&config(2));
        assert!(!wakes_by_itself());
    }
}

mod every_mix {
    use super::*;

    under_both_engines!(
        #[ignore = "needs the x86 guest"]
        two_to_four_tasks_meet_two_to_five_groups,
    );

    fn two_to_four_tasks_meet_two_to_five_groups(engine: &'static str) {
        for tasks in 2..=4 {
            (2..=5).for_each(|groups| assert_every_count_is_there(engine, tasks, groups));
        }
    }
}

mod both_scopes {
    use super::*;

    under_both_engines!(
        #[ignore = "needs the x86 guest"]
        a_mostly_idle_host_has_at_least_its_cgroups_count,
    );

    fn a_mostly_idle_host_has_at_least_its_cgroups_count(engine: &'static str) {
        const LOOP: u64 = 600_000_000;
        let (model, cgroup) = (X86Model::of_guest(), Cgroup::counted_by(engine));
        let exporter = Exporter::start(&cgroup.config("{set: ipc}, {set: topdown}", ""));
        let rise = exporter.measure(|| {
            spin("instructions", LOOP, 0, &cgroup);
            sleep(Duration::from_secs(3));
        });
        for (event, code) in [("instructions", 0xc0), ("cycles", 0x3c), ("topdown_slots", 0x400)] {
            let in_cgroup = rise.value(&format!("pmu_cgroup_{event}_total"), &[]);
            assert_within(2.0, model.count(code, LOOP), in_cgroup, event);
            let on_cpu = rise.select(&format!("pmu_host_{event}_total"), &[("cpu", "0")]);
            // A core has one counter for slots, and under `perf` the cgroups have it.
            if (engine, event) == ("perf", "topdown_slots") {
                assert_eq!((rise.status(event, "host"), on_cpu.len()), ("starved", 0));
            } else {
                assert!((1.0..1.2).contains(&(on_cpu[0].1 / in_cgroup)), "{event}: {on_cpu:?}");
            }
        }
    }
}
