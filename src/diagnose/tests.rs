use super::time::{INTERRUPTS, IO, KERNEL, MEMORY as MEMORY_WAIT, STEAL};
use super::waiting::PARTS;
use super::{Answer, CPU_TIME, Target, WAIT, answer};
use crate::derive::{Interval, Status};
use serde_json::{Value, json};

/// An event, its total at the first reading, and the rise since.
type Figure = (&'static str, f64, f64);
/// A cgroup's labels and figures.
type Workload<'a> = (Value, &'a [Figure]);

const LIMIT: &str = "cpu_limit_cores";

fn container(namespace: &str, pod: &str, name: &str) -> Value {
    json!({"cgroup": format!("/pods/{namespace}-{pod}/{name}"), "namespace": namespace, "pod": pod, "container": name})
}

fn plain(path: &str) -> Value {
    json!({"cgroup": path})
}

/// `waits` have the waiting cgroup, the one in front, and the seconds.
fn interval(
    workloads: &[Workload],
    waits: &[(&Value, &Value, f64)],
    include_inner: bool,
) -> Interval {
    let names = std::collections::BTreeSet::from_iter(
        workloads.iter().flat_map(|w| w.1).map(|event| event.0),
    );
    let [first, second] = [0.0, 1.0].map(|part| {
        let kind = |name: &str| if name.contains("occupancy") || name == LIMIT { "gauge" } else { "counter" };
        let events = Value::from_iter(names.iter().map(|name| json!({"name": name, "kind": kind(name), "setting": *name == LIMIT, "counts_per_unit": 1})));
        let rows = workloads.iter().map(|(labels, figures)| {
            let count = |name: &&str| figures.iter().find(|f| f.0 == *name).map(|f| f.1 + part * f.2);
            json!({"labels": labels, "counts": Vec::from_iter(names.iter().map(count))})
        });
        let pairs = waits.iter().map(|(waiter, behind, seconds)| {
            let mut labels = waiter.as_object().unwrap().clone();
            labels.extend(behind.as_object().unwrap().iter().map(|(name, value)| (format!("behind_{name}"), value.clone())));
            json!({"labels": labels, "seconds": 70.0 + part * seconds, "since": 1})
        });
        let scope = json!({"scope": "cgroup", "events": events, "rows": Value::from_iter(rows)});
        let status = json!({"time": 100.0 + 5.0 * part, "series_include_inner": include_inner, "scopes": [scope], "contention": Value::from_iter(pairs)});
        serde_json::from_value::<Status>(status).unwrap()
    });
    Interval::of_cgroups(&first, &second)
}

pub(super) fn why(name: &str, interval: &Interval) -> Answer {
    answer(name, interval, true).unwrap()
}

#[test]
fn a_pod_is_the_sum_of_its_containers_and_is_not_its_own_neighbour() {
    let speed = [("cycles", 1000.0, 100.0), ("instructions", 1500.0, 149.0)];
    let figures = [times([1.5, 1.0, 1.0, 0.0, 0.0]), speed.into()].concat();
    let [app, proxy, etl] =
        [("shop", "web", "app"), ("shop", "web", "proxy"), ("batch", "etl", "main")]
            .map(|(n, p, c)| container(n, p, c));
    let waits = [(&app, &etl, 1.0), (&proxy, &etl, 0.5), (&proxy, &app, 0.5), (&etl, &app, 1.0)];
    let interval =
        interval(&[&app, &proxy, &etl].map(|labels| (labels.clone(), &figures[..])), &waits, false);
    let answer = why("web", &interval);
    assert_eq!(
        answer.findings,
        [
            "It waited for a CPU 40% of the time: 2.00 s, against 3.00 s on one.",
            "75% of that was behind batch/etl/main.",
            "25% of that was behind its own tasks.",
            "It was not throttled.",
            "Its IPC is unchanged, at 1.49.",
        ]
    );
    assert_eq!((answer.target.as_str(), answer.wait_share), ("shop/web", Some(0.4)));
    assert_eq!(json!(answer.behind), json!([{"labels": etl, "share": 0.75}]));
    assert_eq!(why("shop/web/proxy", &interval).behind.len(), 2);
}

