//! Top-down under the kernel's Intel and AMD drivers. `tests/rigs/x86-tests` gives these machines
//! rates at which every part has a share of its own.

use crate::support::*;
use crate::x86::{Counting, LOOP, assert_right_or_absent};
use std::collections::BTreeMap;

/// Each part's name here, and in perf's metrics for Intel and for the generations of AMD.
const PARTS: &str = "\
    retiring           tma_retiring            retiring
    bad_speculation    tma_bad_speculation     bad_speculation
    frontend_bound     tma_frontend_bound      frontend_bound
    backend_bound      tma_backend_bound       backend_bound
    fetch_latency      tma_fetch_latency       frontend_bound_latency frontend_bound_by_latency
    fetch_bandwidth    tma_fetch_bandwidth     frontend_bound_bandwidth frontend_bound_by_bandwidth
    branch_mispredict  tma_branch_mispredicts  bad_speculation_mispredicts bad_speculation_from_mispredicts
    machine_clears     tma_machine_clears      bad_speculation_pipeline_restarts bad_speculation_from_pipeline_restarts
    memory_bound       tma_memory_bound        backend_bound_memory backend_bound_by_memory
    core_bound         tma_core_bound          backend_bound_cpu backend_bound_by_cpu
    heavy_operations   tma_heavy_operations    retiring_microcode retiring_from_microcode
    light_operations   tma_light_operations    retiring_fastpath retiring_from_fastpath
    smt_contention     smt_contention";

/// Long enough for many turns of every group.
const LONG_LOOP: u64 = 4 * LOOP;

under_both_engines!(
    #[ignore = "needs the x86 guest"]
    level_2_and_an_event_of_two_groups_have_the_models_counts,
);

fn level_2_and_an_event_of_two_groups_have_the_models_counts(engine: &'static str) {
    let shared = "{group: [r1090, r1091, r1092, r1093]}, '{r1090,r1094,r1095,r1096}'";
    let own = "{name: own, first_of: [L2D_CACHE, 2 * branches - branch-misses]}";
    let (events, cgroup) =
        (format!("{{set: topdown-l2}}, {shared}, {own}"), Cgroup::counted_by(engine));
    // A CPU that is partly idle needs far more turns for its estimates.
    let exporter = Exporter::start(&Counting::config(&cgroup, false, &events));
    let counting = Counting { exporter, cgroup };
    let rise = counting.run_loops(LONG_LOOP);
    for event in ["topdown_memory_bound_slots", "topdown_machine_clears_slots", "r1090", "own"] {
        assert_eq!(rise.status(event, "cgroup"), "counting", "{event}");
    }
    assert_right_or_absent(&rise, 5.0);
}

/// In percent, by the metric's name.
fn perfs_shares(groups: &str) -> BTreeMap<String, f64> {
    let mut perf = command("/perf");
    perf.args([
        "stat",
        "--json",
        "-M",
        groups,
        "spin",
        "instructions",
        &(3 * LONG_LOOP).to_string(),
    ]);
    let share = |line: &str| {
        let line: serde_json::Value = serde_json::from_str(line).ok()?;
        let name = line["metric-unit"].as_str()?.split_whitespace().last()?;
        let value = &line["metric-value"];
        Some((name.to_owned(), value.as_f64().or_else(|| value.as_str()?.parse().ok())?))
    };
    Outcome::of(&mut perf).succeeded().stderr.lines().filter_map(share).collect()
}

#[test]
#[ignore = "needs the x86 guest, and perf's metrics in it"]
fn each_share_is_within_a_point_of_perfs() {
    let is_amd = X86Model::of_guest().is_amd();
    let groups = if is_amd { ["PipelineL1", "PipelineL2"] } else { ["TopdownL1", "TopdownL2"] };
    let perfs = BTreeMap::from_iter(groups.into_iter().flat_map(perfs_shares));
    let rise = Counting::start("bpf", "{set: topdown-l2}").run_loops(10 * LONG_LOOP);
    assert_right_or_absent(&rise, 5.0);
    let slots = |name: &str| rise.value(&format!("pmu_cgroup_topdown_{name}_total"), &[]);
    let mut worst = 0_f64;
    for line in PARTS.lines().filter(|line| is_amd || !line.contains("smt")) {
        let (part, names) = line.trim().split_once(' ').unwrap();
        let ours = 100.0 * slots(&format!("{part}_slots")) / slots("slots");
        let perfs = names.split_whitespace().find_map(|name| perfs.get(name)).expect(part);
        println!("{part}: {ours:.2}%, and perf has {perfs:.2}%");
        assert!(*perfs > 1.5, "a wrong formula would not show in so small a share");
        worst = worst.max((ours - perfs).abs());
    }
    println!("the largest difference is {worst:.2} points");
    assert!(worst < 1.0);
}
