//! The causes that `set: time` tells, and who is named for them.

use super::super::time::{INTERRUPTS, MEMORY, STEAL};
use super::*;

#[test]
fn a_pod_is_the_sum_of_its_containers_and_is_not_its_own_neighbour() {
    let figures = times([1.5, 1.0, 1.0, 0.0, 0.0]);
    let [app, proxy, etl] =
        [("shop", "web", "app"), ("shop", "web", "proxy"), ("batch", "etl", "main")]
            .map(|(n, p, c)| container(n, p, c));
    let waits = [(&app, &etl, 1.0), (&proxy, &etl, 0.5), (&proxy, &app, 0.5), (&etl, &app, 1.0)];
    let interval =
        interval(&[&app, &proxy, &etl].map(|labels| (labels.clone(), &figures[..])), &waits, false);
    let answer = why("web", &interval);
    assert_eq!(
        answer.first_line(),
        "shop/web: held-back by a neighbour: batch/etl/main, and by its own threads."
    );
    assert_eq!(
        answer.lines()[..4],
        [
            "neighbour:",
            "  It waited for a CPU behind other workloads for 1.50 s, 30% of the time in which it wanted to work.",
            "  100% of that was behind batch/etl/main.",
            "  Remedy: Raise its CPU request, or limit or move batch/etl/main.",
        ]
    );
    assert_eq!((answer.target.as_str(), answer.wait_share), ("shop/web", Some(0.4)));
    assert_eq!(json!(answer.behind), json!([{"labels": etl, "share": 0.75}]));
    assert_eq!(why("shop/web/proxy", &interval).behind.len(), 2);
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
        ([4.0, 6.0, 0.0, 1.0, 5.0], &[], "held-back, throttled 5.00 0.50"),
        ([0.1, 0.4, 0.0, 0.0, 0.4], &[], "held-back, throttled 0.40 0.80"),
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
    assert_eq!(json!(why("/", &root))["verdict"], "running");
}

