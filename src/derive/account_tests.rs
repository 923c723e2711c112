use super::tests::status;
use super::{Interval, Overview, ScopeInterval, Status};
use serde_json::{Value, json};

/// The counters of `set: time`, without `_seconds`. Those of `set: contention` come first.
const COUNTERS: [&str; 11] = [
    "task_clock",
    "run_queue_wait",
    "run_queue_wait_others",
    "run_queue_wait_self",
    "run_queue_wait_throttled",
    "io_wait",
    "memory_wait",
    "kernel_wait",
    "reclaim_time",
    "interrupt_time",
    "steal_time",
];
pub const ALL: usize = COUNTERS.len();
pub const CONTENTION: usize = 5;

/// In 64ths of a second in a second, so that sums are exact. Its parts are 16, 8, 4, 2, 12, 10, 1 and 3.
const MIXED: [u32; ALL] = [24, 15, 8, 4, 2, 12, 10, 1, 6, 1, 1];
const HUNG: [u32; ALL] = [0, 0, 0, 0, 0, 64, 0, 0, 0, 0, 0];
const CROWDED: [u32; ALL] = [64, 192, 0, 192, 0, 0, 0, 0, 0, 0, 0];
const LIGHT: [f64; ALL] = [0.001, 0.003, 0.003, 0., 0., 0., 0., 0., 0., 0., 0.];

/// With so many of the counters. With all, it has the rest of the set too: `/mixed` has a limit,
/// and in each second nine short waits and one of 25 to 100 ms.
fn reading(time: f64, counters: usize, rows: &[(Value, [f64; ALL])]) -> Status {
    let mut names = Vec::from_iter(COUNTERS[..counters].iter().map(|n| format!("{n}_seconds")));
    let more = ["run_queue_latency_seconds", "cpu_limit_cores", "cpu_weight"];
    names.extend(more.map(String::from).into_iter().filter(|_| counters == ALL));
    let row = |(labels, rates): &(Value, [f64; ALL])| {
        let is_mixed = labels["cgroup"] == "/mixed";
        let mut counts = Vec::from_iter(rates[..counters].iter().map(|rate| Some(rate * time)));
        let mut buckets = vec![vec![]; counters];
        if counters == ALL {
            counts.extend([Some(1e3 * rates[1] * time), is_mixed.then_some(0.5), Some(100.0)]);
            let waits = [9.0, 0.0, 0.0, 1.0, 0.0].map(|n| if is_mixed { n * time } else { 0.0 });
            buckets.extend([waits.to_vec(), vec![], vec![]]);
        }
        json!({"labels": labels, "counts": counts, "buckets": buckets, "since": 0})
    };
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let mut status = status(time, &names, rows.iter().map(row).collect(), json!({}));
    for (event, name) in status.scopes[0].events.iter_mut().zip(names).skip(ALL) {
        let mut own =
            json!({"name": name, "kind": "gauge", "counts_per_unit": 1, "status": "counting"});
        if name == more[0] {
            (own["kind"], own["counts_per_unit"]) = (json!("histogram"), json!(1000));
            own["bounds"] = json!([1, 5, 25, 100]);
        }
        *event = serde_json::from_value(own).unwrap();
    }
    status
}

fn rates(sixty_fourths: [u32; ALL]) -> [f64; ALL] {
    sixty_fourths.map(|n| f64::from(n) / 64.0)
}

fn two_seconds(counters: usize, rows: &[(Value, [f64; ALL])]) -> Interval {
    Interval::between(&reading(1.0, counters, rows), &reading(3.0, counters, rows))
}

/// Two seconds of five workloads, with so many of the counters.
pub fn workloads(counters: usize) -> Interval {
    let rows = [
        ("/mixed", rates(MIXED)),
        ("/crowded", rates(CROWDED)),
        ("/light", LIGHT),
        ("/asleep", [0.0; ALL]),
        ("/hung", rates(HUNG)),
    ];
    two_seconds(counters, &rows.map(|(path, rates)| (json!({"cgroup": path}), rates)))
}

/// `/mixed` does the same on each of two CPUs.
pub fn on_two_cpus() -> Interval {
    two_seconds(ALL, &["0", "1"].map(|cpu| (json!({"cgroup": "/mixed", "cpu": cpu}), rates(MIXED))))
}

