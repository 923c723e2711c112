//! The causes that take hardware counters.

use super::*;

#[test]
fn a_neighbour_is_a_suspect_only_when_the_target_has_slowed_down() {
    const MIB: f64 = 1048576.0;
    let hog: Workload = (
        plain("/hog"),
        &[("memory_traffic_bytes", 0.0, 4500.0 * MIB), ("llc_occupancy_bytes", 20.0 * MIB, MIB)],
    );
    let slowed = &[
        ("cycles", 1e10, 1e9),
        ("instructions", 2e10, 1e9),
        ("memory_traffic_bytes", 0.0, 500.0 * MIB),
    ];
    let answer = why("db", &interval(&[(plain("/db"), slowed), hog.clone()], &[], false));
    assert_eq!(
        answer.findings,
        [
            "Its IPC has fallen to 1.00, from 2.00 on average so far.",
            "It moves 100 MiB a second to and from memory.",
            "/hog is a suspect for the cache and the memory bus: it has 90% of the counted cgroups' memory traffic, \
             moves 900 MiB a second to and from memory, holds 21 MiB of the last-level cache. That is no proof.",
        ]
    );
    assert_eq!(answer.wait_share, None);
    let steady = &[
        ("cycles", 1e10, 1e9),
        ("instructions", 2e10, 2e9),
        ("memory_traffic_bytes", 0.0, 500.0 * MIB),
    ];
    let answer = why("db", &interval(&[(plain("/db"), steady), hog], &[], false));
    assert_eq!(answer.findings.len(), 2, "{:?}", answer.findings);
}

#[test]
fn a_fall_in_ipc_that_rests_on_few_windows_is_no_finding() {
    let says_it_fell = |coverage: f64| {
        let slowed = &[("cycles", 1e10, 1e9), ("instructions", 2e10, 1e9)];
        let mut interval = interval(&[(plain("/db"), slowed)], &[], false);
        interval.scopes[0].rows[0].times = vec![Some([1.0, coverage])];
        why("db", &interval).findings.iter().any(|finding| finding.contains("has fallen"))
    };
    assert_eq!([0.2, 0.02].map(says_it_fell), [true, false]);
}

/// A cgroup with 100 slots, beside one that has all the cache misses.
fn stalled(figures: &[Figure]) -> Interval {
    let hog: Workload = (plain("/hog"), &[("llc_misses", 0.0, 9.0)]);
    interval(&[(plain("/db"), figures), hog], &[], false)
}

const SLOTS: Figure = ("topdown_slots", 0.0, 100.0);
const BACKEND: Figure = ("topdown_backend_bound_slots", 0.0, 60.0);
const MEMORY: &str = "topdown_memory_bound_slots";
const CORE: &str = "topdown_core_bound_slots";
const MISSES: Figure = ("llc_misses", 0.0, 0.0);

#[test]
fn level_2_names_the_cause_and_only_memory_has_a_suspect() {
    let found = |figures| why("db", &stalled(figures)).findings;
    let memory = found(&[SLOTS, BACKEND, MISSES, (MEMORY, 0.0, 45.0), (CORE, 0.0, 15.0)]);
    assert_eq!(
        memory[..2],
        [
            "60% of its pipeline slots were backend bound.",
            "The larger part of that, 45% of its slots, was memory bound: waiting for a cache or for memory.",
        ]
    );
    assert!(memory[2].starts_with("/hog is a suspect"));
    let core = found(&[SLOTS, BACKEND, MISSES, (MEMORY, 0.0, 10.0), (CORE, 0.0, 50.0)]);
    assert!(core.len() == 2 && core[1].contains("50% of its slots, was core bound"), "{core:?}");
    let lone = found(&[SLOTS, BACKEND, MISSES, (MEMORY, 0.0, 10.0)]);
    assert!(lone.len() == 2 && lone[1].starts_with("The smaller part of that, 10%"), "{lone:?}");
    let clears = found(&[
        SLOTS,
        ("topdown_bad_speculation_slots", 0.0, 50.0),
        ("topdown_machine_clears_slots", 0.0, 40.0),
    ]);
    assert_eq!(clears[0], "50% of its pipeline slots were lost to bad speculation.");
    assert!(clears[1].contains("40% of its slots, was lost to machine clears"), "{clears:?}");
}

#[test]
fn without_level_2_it_says_what_would_tell() {
    let answer = why("db", &stalled(&[SLOTS, BACKEND, MISSES]));
    assert!(answer.findings[0].ends_with("waiting for memory or for execution units."));
    assert!(answer.findings[1].starts_with("/hog is a suspect"));
    assert_eq!(
        answer.not_seen[0],
        "The cause of its stalls: `set: topdown-l2` is not in the config; add it to `events`."
    );
}

