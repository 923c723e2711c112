//! `pmu-exporter why`, by itself and through a running exporter.

use crate::support::*;
use serde_json::Value;

fn why(args: &[&str]) -> Value {
    let answer = run(&[&["why", "--json", "--duration=1s"], args].concat()).succeeded().json();
    println!("{answer:#}");
    answer
}

fn says(answer: &Value, list: &str, words: &str) -> bool {
    answer[list].as_array().unwrap().iter().any(|line| line.as_str().unwrap().contains(words))
}

#[test]
fn it_names_the_neighbour_by_itself_and_through_an_exporter() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let name = format!("{}-web", &parent.path[1..]);
    let [victim, hog] =
        [format!("{name}.service"), "h\u{1b}og".into()].map(|name| parent.child(name));
    let tasks =
        [&victim, &hog, &hog, &hog].map(|cgroup| Task::hog(cpus()[cpus().len() - 1], cgroup));
    let exporter = Exporter::start(&parent.config_selecting("['PATH/*']", "{set: contention}", ""));
    let url = format!("--url=http://{}/metrics", exporter.address);
    run_during(&tasks.each_ref(), || {
        for answer in [why(&[&name]), why(&[&victim.path, &url])] {
            assert_eq!(answer["target"], victim.path);
            assert_within(10.0, 0.75, answer["wait_share"].as_f64().unwrap(), "the wait's share");
            assert_eq!(answer["behind"][0]["labels"]["cgroup"], hog.path);
            assert_within(
                10.0,
                1.0,
                answer["behind"][0]["share"].as_f64().unwrap(),
                "the hog's share",
            );
            assert!(
                says(&answer, "findings", "It was not throttled")
                    && !says(&answer, "findings", "Nothing")
            );
            assert!(says(&answer, "not_seen", "`set: resctrl` is not in the config"));
        }
        let text = run(&["why", &name, "--duration=300ms", &url]).succeeded().stdout;
        assert!(
            text.contains(&format!("% of that was behind {}/h\\u{{1b}}og.", parent.path)),
            "{text}"
        );
    });
}

#[test]
fn it_tells_idle_from_well_from_throttled() {
    need_root!();
    let (cgroup, _limit);
    cgroup = Cgroup::new();
    let task = Task::hog(cpus()[cpus().len() - 1], &cgroup);
    assert!(says(&why(&[&cgroup.path]), "findings", "It did not run"));

    // On a CPU with counters, the loop itself may be found to stall.
    let exporter = Exporter::start(&cgroup.config("{set: contention}", ""));
    let answer = run_during(&[&task], || why(&[&cgroup.path, "--url", &exporter.address]));
    let shares_a_core = says(&answer, "findings", "lowers its IPC");
    assert!(shares_a_core || says(&answer, "findings", "Nothing that was counted holds it back"));

    _limit = limit_cpu(&cgroup, &[&task]);
    let answer = run_during(&[&task], || why(&[&cgroup.path]));
    assert_within(10.0, 0.8, answer["wait_share"].as_f64().unwrap(), "the wait's share");
    // A hypervisor may be slow to wake the CPU, but nobody has had it.
    assert!(
        says(&answer, "findings", "throttling by its own CPU limit")
            && !says(&answer, "findings", "of that was behind")
    );
}

#[test]
fn it_says_what_the_perf_engine_cannot_see() {
    need_root!();
    let cgroup = Cgroup::new();
    let task = Task::hog(cpus()[0], &cgroup);
    let args = ["why", &cgroup.path, "--json", "--duration=100ms"];
    let answer =
        run_during(&[&task], || run_with("cgroups: {engine: perf}", &args)).succeeded().json();
    assert!(
        answer["wait_share"].is_null() && says(&answer, "not_seen", "only the bpf engine"),
        "{answer:#}"
    );
}

#[test]
fn a_wrong_target_or_url_is_an_error_that_names_the_cause() {
    need_root!();
    let cgroup = Cgroup::new();
    let exporter = Exporter::start(&cgroup.config("{set: contention}", ""));
    let (nowhere, below) = (free_address(), format!("{}/no/such/prefix", exporter.address));
    for (args, status, cause) in [
        (&["no-such-workload"][..], 1, "is called \"no-such-workload\""),
        (&["no-such-workload", "--url", &exporter.address], 1, "is called \"no-such-workload\""),
        (&["a", "--url", &format!("ops:secret@{nowhere}")], 1, "Connection refused"),
        (&["a", "--url", &below], 1, "HTTP 404"),
        (&["a", "--url", "ftp://ops:secret@localhost"], 2, "write --url as"),
    ] {
        let outcome = run(&[&["why", "--duration=1h"], args].concat());
        assert!(
            outcome.stderr.contains(cause) && !outcome.stderr.contains("secret"),
            "{}",
            outcome.stderr
        );
        assert_eq!(outcome.status, status);
    }
}
