//! What a switch between cgroups does to the counter registers, on `tests/rigs/x86-tests`' machines.

use crate::support::*;
use crate::x86::assert_right_or_absent;

const ROUND_TRIPS: u64 = 5000;

#[test]
#[ignore = "needs the x86 guest"]
fn top_down_is_read_once_in_a_switch_and_no_slot_is_lost() {
    let parent = Cgroup::counted_by("bpf");
    let pair = ["a", "b"].map(|name| parent.child(name));
    // The last four are the second level, which the same register holds.
    let level_2 = (0x84..=0x87).map(|mask| format!("'cpu/event=0,umask={mask}/'"));
    let events = format!("{{set: topdown}}, instructions, {}", Vec::from_iter(level_2).join(", "));
    let exporter = Exporter::start(&parent.config_selecting("['PATH/*']", &events, ""));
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