#[test]
fn a_count_of_some_cpus_is_not_set_against_one_of_all() {
    let others = ["topdown_frontend_bound_slots", "topdown_bad_speculation_slots"];
    let mut interval = stalled(&[SLOTS, BACKEND, (others[0], 0.0, 5.0), (others[1], 0.0, 5.0)]);
    let event = interval.scopes[0].events.iter_mut().find(|event| event.name == BACKEND.0).unwrap();
    (event.status, event.reason) = ("partial".into(), Some("the E-cores lack it".into()));
    let answer = why("db", &interval);
    assert_eq!((answer.findings.len(), answer.verdict.to_string()), (0, "unknown".into()));
    assert!(answer.not_seen.contains(&"Top-down: the E-cores lack it.".to_owned()));
}

#[test]
fn small_stalls_are_no_all_clear_while_another_kind_has_no_count() {
    let figures = [SLOTS, BACKEND, ("topdown_frontend_bound_slots", 0.0, 5.0)];
    let mut interval = stalled(&figures);
    let scope = &mut interval.scopes[0];
    let dead = scope.events.iter().position(|event| event.name == BACKEND.0).unwrap();
    scope.events[dead].reason = Some("it stays at 0".into());
    scope.rows.iter_mut().for_each(|row| row.rises[dead] = None);
    let answer = why("db", &interval);
    assert_eq!((answer.findings.len(), answer.verdict.to_string()), (0, "unknown".into()));
    assert!(answer.not_seen.contains(&"Top-down: it stays at 0.".to_owned()));
}

#[test]
fn remote_and_contested_reads_are_told_where_they_are_counted() {
    let figures = &[
        ("memory_local_reads", 0.0, 30.0),
        ("memory_remote_reads", 0.0, 10.0),
        ("contested_loads", 0.0, 3.0),
        ("instructions", 0.0, 2000.0),
    ];
    assert_eq!(
        why("db", &stalled(figures)).findings[..2],
        [
            "Another NUMA node served 25% of its reads from memory.",
            "It loads a line that another core has modified 1.50 times in 1,000 instructions.",
        ]
    );
}

#[test]
fn the_cache_and_a_shared_core_are_causes_only_with_a_fall_in_ipc() {
    let (cycles, shared) = (("cycles", 1e10, 1e9), ("smt_shared_time_seconds", 0.0, 4.0));
    let [steady, slowed] = [2e9, 1.5e9].map(|rise| ("instructions", 2e10, rise));
    let misses = ("llc_misses", 2e7, 2e7);
    for (cpu_time, more, expected) in [
        (5.0, &[cycles, slowed, misses][..], "held-back, cache 1.25 0.25"),
        (5.0, &[cycles, steady, misses], "running"),
        (5.0, &[cycles, slowed], "running"),
        (0.1, &[cycles, slowed, misses], "asleep"),
        (5.0, &[cycles, slowed, shared], "held-back, shared-core 1.25 0.25"),
        (5.0, &[cycles, steady, shared], "running"),
        (5.0, &[shared], "unknown"),
        (5.0, &[cycles, slowed, (shared.0, 8.0, 4.0)], "running"),
        (5.0, &[("cycles", 1e10, 1e7), ("instructions", 2e10, 1e7), misses], "running"),
        (
            5.0,
            &[("cycles", 1e7, 1e9), ("instructions", 2e7, 1e9), ("llc_misses", 0.0, 2e7)],
            "running",
        ),
        (5.0, &[cycles, slowed, misses, SLOTS, BACKEND], "held-back, cache 1.25 0.25"),
        (5.0, &[SLOTS, BACKEND], "held-back, stalls 3.00 0.60"),
        (5.0, &[SLOTS, (BACKEND.0, 0.0, 30.0)], "running"),
    ] {
        let figures = [&times([cpu_time, 0.0, 0.0, 0.0, 0.0]), more].concat();
        assert_eq!(judged(&figures, &[("/hog", 5.0, 0.0)]), expected, "{more:?}");
    }
}

#[test]
fn a_cache_neighbour_is_a_suspect_and_never_a_culprit() {
    let slowed = [("cycles", 1e10, 1e9), ("instructions", 2e10, 1e9), ("llc_misses", 0.0, 2e7)];
    let figures = [&times([5.0, 0.0, 0.0, 0.0, 0.0])[..], &slowed].concat();
    let hog: Workload = (plain("/hog"), &[("llc_misses", 0.0, 9e7)]);
    let answer = why("db", &interval(&[(plain("/db"), &figures), hog], &[], false));
    let cause = json!(answer.causes[0]);
    assert_eq!([&cause["culprit"], &cause["suspect"]], [&Value::Null, &plain("/hog")]);
    assert_eq!(answer.first_line(), "/db: held-back by cache misses.");

    let misses_no_more = [&figures[..figures.len() - 1], &[("llc_misses", 4e8, 2e7)]].concat();
    let said = why("db", &stalled(&misses_no_more)).findings.concat();
    assert!(
        said.contains("IPC has fallen") && !said.contains("neighbour") && !said.contains("hog")
    );
}
