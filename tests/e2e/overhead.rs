//! What the exporter says of its own cost, on the real kernel. `cargo bench -- time` holds that against a clock.

use crate::support::*;

const ROUND_TRIPS: u64 = 20_000;

#[test]
fn each_switch_adds_to_the_overhead_without_the_kernels_statistics() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let pair = ["a", "b"].map(|name| parent.child(name));
    let exporter =
        Exporter::start(&parent.config_selecting("['PATH/*']", "context-switches, task-clock", ""));
    let statistics = || std::fs::read_to_string("/proc/sys/kernel/bpf_stats_enabled").unwrap();
    let before = statistics();
    let rise = exporter.measure(|| {
        finish(start_spin("pingpong", ROUND_TRIPS, cpus()[0], &[&pair[0], &pair[1]]));
    });
    let own = |name| rise.value(&format!("pmu_exporter_{name}_total"), &[]);
    let of_pair = |event| {
        pair.iter()
            .map(|c| rise.value(&format!("pmu_cgroup_{event}_total"), &c.label()))
            .sum::<f64>()
    };
    assert_within(
        5.0,
        2.0 * ROUND_TRIPS as f64,
        of_pair("context_switches"),
        "the pair's switches",
    );
    assert!(own("switches") >= of_pair("context_switches"));
    // No machine runs a hook in a nanosecond.
    assert!(own("switch_overhead_seconds") > 1e-9 * own("switches"));
    assert_eq!([own("switch_readings"), own("switch_reading_seconds")], [0.0; 2]);

    let infos = exporter.descriptors().into_iter().filter_map(|(fd, _)| {
        std::fs::read_to_string(format!("/proc/{}/fdinfo/{fd}", exporter.process.child.id())).ok()
    });
    let runs = Vec::from_iter(
        infos.filter_map(|info| Some(info.split_once("run_cnt:\t")?.1.starts_with('0'))),
    );
    assert_eq!(statistics(), before);
    assert!(!runs.is_empty() && (runs.iter().all(|none| *none) || before.trim() == "1"));
}
