//! `/api/v1/interval`, which the status page draws.

use crate::stat_tasks::count;
use crate::support::*;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

fn ask(exporter: &Exporter, query: &str) -> Value {
    serde_json::from_str(&exporter.get(&format!("/api/v1/interval?{query}")).1).unwrap()
}

fn first(exporter: &Exporter) -> Value {
    ask(exporter, "")
}

/// Asks as a page does whose `last` answer that was.
fn after(exporter: &Exporter, last: &Value) -> Value {
    ask(exporter, &format!("started={}&since={}", last["started"], last["uptime"]))
}

fn cgroups(answer: &Value) -> &Value {
    answer["scopes"].as_array().unwrap().last().unwrap()
}

/// By the first event.
fn busiest(answer: &Value) -> &Value {
    &cgroups(answer)["cgroups"][cgroups(answer)["busiest"][0][0].to_string()]
}

fn rise(answer: &Value, event: usize) -> f64 {
    busiest(answer)["rates"][event].as_f64().unwrap() * answer["seconds"].as_f64().unwrap()
}

/// Gives each body to one request, and returns its address.
fn replay(bodies: [String; 2]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for body in bodies {
            let mut stream = listener.accept().unwrap().0;
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n{body}").unwrap();
        }
    });
    address
}

#[test]
fn the_page_and_stat_have_the_same_figures_for_the_same_work() {
    need_root!();
    let busy = Cgroup::new();
    let _idle = busy.child("idle.service");
    let ratios = "\nratios: {density: page_faults / task_clock_seconds}";
    let exporter = Exporter::start(&(busy.config("faults, task-clock", "") + ratios));
    let (start, before) = (first(&exporter), exporter.get("/api/v1/status").1);
    assert_eq!(busiest(&start)["rates"][0], "pending");
    spin("faults", 20_000, cpus()[0], &busy);
    // A process is charged for a moment after its parent has seen it end.
    let (page, now) = wait_for("the cgroup is at rest", || {
        let totals = |status: &str| cgroups(&serde_json::from_str(status).unwrap())["rows"].clone();
        let [earlier, now] = [(); 2].map(|()| exporter.get("/api/v1/status").1);
        (totals(&earlier) == totals(&now)).then(|| (after(&exporter, &start), now))
    });
    let url = replay([before, now]);
    let stat = ["stat", "--json", "--count=1", "--interval=1ms", "--by=cgroup", "--top=1", "--url"];
    let stat = run(&[&stat[..], &[&url]].concat()).succeeded().json();

    assert_eq!(busiest(&page)["name"], busy.path);
    assert_eq!(busiest(&page)["labels"], stat["labels"]);
    assert_within(1.0, 20_000.0, rise(&page, 0), "faults");
    for (event, name) in ["page_faults", "task_clock_seconds"].into_iter().enumerate() {
        assert_within(1e-6, count(&stat, name), rise(&page, event), name);
    }
    let density = [&stat["ratios"]["density"], &busiest(&page)["ratios"][0]];
    assert_within(1e-6, density[0].as_f64().unwrap(), density[1].as_f64().unwrap(), "the ratio");
}

#[test]
fn each_page_has_its_own_interval_and_none_spans_a_restart() {
    need_root!();
    let job = Cgroup::new();
    let exporter = Exporter::start(&job.config("faults", ""));
    let (slow, mut quick) = (first(&exporter), first(&exporter));
    for _ in 0..3 {
        spin("faults", 10_000, cpus()[0], &job);
        quick = after(&exporter, &quick);
        assert_within(2.0, 10_000.0, rise(&quick, 0), "the quick page");
    }
    assert_within(2.0, 30_000.0, rise(&after(&exporter, &slow), 0), "the slow page");

    let restarted = Exporter::start(&job.config("faults", ""));
    let mut stale = first(&restarted);
    stale["started"] = quick["started"].take();
    assert_eq!(after(&restarted, &stale)["seconds"], Value::Null);
    assert_eq!(restarted.get("/api/v1/interval?since=soon").0, 400);
}

#[test]
fn every_cgroup_of_many_has_the_sum_of_its_cpus_and_only_the_busiest_are_sent() {
    need_root!();
    let top = Cgroup::new();
    let children = Vec::from_iter((0..200).map(|n| top.child(format!("{n}.service"))));
    let exporter = Exporter::start(&top.config("faults", "per_cpu: true"));
    let mut page = first(&exporter);
    // The second turn of a cgroup begins at totals that are not 0.
    for job in [&children[0], &children[199], &children[99], &children[199]] {
        [cpus()[0], cpus()[cpus().len() - 1]]
            .into_iter()
            .for_each(|cpu| spin("faults", 5000, cpu, job));
        page = after(&exporter, &page);
        let shown = cgroups(&page)["cgroups"].as_object().unwrap();
        let own = shown.values().find(|row| row["labels"]["cgroup"] == job.path).unwrap();
        let faults = own["rates"][0].as_f64().unwrap() * page["seconds"].as_f64().unwrap();
        assert_within(3.0, 10_000.0, faults, &job.path);
        assert_eq!((shown.len(), cgroups(&page)["all"].as_u64()), (15, Some(201)));
    }
}

#[test]
fn verdicts_reach_back_past_the_last_reading_and_only_the_worst_of_many_are_sent() {
    need_root!();
    let top = Cgroup::counted_by("bpf");
    let children = Vec::from_iter((0..200).map(|n| top.child(format!("{n}.service"))));
    let tasks = Vec::from_iter(children[..12].iter().map(|child| Task::hog(cpus()[0], child)));
    let exporter = Exporter::start(&top.config_selecting("['PATH/*']", "{set: time}", ""));
    let start = first(&exporter);
    assert_eq!(start["verdicts"], Value::Null);
    let during = run_during(&Vec::from_iter(&tasks), || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        after(&exporter, &start)
    });
    let verdicts = &during["verdicts"];
    assert_eq!(verdicts["counts"], serde_json::json!({"held-back": 12, "asleep": 188}));
    assert_eq!(verdicts["held_back"].as_array().unwrap().len(), 10);
    assert!(verdicts["workloads"].as_object().unwrap().len() <= 30, "{verdicts}");

    let later = after(&exporter, &during);
    let watched = later["uptime"].as_f64().unwrap() - start["uptime"].as_f64().unwrap();
    // A machine that stood still for seconds has begun a new watch.
    if watched < 5.0 {
        assert_within(1e-6, watched, later["verdicts"]["seconds"].as_f64().unwrap(), "the watch");
        assert_eq!(later["verdicts"]["counts"]["held-back"], 12);
    }
}