#[test]
fn a_neighbour_is_a_suspect_only_when_the_target_has_slowed_down() {
    const MIB: f64 = 1048576.0;
    let hog: Workload = (
        plain("/hog"),
        &[("memory_traffic_bytes", 0.0, 4500.0 * MIB), ("llc_occupancy_bytes", 20.0 * MIB, MIB)],
    );
    let slowed = &[
        ("cycles", 1000.0, 100.0),
        ("instructions", 2000.0, 100.0),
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
        ("cycles", 1000.0, 100.0),
        ("instructions", 2000.0, 200.0),
        ("memory_traffic_bytes", 0.0, 500.0 * MIB),
    ];
    let answer = why("db", &interval(&[(plain("/db"), steady), hog], &[], false));
    assert_eq!(answer.findings[2..], ["Nothing that was counted holds it back."]);
}

/// A cgroup with 100 slots, beside one that has all the cache misses.
pub(super) fn stalled(figures: &[Figure]) -> Interval {
    let hog: Workload = (plain("/hog"), &[("llc_misses", 0.0, 9.0)]);
    interval(&[(plain("/db"), figures), hog], &[], false)
}

pub(super) const SLOTS: Figure = ("topdown_slots", 0.0, 100.0);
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
        "The cause of its stalls: `set: topdown-l2` is not in the config."
    );
}