/// Of the first row, in 64ths.
fn parts(scope: &ScopeInterval) -> String {
    let text = |rate: Option<f64>| rate.map_or("-".to_owned(), |rate| (64.0 * rate).to_string());
    Vec::from_iter(scope.account(&scope.rows[0]).parts().map(|part| text(part.1))).join(" ")
}

#[test]
fn reclaim_interrupts_and_steal_are_not_running() {
    let scope = &workloads(ALL).scopes[0];
    assert_eq!(parts(scope), "16 8 4 2 12 10 1 3");
    let [mixed, crowded] = [0, 1].map(|row| scope.account(&scope.rows[row]));
    assert_eq!((mixed.sum(), mixed.scale(), mixed.is_complete()), (Some(0.875), 1.0, true));
    assert_eq!((crowded.scale(), crowded.shares().next()), (4.0, Some(Some(0.25))));
}

#[test]
fn a_part_is_absent_without_its_events_but_needs_no_optional_one() {
    for (counters, expected, is_complete, shown) in [
        (1, "24 - - - - - - -", false, 0),
        (CONTENTION, "24 8 4 2 - - - 1", false, 5),
        (9, "18 8 4 2 12 10 1 1", true, 8),
    ] {
        let scope = &workloads(counters).scopes[0];
        let is_whole = scope.account(&scope.rows[0]).is_complete();
        assert_eq!((&*parts(scope), is_whole), (expected, is_complete));
        assert_eq!(scope.time_parts().len(), shown);
    }
}

#[test]
fn an_optional_event_that_has_only_just_begun_is_not_taken_for_0() {
    let rows = [(json!({"cgroup": "/x"}), rates(MIXED))];
    let interval = Interval::between(&reading(1.0, 8, &rows), &reading(2.0, 9, &rows));
    assert_eq!(parts(&interval.scopes[0]), "- 8 4 2 12 10 1 1");
}

#[test]
fn no_part_is_negative() {
    let ahead = rates([4, 2, 3, 0, 0, 0, 5, 0, 5, 0, 0]);
    let interval = two_seconds(ALL, &[(json!({"cgroup": "/"}), ahead)]);
    assert_eq!(parts(&interval.scopes[0]), "0 3 0 0 0 5 0 0");
}

#[test]
fn the_time_and_the_single_waits_of_the_cpus_add_up() {
    let scope = &on_two_cpus().only_cgroups().scopes[0];
    assert_eq!(parts(scope), "32 16 8 4 24 20 2 6");
    let over = scope.wait_bounds().into_iter().map(|bound| scope.waits_over(&scope.rows[0], bound));
    assert_eq!(Vec::from_iter(over), [4.0, 4.0, 4.0, 0.0].map(Some));
}

#[test]
fn the_longest_wait_and_the_allowance_are_put_in_words() {
    let mut scope = workloads(ALL).scopes.remove(0);
    let allowances = [0, 1].map(|row| scope.allowance(&scope.rows[row]).unwrap());
    assert_eq!(allowances, ["limit 0.5 cores, weight 100", "weight 100"]);
    assert_eq!(scope.longest_wait(&scope.rows[3]), None);
    for (bucket, words) in [(0, "up to 1 ms"), (1, "1 to 5 ms"), (4, "over 100 ms")] {
        scope.rows[3].buckets[0].1[bucket] = 1.0;
        assert_eq!(scope.longest_wait(&scope.rows[3]).unwrap(), words);
    }
}

#[test]
fn the_page_gets_one_that_hangs_before_one_that_runs_less() {
    let overview = serde_json::to_value(Overview::new(workloads(ALL), None)).unwrap();
    let scope = &overview["scopes"][0];
    let name = |entry: &Value| scope["cgroups"][entry[0].to_string()]["name"].clone();
    let names = Vec::from_iter(scope["time"]["most"].as_array().unwrap().iter().map(name));
    assert_eq!(names, ["/crowded", "/hung", "/mixed", "/light", "/asleep"]);
    assert_eq!(scope["shown_elsewhere"], Value::from_iter(1..ALL + 3));
}

#[test]
fn a_refinement_that_the_host_lacks_is_a_side_note_only_beside_the_waits() {
    let mut status = reading(1.0, ALL, &[]);
    let mut lack = |event: usize| {
        let event = &mut status.scopes[0].events[event];
        (event.status, event.reason) = ("unsupported".into(), Some(format!("no {}", event.name)));
        [status.main_explanations().len(), status.side_explanations().len()]
    };
    assert_eq!([lack(10), lack(6), lack(1)], [[0, 1], [1, 1], [3, 0]]);
}