/// The first figure of an event is the one that counts.
fn losing(losses: &[(&'static str, f64)], seconds: [f64; 5]) -> Vec<Figure> {
    losses.iter().map(|&(event, seconds)| (event, 9.0, seconds)).chain(times(seconds)).collect()
}

fn of_db(figures: &[Figure]) -> Answer {
    why("/db", &interval(&[(plain("/db"), figures)], &[], false))
}

#[test]
fn a_loss_is_a_cause_if_it_is_large_both_in_the_wanted_time_and_on_the_clock() {
    let reclaim = "reclaim_time_seconds";
    for (cpu_time, losses, expected) in [
        (0.5, &[(IO, 4.5)][..], "held-back, io 4.50 0.90"),
        (0.0, &[(KERNEL, 5.0)], "held-back, kernel 5.00 1.00"),
        (2.0, &[(MEMORY, 4.0), (reclaim, 1.5), (IO, 0.5)], "held-back, memory 4.50 0.90"),
        (0.5, &[(MEMORY, 0.4), (reclaim, 0.1), (IO, 4.2)], "held-back, memory 4.60 0.92"),
        // A stream of new pages makes it reclaim too, and reads none again.
        (0.5, &[(MEMORY, 0.1), (reclaim, 0.1), (IO, 4.5)], "held-back, io 4.50 0.90"),
        (5.0, &[(INTERRUPTS, 0.3)], "running"),
        (5.0, &[(INTERRUPTS, 1.5)], "unknown"),
        (3.0, &[(INTERRUPTS, 1.2), (BUCKETS[0], 2e5)], "running"),
        (
            5.0,
            &[(INTERRUPTS, 2.5), (STEAL, 1.0)],
            "held-back, interrupts 2.50 0.50, steal 1.00 0.20",
        ),
        (0.01, &[(IO, 0.05)], "asleep"),
        (20.0, &[(IO, 0.5)], "running"),
    ] {
        let figures = losing(losses, [cpu_time, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(judged(&figures, &[]), expected, "{losses:?}");
    }
    // Half of its time for a CPU is little of all that it wanted.
    let blocked = losing(&[(IO, 4.6)], [0.2, 0.2, 0.2, 0.0, 0.0]);
    assert_eq!(judged(&blocked, &[("/hog", 5.0, 0.2)]), "held-back, io 4.60 0.92");
    assert_eq!(
        of_db(&blocked).findings[0],
        "It was blocked on a disk or a network file system for 4.60 s, 92% of the time in which it wanted to work."
    );
}

#[test]
fn it_is_not_called_asleep_where_blocking_is_not_counted() {
    for cpu_time in [0.0, 0.5] {
        let mut figures = times([cpu_time, 0.0, 0.0, 0.0, 0.0]);
        figures.retain(|figure| ![IO, KERNEL].contains(&figure.0));
        assert_eq!(judged(&figures, &[]), "unknown");
        let advice = &of_db(&figures).not_seen[0];
        assert!(advice.starts_with("Blocked time") && advice.contains("`set: time`"), "{advice}");
    }
}

#[test]
fn a_long_wait_without_a_cause_is_no_all_clear() {
    let said = of_db(&times([0.0, 5.0, 0.0, 0.0, 0.0])).first_line();
    assert!(said.starts_with("/db: unknown. It waits for a CPU that no workload has"), "{said}");
}

#[test]
fn a_limit_is_told_for_one_cgroup_and_is_not_added_up() {
    let figures = [times([1.0, 4.0, 0.0, 0.0, 4.0]), vec![(LIMIT, 0.5, 0.0)]].concat();
    let containers = ["app", "proxy"].map(|name| (container("shop", "web", name), &figures[..]));
    let mut interval = interval(&containers, &[], false);
    let throttling = |name| why(name, &interval).findings.remove(1);
    assert!(throttling("shop/web/app").starts_with("Container app used 0.20 on average"));
    assert!(throttling("web").contains("its limit of 0.5 cores"));

    let pods = &mut interval.scopes[0];
    pods.sum_by(|label| label == "pod");
    let figures = pods.figures(&pods.rows[0]);
    assert_eq!([CPU_TIME, LIMIT].map(|event| figures.get(event)), [Some(2.0), None]);
}

/// `waits` fill the histogram's buckets, and all that it waited behind others was behind `/hog`.
fn beside_a_hog(seconds: [f64; 5], waits: [f64; 5], limit: Option<f64>) -> String {
    let buckets = BUCKETS.into_iter().zip(waits).map(|(bucket, count)| (bucket, 9.0, count));
    let figures = times(seconds).into_iter().chain(buckets).chain(limit.map(|l| (LIMIT, l, 0.0)));
    judged(&Vec::from_iter(figures), &[("/hog", 4.0, seconds[2])])
}

#[test]
fn long_single_waits_matter_however_little_they_add_up_to() {
    for (seconds, waits, expected) in [
        (
            [4.75, 0.25, 0.25, 0.0, 0.0],
            [9.0, 0.0, 0.0, 5.0, 0.0],
            "held-back, neighbour 0.25 0.05 /hog",
        ),
        ([4.75, 0.25, 0.25, 0.0, 0.0], [9.0, 80.0, 0.0, 0.0, 0.0], "running"),
        ([4.9, 0.1, 0.1, 0.0, 0.0], [9.0, 0.0, 0.0, 1.0, 0.0], "running"),
        (
            [0.02, 0.16, 0.01, 0.0, 0.15],
            [9.0, 0.0, 0.0, 2.0, 0.0],
            "held-back, throttled 0.15 0.83",
        ),
        (
            [0.23, 0.57, 0.44, 0.0, 0.13],
            [9.0, 0.0, 0.0, 5.0, 0.0],
            "held-back, neighbour 0.44 0.55 /hog, throttled 0.13 0.16",
        ),
        ([0.02, 0.16, 0.01, 0.0, 0.0], [9.0, 0.0, 0.0, 2.0, 0.0], "unknown"),
    ] {
        assert_eq!(beside_a_hog(seconds, waits, None), expected, "{seconds:?} {waits:?}");
    }
}

#[test]
fn wake_ups_blame_nobody_but_queueing_among_them_does() {
    for (seconds, queued, expected) in [
        ([3.0, 1.0, 1.0, 0.0, 0.0], 5.0, "running"),
        ([3.0, 1.0, 0.0, 1.0, 0.0], 5.0, "running"),
        ([1.0, 1.0, 0.0, 0.0, 0.0], 5.0, "asleep"),
        ([3.0, 1.0, 1.0, 0.0, 0.0], 300.0, "held-back, neighbour 1.00 0.25 /hog"),
    ] {
        assert_eq!(
            beside_a_hog(seconds, [1e5, queued, 0.0, 0.0, 0.0], None),
            expected,
            "{seconds:?}"
        );
    }
}

#[test]
fn the_brief_waits_of_many_sleepers_blame_nobody() {
    for (waits, expected) in [
        ([8500.0, 250.0, 0.0, 0.0, 0.0], "unknown"),
        ([800.0, 200.0, 0.0, 0.0, 0.0], "held-back, neighbour 0.70 0.50 /hog"),
    ] {
        assert_eq!(beside_a_hog([0.7, 0.7, 0.7, 0.0, 0.0], waits, None), expected, "{waits:?}");
    }
}

#[test]
fn a_neighbour_that_fills_the_cpu_of_a_throttled_workload_is_innocent() {
    for (seconds, limit, expected) in [
        ([1.0, 4.0, 1.0, 0.0, 3.0], None, "held-back, throttled 3.00 0.60"),
        ([2.0, 3.0, 2.0, 0.0, 1.0], Some(0.4), "held-back, throttled 1.00 0.20"),
        (
            [2.0, 3.0, 2.0, 0.0, 1.0],
            Some(0.8),
            "held-back, neighbour 2.00 0.40 /hog, throttled 1.00 0.20",
        ),
    ] {
        assert_eq!(
            beside_a_hog(seconds, [0.0, 500.0, 0.0, 0.0, 0.0], limit),
            expected,
            "{seconds:?}"
        );
    }
}

#[test]
fn a_wait_that_does_not_matter_names_nobody_in_the_words() {
    let (db, hog, figures) = (plain("/db"), plain("/hog"), times([0.008, 0.01, 0.01, 0.0, 0.0]));
    let answer = why("db", &interval(&[(db.clone(), &figures)], &[(&db, &hog, 0.01)], false));
    assert_eq!(
        answer.first_line(),
        "/db: asleep. This host is not the cause, so look at what it calls."
    );
    let said = [answer.lines(), answer.findings].concat().concat();
    assert!(said.contains("offcputime") && !said.contains("hog"), "{said}");
}

#[test]
fn a_culprit_is_a_container_or_a_pod_or_a_workload_and_a_crowd_has_none() {
    let (db, figures) = (plain("/db.service"), times([2.0, 3.0, 3.0, 0.0, 0.0]));
    let first_line = |neighbours: &[(&str, &str)]| {
        let labels =
            Vec::from_iter(neighbours.iter().map(|(pod, name)| container("batch", pod, name)));
        let waits = Vec::from_iter(labels.iter().map(|of| (&db, of, 3.0 / labels.len() as f64)));
        let answer = why("db", &interval(&[(db.clone(), &figures)], &waits, false));
        assert!(answer.causes[0].remedy.starts_with("Raise its CPUWeight"));
        answer.summary
    };
    assert_eq!(first_line(&[("etl-1", "a")]), "Held back by a neighbour: batch/etl-1/a.");
    assert_eq!(
        first_line(&[("etl-1", "a"), ("etl-1", "b")]),
        "Held back by a neighbour: batch/etl-1."
    );
    assert_eq!(
        first_line(&[("etl-1", "a"), ("etl-2", "a")]),
        "Held back by a neighbour: batch/etl."
    );
    assert_eq!(first_line(&[("etl-1", "a"), ("zip-1", "a")]), "Held back by several neighbours.");
    assert_eq!(first_line(&[]), "Held back by neighbours.");
}

#[test]
fn the_ranking_has_those_held_back_and_is_no_all_clear_for_the_unknown() {
    let [well, slow, slowest] = [0.0, 1.0, 4.0].map(|wait| times([1.0, wait, 0.0, 0.0, wait]));
    let workloads: [Workload; 5] = [
        (container("shop", "web", "app"), &slow),
        (container("shop", "web", "proxy"), &well),
        (plain("/a"), &well),
        (plain("/z"), &slowest),
        (plain("/unseen"), &[(CPU_TIME, 0.0, 1.0)]),
    ];
    let worst =
        |some, most| Diagnosis::new(&interval(some, &[], false), true).ranking(most).unwrap();
    let (ranking, one) = (|some| worst(some, 9), worst(&workloads, 1));
    assert_eq!(
        (one.workloads.len(), &*one.workloads[0].target, one.verdicts["held-back"]),
        (1, "/z", 2)
    );
    let all = ranking(&workloads);
    assert_eq!(Vec::from_iter(all.workloads.iter().map(|of| &of.target)), ["/z", "shop/web"]);
    assert_eq!(all.summary(), "Workloads watched for 5.0 s: 1 asleep, 2 held-back, 1 unknown.");
    assert_eq!(all.workloads[1].causes[0].remedy, "Raise or remove its CPU limit.");
    assert!(ranking(&workloads[2..3]).summary().starts_with("Nothing is held back."));
    let unseen = ranking(&workloads[4..]);
    assert!(!unseen.summary().contains("Nothing") && unseen.unknown[0].target == "/unseen");
}

#[test]
fn a_workload_that_has_ended_is_not_called_asleep() {
    let mut interval = interval(&[(plain("/db"), &times([0.0; 5]))], &[], false);
    interval.scopes[0].rows[0].has_ended = true;
    assert_eq!(why("db", &interval).summary, "Unknown. It has ended.");
}
