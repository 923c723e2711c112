//! The routes, and the life of the process. Most of these need no privilege.

use crate::support::*;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::time::Duration;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[test]
fn metrics_come_in_the_format_and_encoding_asked_for() {
    let exporter = Exporter::start("");
    let plain = exporter.request("/metrics", &[]);
    assert_eq!(plain.headers()["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    let plain = String::from_utf8(plain.into_body()).unwrap();
    assert!(
        plain.contains("# TYPE process_cpu_seconds_total counter\n") && !plain.contains("# EOF")
    );

    let packed =
        exporter.request("/metrics", &[("Accept", OPENMETRICS), ("Accept-Encoding", "gzip")]);
    assert_eq!(packed.headers()["content-type"], OPENMETRICS);
    assert_eq!(packed.headers()["content-encoding"], "gzip");
    let mut text = String::new();
    flate2::read::GzDecoder::new(&packed.body()[..]).read_to_string(&mut text).unwrap();
    assert!(text.contains("# TYPE process_cpu_seconds counter\n") && text.ends_with("\n# EOF\n"));
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    assert_eq!(Scrape::parse(&text).value("pmu_exporter_build_info", &version), 1.0);
}

#[test]
fn flags_after_the_subcommand_move_and_trim_the_metrics() {
    let mut serve = command(BINARY);
    serve.args([
        "serve",
        "--web.telemetry-path=/m",
        "--web.disable-exporter-metrics",
        "--log.format=json",
    ]);
    let exporter = Exporter::start_as(serve, "");
    assert_eq!(exporter.get("/metrics").0, 404);
    let scrape = Scrape::parse(&exporter.get("/m").1);
    assert!(scrape.has_prefix("pmu_event_status") && !scrape.has_prefix("process_"));
    assert!(exporter.get("/").1.contains("href=\"./m\""));
    for line in exporter.log_lines("") {
        assert!(serde_json::from_str::<Value>(&line).unwrap()["message"].is_string(), "{line}");
    }
}

#[test]
fn the_event_set_is_listed_probed_and_truncated() {
    let exporter =
        Exporter::start("events: [faults:u, {event: cs, name: switches}, no_pmu/event/]");
    let list = |query| {
        serde_json::from_str::<Value>(&exporter.get(&format!("/api/v1/events{query}")).1).unwrap()
    };
    assert_eq!(list("?limit=0"), json!({"total": 3, "events": []}));
    let two = list("?limit=2");
    assert_eq!((&two["total"], two["events"].as_array().unwrap().len()), (&json!(3), 2));
    let first = &two["events"][0];
    assert_eq!(
        [&first["input"], &first["name"], &first["mode"]],
        ["faults:u", "page_faults_user", "user"]
    );
    assert_eq!(
        first["terms"],
        json!([{"native": "page-faults", "type": 1, "config": "0x2", "config1": "0x0"}])
    );
    assert_eq!(first["state"], exporter.scrape().status("page_faults_user", "host"));
    assert_eq!(list("")["events"][2]["state"], "unsupported");
    assert_eq!(exporter.get("/api/v1/events?limit=-1").0, 400);
}

#[test]
fn when_nothing_counts_it_stays_up_and_says_why() {
    let exporter = Exporter::start("events: [no_pmu/event/]");
    assert_eq!(exporter.get("/-/healthy").0, 200);
    let (status, body) = exporter.get("/-/ready");
    assert!(status == 503 && body.contains("this host has no PMU no_pmu"), "{status} {body}");
}

fn status(exporter: &Exporter) -> Value {
    serde_json::from_str(&exporter.get("/api/v1/status").1).unwrap()
}

#[test]
fn the_status_says_when_a_cgroup_began_and_that_it_has_ended() {
    need_root!();
    let top = Cgroup::new();
    let _service = top.child("old.service");
    let exporter = Exporter::start(&top.config("faults", ""));
    let before = status(&exporter);
    let job = top.child("job.service");
    status(&exporter);
    spin("faults", 1000, cpus()[0], &job);
    drop(job);
    let after = status(&exporter);

    assert_eq!(after["started"], before["started"]);
    assert!(after["uptime"].as_f64() > before["uptime"].as_f64());
    assert_eq!(after["cgroups_error"], Value::Null);
    let scope = after["scopes"].as_array().unwrap().last().unwrap();
    let is_new_and_has_ended = |unit: &str| {
        let mut rows = scope["rows"].as_array().unwrap().iter();
        let row = rows.find(|row| row["labels"]["unit"] == unit).unwrap();
        (row["since"].as_f64() > before["time"].as_f64(), row["ended"].as_bool().unwrap())
    };
    assert_eq!(is_new_and_has_ended("old.service"), (false, false));
    assert_eq!(is_new_and_has_ended("job.service"), (true, true));
    assert!(scope["unattributed"][0]["counts"][0].as_u64() > Some(0), "{scope}");
}

#[test]
fn the_status_tells_cgroups_that_fail_from_cgroups_that_are_off() {
    need_root!();
    let error = |cgroups: &str| {
        let config = format!("events: [no_pmu/event/, faults]\ncgroups: {cgroups}");
        status(&Exporter::start_verbatim(command(BINARY), Some(&config)))["cgroups_error"].take()
    };
    assert_eq!(error("{enabled: false}"), Value::Null);
    let missing = error("{root: /sys/fs/cgroup/no/such/root}");
    assert!(missing.as_str().unwrap().starts_with("cannot open cgroups.root"), "{missing}");
}

#[test]
fn the_catalog_says_of_each_event_what_the_events_command_says_and_why() {
    need_root!();
    let exporter = Exporter::start("events: [faults]\ncgroups: {engine: perf}");
    let catalog: Vec<Value> = serde_json::from_str(&exporter.get("/api/v1/catalog").1).unwrap();
    assert!(catalog.iter().all(|entry| entry["available"] == entry["reason"].is_null()));
    let named = |name: &Value| catalog.iter().find(|entry| entry["name"] == *name).unwrap();
    for pattern in ["*faults", "*tlb*", "*branch*"] {
        for listed in run(&["events", pattern, "--json"]).json().as_array().unwrap() {
            assert_eq!(named(&listed["name"])["available"], listed["available"], "{listed}");
        }
    }
    assert_eq!(named(&json!("page-faults"))["available"], true);
    assert!(named(&json!("run-queue-wait"))["reason"].as_str().unwrap().contains("bpf engine"));
}

#[test]
fn a_search_finds_any_spelling_in_pages_and_explains_other_names() {
    let exporter = Exporter::start("events: [faults]\ncgroups: {engine: perf}");
    let search = |query: &str| {
        serde_json::from_str::<Value>(&exporter.get(&format!("/api/v1/search?q={query}")).1)
            .unwrap()
    };
    assert_eq!(search("PAGE_FAULTS")["events"][0]["name"], "page-faults");
    assert_eq!(search("PAPI_BR_MSP")["events"][0]["name"], "conditional-branch-misses");
    assert_eq!(search("faults+major")["events"][0]["name"], "major-faults");
    if std::path::Path::new("/sys/bus/event_source/devices/msr").exists() {
        assert_eq!(search("msr/tsc/")["events"][0]["name"], "msr/tsc/");
    }
    let (first, later) = (search("e"), search("e&offset=99"));
    assert_eq!(first["events"].as_array().unwrap().len(), 100);
    assert_eq!((&first["events"][99], &first["total"]), (&later["events"][0], &later["total"]));

    // The first is Intel's and the second AMD's, so this host lacks at least one.
    let hints = ["MEM_LOAD_RETIRED.L3_MISS", "ls_dmnd_fills_from_sys.dram_io_far"].map(search);
    assert!(hints.iter().any(|found| found["hint"].to_string().contains("cannot count")));
    for (query, hint) in [("page-fualts", "page-faults"), ("faults:u", "not tried"), ("%5Ba", "[")]
    {
        assert!(search(query)["hint"].as_str().unwrap().contains(hint), "{query}");
    }
    assert_eq!(exporter.get(&format!("/api/v1/search?q={}", "a".repeat(201))).0, 400);
}

#[test]
fn scrapes_close_together_share_one_reading() {
    need_root!();
    let config = |interval| {
        format!("events: [cpu-clock]\nhost: {{by: host}}\nmin_read_interval: {interval}")
    };
    let distinct_readings = |interval, clients| {
        let exporter = Exporter::start_verbatim(command(BINARY), Some(&config(interval)));
        let read =
            || exporter.scrape().select("pmu_host_cpu_clock_seconds_total", &[])[0].1.to_bits();
        let mut readings = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..clients).map(|_| scope.spawn(|| [read(), read()])).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        readings.dedup();
        readings.len()
    };
    assert_eq!(distinct_readings("1h", 8), 1);
    assert_eq!(distinct_readings("0s", 1), 2);
}

#[test]
fn no_choice_of_parts_gets_readings_closer_than_min_read_interval() {
    need_root!();
    for (interval, seconds) in [("300ms", 0.3), ("1h", 3600.0)] {
        let config =
            format!("events: [cpu-clock]\ncpus: {}\nmin_read_interval: {interval}", cpus()[0]);
        let exporter = Exporter::start_verbatim(command(BINARY), Some(&config));
        let mut clocks = Vec::new();
        for _ in 0..3 {
            std::thread::sleep(std::time::Duration::from_millis(350));
            for path in ["/metrics?collect[]=host", "/metrics"] {
                let scrape = Scrape::parse(&exporter.get(path).1);
                clocks.push(scrape.value("pmu_host_cpu_clock_seconds_total", &[]));
            }
        }
        clocks.dedup();
        assert!(clocks.windows(2).all(|two| two[1] - two[0] > seconds / 2.0), "{clocks:?}");
    }
}

#[test]
fn sigterm_ends_it_with_status_0_despite_a_hung_client() {
    let mut exporter = Exporter::start("");
    exporter.process.signal(Signal::HUP);
    let mut hung = std::net::TcpStream::connect(&exporter.address).unwrap();
    hung.write_all(b"GET /metrics HTTP/1.1\r\n").unwrap();
    assert_eq!(exporter.get("/-/healthy").0, 200);
    exporter.process.signal(Signal::TERM);
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(
        exporter.process.child.try_wait().unwrap().and_then(|status| status.code()),
        Some(0)
    );
}

#[test]
fn idle_it_does_not_wake_up() {
    // No cgroups are watched, since the machine's own may change at any time.
    let exporter = Exporter::start("cgroups: {include: [/]}");
    // A task that another test moves while it runs wakes it too. A timer would do so every time.
    wait_for("three seconds of sleep", || {
        let before = exporter.thread_status("voluntary_ctxt_switches:");
        std::thread::sleep(Duration::from_secs(3));
        (exporter.thread_status("voluntary_ctxt_switches:") == before).then_some(())
    });
}

#[test]
fn the_search_opens_nothing_outside_the_listed_cpus() {
    need_root!();
    for (listed, is_available) in [(*cpus().last().unwrap(), true), (4000, false)] {
        let exporter = Exporter::start(&format!("cpus: [{listed}]\ncgroups: {{enabled: false}}"));
        let found: serde_json::Value =
            serde_json::from_str(&exporter.get("/api/v1/search?q=page-faults").1).unwrap();
        assert_eq!(found["events"][0]["available"], is_available, "{found}");
    }
}
