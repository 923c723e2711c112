//! What a switch between cgroups does to the counter registers, on `tests/rigs/x86-tests`' machines.

use crate::support::*;
use crate::x86::{assert_right_or_absent, is_multiplexed};

const ROUND_TRIPS: u64 = 5000;

#[test]
#[ignore = "needs the x86 guest"]
fn top_down_is_read_once_in_a_switch_and_no_slot_is_lost() {
    let parent = Cgroup::counted_by("bpf");
    let pair = ["a", "b"].map(|name| parent.child(name));
    // The last four are the second level, which the same register holds.
    let level_2 = (0x84..=0x87).map(|mask| format!("'cpu/event=0,umask={mask}/'"));
    let events = format!("{{set: topdown}}, instructions, {}", Vec::from_iter(level_2).join(", "));
    let exporter =
        Exporter::start(&parent.config_selecting("['PATH/*']", &events, "overhead_budget: off"));
    let mut writes = 0.0;
    let rise = exporter.measure(|| {
        let before = register_writes();
        finish(start_spin("pingpong", ROUND_TRIPS, 0, &[&pair[0], &pair[1]]));
        writes = (register_writes() - before) / (2 * ROUND_TRIPS) as f64;
    });
    println!("{writes} writes for each switch");
    assert!((4.0..5.0).contains(&writes));
    assert!(rise.label_values("pmu_event_status", "status").iter().all(|s| *s == "counting"));
    assert_right_or_absent(&rise, 0.5);
}

/// While both CPUs are busy the emulator stops each for 20 µs at a time, as a hypervisor may.
#[test]
#[ignore = "needs the x86 guest"]
fn a_cpu_that_is_held_up_in_a_switch_does_not_seem_to_multiplex() {
    let parent = Cgroup::counted_by("bpf");
    let [a, b, elsewhere] = ["a", "b", "elsewhere"].map(|name| parent.child(name));
    let exporter = Exporter::start(&parent.config_selecting(
        "['PATH/*']",
        "instructions",
        "overhead_budget: off",
    ));
    let hog = Task::stopped("instructions", 1, &elsewhere);
    for _ in 0..10 {
        let switch = || drop(finish(start_spin("pingpong", 300, 0, &[&a, &b])));
        let rise = exporter.measure(|| run_during(&[&hog], switch));
        assert!(rise.value("pmu_coverage_cgroup_enabled_seconds_total", &a.label()) > 0.0);
        assert!(!is_multiplexed(&rise), "{:?}", rise.samples());
    }
}