#[test]
fn a_count_of_some_cpus_is_not_set_against_one_of_all() {
    let others = ["topdown_frontend_bound_slots", "topdown_bad_speculation_slots"];
    let mut interval = stalled(&[SLOTS, BACKEND, (others[0], 0.0, 5.0), (others[1], 0.0, 5.0)]);
    let event = interval.scopes[0].events.iter_mut().find(|event| event.name == BACKEND.0).unwrap();
    (event.status, event.reason) = ("partial".into(), Some("the E-cores lack it".into()));
    let answer = why("db", &interval);
    assert_eq!(answer.findings, ["Nothing is counted that could tell."]);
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
    assert_eq!(answer.findings, ["Nothing is counted that could tell."]);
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
fn nested_series_are_counted_once() {
    let workloads = ["/a", "/a/b", "/ab"].map(|path| (plain(path), &[("cycles", 0.0, 1.0)][..]));
    for (include_inner, cycles) in [(true, 1.0), (false, 2.0)] {
        assert_eq!(
            Target::find("/a", &interval(&workloads, &[], include_inner))
                .unwrap()
                .rises
                .get("cycles")
                .unwrap(),
            cycles
        );
    }
}

#[test]
fn a_name_means_one_workload_or_the_error_says_which_there_are() {
    let id = "0123456789abcdef";
    let labels = [
        container("blue", "web", "app"),
        container("green", "web", "app"),
        plain("/system.slice/nginx.service"),
        plain("/machine.slice/machine-qemu\\x2d1\\x2dweb\\x2d01.scope"),
        json!({"cgroup": "/docker/x", "container_id": id}),
        plain("/x"),
    ];
    let interval =
        interval(&labels.map(|labels| (labels, &[("cycles", 0.0, 1.0)][..])), &[], false);
    let find = |name| {
        Target::find(name, &interval).map_or_else(|error| error.to_string(), |target| target.name)
    };
    assert_eq!(find("web"), r#""web" can mean blue/web, green/web; name one of them"#);
    assert_eq!(find("green/web"), "green/web");
    assert_eq!(["nginx", "nginx.service"].map(find), ["/system.slice/nginx.service"; 2]);
    assert!(find("web-01").starts_with("/machine.slice/"));
    assert_eq!([&id[..12], "x", "/x/"].map(find), ["/docker/x", "/x", "/x"]);
    assert!(find("/docker").ends_with("these inside it have: /docker/x"));
    assert!(find("wen").contains("web"), "{}", find("wen"));
}

/// Of five seconds: on a CPU, waiting, and of that behind others, behind itself and
/// throttled. It is never blocked.
fn times(seconds: [f64; 5]) -> Vec<Figure> {
    let events = [CPU_TIME, WAIT].into_iter().chain(PARTS).zip(seconds);
    let events = events.chain([(IO, 0.0), (KERNEL, 0.0)]);
    events.map(|(event, seconds)| (event, 9.0, seconds)).collect()
}

/// The verdict on `/db`, and each cause. `others` have a path, their CPU time, and its wait behind them.
fn judged(figures: &[Figure], others: &[(&str, f64, f64)]) -> String {
    let db = plain("/db");
    let others = Vec::from_iter(others.iter().map(|o| (plain(o.0), [(CPU_TIME, 0.0, o.1)], o.2)));
    let waits = Vec::from_iter(others.iter().map(|(labels, _, wait)| (&db, labels, *wait)));
    let mut all = Vec::from_iter(others.iter().map(|(labels, ran, _)| (labels.clone(), &ran[..])));
    all.push((db.clone(), figures));
    let answer = json!(why("/db", &interval(&all, &waits, false)));
    let causes = answer["causes"].as_array().unwrap().iter().map(|cause| {
        let [seconds, share] = ["seconds", "share"].map(|key| cause[key].as_f64().unwrap());
        format!(", {} {seconds:.2} {share:.2} {}", cause["kind"], cause["culprit"]["cgroup"])
    });
    (answer["verdict"].to_string() + &String::from_iter(causes))
        .replace('"', "")
        .replace(" null", "")
}

#[test]
fn a_wait_is_a_cause_only_if_it_is_large_and_only_most_of_it_makes_a_culprit() {
    let crowd = ["/a", "/b", "/c"].map(|path| (path, 1.0, 1.0));
    for (seconds, others, expected) in [
        (
            [2.0, 3.0, 3.0, 0.0, 0.0],
            &[("/hog", 3.0, 2.0)][..],
            "held-back, neighbour 3.00 0.60 /hog",
        ),
        ([2.0, 3.0, 3.0, 0.0, 0.0], &crowd, "held-back, neighbour 3.00 0.60"),
        ([2.0, 3.0, 3.0, 0.0, 0.0], &[("", 3.0, 3.0)], "held-back, neighbour 3.00 0.60"),
        ([1.0, 4.0, 0.1, 0.0, 3.9], &[("/hog", 4.0, 0.1)], "held-back, throttled 3.90 0.78"),
        ([4.0, 6.0, 0.0, 1.0, 5.0], &[], "held-back, throttled 5.00 0.50, own-threads 1.00 0.10"),
        ([0.05, 0.2, 0.0, 0.0, 0.2], &[], "held-back, throttled 0.20 0.80"),
        ([0.008, 0.01, 0.01, 0.0, 0.0], &[("/hog", 5.0, 0.01)], "asleep"),
        ([4.8, 0.2, 0.2, 0.0, 0.0], &[("/hog", 0.2, 0.2)], "running"),
        ([2.0, 3.0, 0.0, 0.0, 0.0], &[], "unknown"),
        ([0.0; 5], &[("/a", 0.1, 0.0), ("/", 9.0, 0.0)], "asleep"),
        ([0.0; 5], &[("/hog", 5.0, 0.0)], "asleep"),
        ([0.0, 5.0, 5.0, 0.0, 0.0], &[("/hog", 5.0, 5.0)], "held-back, neighbour 5.00 1.00 /hog"),
    ] {
        assert_eq!(judged(&times(seconds), others), expected, "{seconds:?} {others:?}");
    }
    for cpu_time in [0.0, 0.1, 5.0] {
        assert_eq!(judged(&[(CPU_TIME, 0.0, cpu_time)], &[]), "unknown");
    }
    let root = interval(&[(plain("/"), &times([10.0, 0.0, 0.0, 0.0, 0.0]))], &[], false);
    assert_eq!(json!(why("/", &root))["verdict"], "unknown");
}

#[test]
fn the_cache_and_a_shared_core_are_causes_only_with_a_fall_in_ipc() {
    let (cycles, shared) = (("cycles", 1e6, 1e5), ("smt_shared_time_seconds", 0.0, 4.0));
    let [steady, slowed] = [2e5, 1.5e5].map(|rise| ("instructions", 2e6, rise));
    let misses = ("llc_misses", 2e3, 2e3);
    for (cpu_time, more, expected) in [
        (5.0, &[cycles, slowed, misses][..], "held-back, cache 1.25 0.25"),
        (5.0, &[cycles, steady, misses], "running"),
        (5.0, &[cycles, slowed], "running"),
        (0.1, &[cycles, slowed, misses], "asleep"),
        (5.0, &[cycles, slowed, shared], "held-back, shared-core 1.25 0.25"),
        (5.0, &[cycles, steady, shared], "running"),
        (5.0, &[shared], "unknown"),
        (5.0, &[SLOTS, BACKEND], "held-back, stalls 3.00 0.60"),
        (5.0, &[SLOTS, (BACKEND.0, 0.0, 30.0)], "running"),
    ] {
        let figures = [&times([cpu_time, 0.0, 0.0, 0.0, 0.0]), more].concat();
        assert_eq!(judged(&figures, &[("/hog", 5.0, 0.0)]), expected, "{more:?}");
    }
}

/// The first figure of an event is the one that counts.
fn losing(losses: &[(&'static str, f64)], seconds: [f64; 5]) -> Vec<Figure> {
    losses.iter().map(|&(event, seconds)| (event, 9.0, seconds)).chain(times(seconds)).collect()
}

fn findings(figures: &[Figure]) -> Vec<String> {
    why("/db", &interval(&[(plain("/db"), figures)], &[], false)).findings
}

#[test]
fn a_loss_is_a_cause_if_it_is_large_both_in_the_wanted_time_and_on_the_clock() {
    let reclaim = "reclaim_time_seconds";
    for (cpu_time, losses, expected) in [
        (0.5, &[(IO, 4.5)][..], "held-back, io 4.50 0.90"),
        (0.0, &[(KERNEL, 5.0)], "held-back, kernel 5.00 1.00"),
        (
            2.0,
            &[(MEMORY_WAIT, 4.0), (reclaim, 1.5), (IO, 0.5)],
            "held-back, memory 4.00 0.80, io 0.50 0.10",
        ),
        (
            5.0,
            &[(INTERRUPTS, 1.0), (STEAL, 2.0)],
            "held-back, steal 2.00 0.40, interrupts 1.00 0.20",
        ),
        (0.01, &[(IO, 0.05)], "asleep"),
        (20.0, &[(IO, 0.5)], "running"),
    ] {
        let figures = losing(losses, [cpu_time, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(judged(&figures, &[]), expected, "{losses:?}");
        let is_cleared = findings(&figures).iter().any(|line| line.starts_with("Nothing"));
        assert_eq!(is_cleared, !expected.starts_with("held-back"), "{losses:?}");
    }
    // Half of its time for a CPU is little of all that it wanted.
    let blocked = losing(&[(IO, 4.6)], [0.2, 0.2, 0.2, 0.0, 0.0]);
    assert_eq!(judged(&blocked, &[("/hog", 5.0, 0.2)]), "held-back, io 4.60 0.92");
    assert_eq!(
        findings(&blocked)[0],
        "It was blocked on a disk or a network file system for 92% of the time in which it wanted to work: 4.60 s."
    );
}

#[test]
fn it_is_not_called_asleep_where_blocking_is_not_counted() {
    for cpu_time in [0.0, 0.5] {
        let mut figures = times([cpu_time, 0.0, 0.0, 0.0, 0.0]);
        figures.retain(|figure| ![IO, KERNEL].contains(&figure.0));
        assert_eq!(judged(&figures, &[]), "unknown");
        let advice = &why("/db", &stalled(&figures)).not_seen[0];
        assert!(advice.starts_with("Blocked time") && advice.contains("`set: time`"), "{advice}");
    }
}

#[test]
fn a_long_wait_without_a_cause_is_no_all_clear() {
    let said = findings(&times([0.0, 5.0, 0.0, 0.0, 0.0]));
    assert!(said[0].contains("100%") && !said.concat().contains("Nothing"), "{said:?}");
}

#[test]
fn a_limit_is_told_for_one_cgroup_and_is_not_added_up() {
    let figures = [times([1.0, 4.0, 0.0, 0.0, 4.0]), vec![(LIMIT, 0.5, 0.0)]].concat();
    let containers = ["app", "proxy"].map(|name| (container("shop", "web", name), &figures[..]));
    let mut interval = interval(&containers, &[], false);
    let throttling = |name| why(name, &interval).findings.remove(1);
    assert!(throttling("shop/web/app").contains("throttling at its limit of 0.5 cores"));
    assert!(throttling("web").contains("throttling by its own CPU limit or an ancestor's"));

    let pods = &mut interval.scopes[0];
    pods.sum_by(|label| label == "pod");
    let figures = pods.figures(&pods.rows[0]);
    assert_eq!([CPU_TIME, LIMIT].map(|event| figures.get(event)), [Some(2.0), None]);
}
