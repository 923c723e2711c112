//! OTLP, against a scripted receiver and a real OpenTelemetry Collector.

use crate::pods::Node;
use crate::support::receiver::{Answer, Push, Receiver, translated};
use crate::support::*;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use rustix::process::Signal;
use std::time::Duration;

pub const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];
const FAULTS: &str = "pmu_cgroup_page_faults_total";
pub const FAILURES: &str = "pmu_exporter_otlp_failures_total";
pub const SECRET: &str = "s3cret-token";

/// `more` are further keys of the block.
pub fn block(url: &str, protocol: &str, more: &str) -> String {
    let interval = if more.contains("interval") { "" } else { "interval: 100ms," };
    format!("\notlp: {{endpoint: '{url}', protocol: {protocol}, {interval} {more}}}")
}

/// With a pod and a service that have worked and now rest, so that their counts stand still.
fn assert_equals_metrics(receiver: &Receiver, otlp: &str) {
    let node = Node::new("bpf");
    let (app, service) = (node.container("a"), node.top.child("a \"<b>\\.service"));
    node.link("a");
    let mut exporter = command(BINARY);
    exporter.arg("--path.container-logs").arg(node.links.path());
    let events = "faults, task-clock, cs:k, {event: cpu-clock, name: ticks}, cycles, {set: time}";
    let config = node.top.config(events, "per_cpu: true") + otlp;
    let exporter = Exporter::start_as(exporter, &config);
    spin("faults", 10_000, cpus()[0], &app);
    spin("faults", 1000, cpus()[0], &service);
    let before = exporter.scrape().without_empty_labels();
    let pushed = translated(&receiver.next_reading());
    let after = exporter.scrape().without_empty_labels();
    assert_eq!(Vec::from_iter(pushed.samples().keys()), Vec::from_iter(after.samples().keys()));
    for (series, value) in pushed.samples() {
        let range = before.samples()[series]..=after.samples()[series];
        let moves_freely = !series.0.ends_with("_total")
            && (series.0.starts_with("process_") || series.0.contains("duration"));
        assert!(moves_freely || range.contains(value), "{series:?}: {value} is not in {range:?}");
    }
    let of_app = pushed.value(FAULTS, &[("container", "app"), ("cpu", &cpus()[0].to_string())]);
    assert_within(1.0, 10_000.0, of_app, "the pod's faults");
    let waits = pushed.select("pmu_cgroup_run_queue_latency_seconds_bucket", &[("le", "+Inf")]);
    assert!(waits.iter().any(|(_, count)| *count > 0.0));
}

#[test]
fn what_is_pushed_translates_to_what_is_scraped() {
    need_root!();
    for protocol in PROTOCOLS {
        for form in ["", "resources: workload, max_request_bytes: 3000"] {
            let receiver = Receiver::start(None);
            assert_equals_metrics(&receiver, &block(&receiver.url, protocol, form));
        }
    }
}

#[test]
#[ignore = "builds a collector"]
fn a_real_collector_passes_on_what_is_scraped() {
    need_root!();
    let (program, pki) = (rig("otelcol"), Pki::new());
    let [ca, certificate, key] = ["ca.crt", "server.crt", "server.key"].map(|file| pki.path(file));
    let tls = format!("tls: {{cert_file: {certificate}, key_file: {key}, client_ca_file: {ca}}}");
    for (protocol, is_tls) in
        PROTOCOLS.into_iter().flat_map(|protocol| [(protocol, false), (protocol, true)])
    {
        let (receiver, address) = (Receiver::start(None), free_address());
        let config = format!(
            "receivers: {{otlp: {{protocols: {{{}: {{endpoint: '{address}', {}}}}}}}}}
exporters: {{otlp_http: {{endpoint: '{}', sending_queue: {{enabled: false}}}}}}
service:
  telemetry: {{metrics: {{level: none}}}}
  pipelines: {{metrics: {{receivers: [otlp], exporters: [otlp_http]}}}}",
            protocol.trim_end_matches("/protobuf"),
            if is_tls { &tls } else { "" },
            receiver.url
        );
        let mut collector = command(&program);
        collector.arg("--config=config.yaml");
        let collector = Process::start(collector, &config);
        wait_for("the collector", || collector.log().contains("Everything is ready").then_some(()));
        let (scheme, more) = if is_tls { ("https", locked(&pki)) } else { ("http", String::new()) };
        for resources in ["node", "workload"] {
            let more = format!("resources: {resources}, {more}");
            assert_equals_metrics(
                &receiver,
                &block(&format!("{scheme}://{address}"), protocol, &more),
            );
        }
    }
}

fn locked(pki: &Pki) -> String {
    let [ca, certificate, key] = ["ca.crt", "client.crt", "client.key"].map(|file| pki.path(file));
    format!("compression: gzip, tls: {{ca_file: {ca}, cert_file: {certificate}, key_file: {key}}}")
}

#[test]
fn tls_needs_the_private_authority_and_takes_a_renewed_client_certificate() {
    let (pki, other) = (Pki::new(), Pki::new());
    for protocol in PROTOCOLS {
        let receiver = Receiver::start(Some(&pki));
        let doubting = Exporter::start(&block(&receiver.url, protocol, &locked(&other)));
        doubting.wait_for_log("invalid peer certificate");
        drop(doubting);
        let copy = |from: &Pki, file| std::fs::copy(from.path(file), pki.path(file)).unwrap();
        copy(&other, "client.crt");
        copy(&other, "client.key");
        let exporter = Exporter::start(&block(&receiver.url, protocol, &locked(&pki)));
        exporter.wait_for_log("an OTLP push has failed");
        assert!(receiver.pushes().is_empty());
        pki.issue("client", "renewed.example");
        assert!(receiver.wait_for(1)[0].is_gzip);
    }
}

#[test]
fn the_standard_variables_set_it_up() {
    let receiver = Receiver::start(None);
    let start = |more: &[(&str, &str)]| {
        let mut exporter = command(BINARY);
        exporter
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}/base/", receiver.url))
            .envs(more.iter().copied());
        Exporter::start_as(exporter, "")
    };
    assert!(!start(&[("OTEL_SDK_DISABLED", "TRUE")]).scrape().has_prefix(FAILURES));
    assert!(!Exporter::start("").scrape().has_prefix(FAILURES) && receiver.pushes().is_empty());
    let exporter = start(&[
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20YQ==, x-tenant=7"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "50"),
        ("OTEL_RESOURCE_ATTRIBUTES", "k8s.node.name=node-1,service.name=loses,team=a%2Cb"),
        ("OTEL_SERVICE_NAME", "wins"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", SECRET),
    ]);
    assert_eq!([" is ignored", SECRET].map(|text| exporter.log_lines(text).len()), [3, 0]);
    let push = receiver.wait_for(3).remove(0);
    assert!(push.is_gzip && push.path == "/base/v1/metrics", "{}", push.path);
    assert_eq!([&push.headers["authorization"], &push.headers["x-tenant"]], ["Basic YQ==", "7"]);
    let resource = push.resource();
    let values = ["service.name", "k8s.node.name", "host.name", "team"].map(|key| &resource[key]);
    assert_eq!(values, ["wins", "node-1", "node-1", "a,b"]);
}

#[test]
fn a_series_starts_when_its_count_did_and_keeps_that_time() {
    need_root!();
    let (receiver, parent) = (Receiver::start(None), Cgroup::new());
    let config = |events| parent.config(events, "") + &block(&receiver.url, "grpc", "");
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let start_of = |pushes: &[Push], name: &str, cgroup: &Cgroup| {
        let mut points = pushes[0].points().filter(|(metric, _)| metric.name == name);
        let point = points
            .find(|(_, point)| receiver::attributes(&point.attributes)["cgroup"] == cgroup.path);
        point.unwrap().1.start_time_unix_nano
    };
    let (launched, exporter) = (now(), Exporter::start(&config("faults")));
    let (read, first) = (now(), receiver.next_reading());
    let (made, child) = (now(), parent.child("child"));
    exporter.scrape();
    let reloaded = now();
    exporter.reload(&config("task-clock, faults"));
    let second = receiver.next_reading();

    let (faults, clock) = ("pmu.cgroup.page_faults", "pmu.cgroup.task_clock_seconds");
    assert_eq!(start_of(&first, faults, &parent), start_of(&second, faults, &parent));
    assert!((launched..made).contains(&start_of(&second, faults, &parent)));
    assert!((read..reloaded).contains(&start_of(&second, faults, &child)));
    assert!((reloaded..now()).contains(&start_of(&second, clock, &parent)));
    assert!(second[0].points().any(|(metric, _)| metric.name == clock && metric.unit == "s"));
}

#[test]
fn no_point_has_more_cpu_time_than_has_passed_since_its_start() {
    need_root!();
    for engine in ["bpf", "perf"] {
        let (receiver, node) = (Receiver::start(None), Kubelet::new(engine));
        let events = if engine == "bpf" { "{set: contention}" } else { "task-clock" };
        let config = node.config(events, "aggregate: {by: unit}");
        let mut exporter = Exporter::start_as(
            node.exporter(),
            &(config + &block(&receiver.url, "grpc", "interval: 1h")),
        );
        receiver.wait_for(1);
        let services = ["a.service", "b.service"].map(|name| node.root.child(name));
        exporter.catch_up();
        run_for(600, &services.each_ref().map(|cgroup| Task::hog(cpus()[0], cgroup)).each_ref());
        receiver.answer(Answer::Success);
        exporter.process.signal(Signal::TERM);
        exporter.process.child.wait().unwrap();

        let (pushes, mut checked) = (receiver.pushes(), 0);
        for (metric, point) in pushes.iter().flat_map(Push::points) {
            let Some(Number::AsDouble(seconds)) = point.value else { continue };
            if receiver::attributes(&point.attributes).contains_key("unit") && seconds > 0.0 {
                let passed = (point.time_unix_nano - point.start_time_unix_nano) as f64 / 1e9;
                assert!(seconds <= passed, "{}: {seconds} in {passed}", metric.name);
                checked += 1;
            }
        }
        assert!(checked >= 4, "each service and its aggregate");
    }
}

#[test]
fn a_job_that_ends_while_the_receiver_is_down_outlasts_its_retention() {
    need_root!();
    let (address, node) = (free_address(), Kubelet::new("bpf"));
    let otlp = block(&format!("http://{address}"), "grpc", "");
    let exporter = Exporter::start(&(node.config("faults", "retention: 100ms") + &otlp));
    exporter.wait_for_log("an OTLP push has failed");
    spin("faults", 10_000, cpus()[0], &node.root.child("job.service"));
    exporter.scrape();
    std::thread::sleep(Duration::from_millis(500));
    exporter.scrape();
    let receiver = Receiver::on(&address, None);
    let first_push = &receiver.wait_for(1)[..1];
    assert_within(1.0, 10_000.0, translated(first_push).value(FAULTS, &[]), "its faults");
    wait_for("it to go", || exporter.scrape().select(FAULTS, &[]).is_empty().then_some(()));
}

#[test]
fn only_what_the_specification_allows_is_tried_again_and_no_sooner_than_asked() {
    for protocol in PROTOCOLS {
        let receiver = Receiver::start(None);
        let start = |answer, interval| {
            receiver.answer(answer);
            let more = format!("interval: {interval}, headers: {{authorization: Bearer {SECRET}}}");
            let mut exporter = command(BINARY);
            exporter.arg("--log.level=debug");
            Exporter::start_as(exporter, &block(&receiver.url, protocol, &more))
        };
        for (interval, is_retry) in [("1h", true), ("100ms", false)] {
            let _exporter = start(Answer::Throttled(2), interval);
            let pushes = receiver.wait_for(2);
            assert!(pushes[1].at - pushes[0].at >= Duration::from_secs(2));
            assert_eq!(pushes[0].request == pushes[1].request, is_retry);
        }
        for (answer, reason) in
            [(Answer::Partial, "rejected 3 data points: too old"), (Answer::Refused, "bad token")]
        {
            let exporter = start(answer, "1h");
            exporter.wait_for_log(reason);
            // The first retry would come within a second.
            std::thread::sleep(Duration::from_millis(1200));
            assert_eq!((receiver.pushes().len(), exporter.scrape().value(FAILURES, &[])), (1, 1.0));
            let shown = exporter.get("/api/v1/status").1;
            assert!(shown.contains(reason) && !(shown + &exporter.process.log()).contains(SECRET));
        }
    }
}

#[test]
fn after_a_receiver_was_down_and_hung_the_totals_are_whole() {
    need_root!();
    for protocol in PROTOCOLS {
        let (address, cgroup) = (free_address(), Cgroup::new());
        let otlp = block(&format!("http://{address}"), protocol, "interval: 10ms, timeout: 300ms");
        let exporter = Exporter::start(&(cgroup.config("faults", "") + &otlp));
        let failures = || exporter.scrape().value(FAILURES, &[]);
        let after_failures = |count| {
            spin("faults", 10_000, cpus()[0], &cgroup);
            let before = failures();
            wait_for("failures", || (failures() >= before + count).then_some(()));
            exporter.thread_status("RssAnon:")[0]
        };
        let resident = after_failures(20.0);
        after_failures(100.0);
        assert_eq!(exporter.log_lines("an OTLP push has failed").len(), 1);
        let receiver = Receiver::on(&address, None);
        receiver.answer(Answer::Never);
        let growth = after_failures(4.0).saturating_sub(resident);
        assert!(growth < 2048, "{growth} KiB more");
        assert_within(
            1.0,
            30_000.0,
            translated(&receiver.next_reading()).value(FAULTS, &[]),
            "its faults",
        );
    }
}

#[test]
fn shutdown_pushes_the_last_counts_and_does_not_wait_for_a_hung_receiver() {
    need_root!();
    for (protocol, answer) in PROTOCOLS.into_iter().zip([Answer::Success, Answer::Never]) {
        let (receiver, cgroup) = (Receiver::start(None), Cgroup::new());
        receiver.answer(answer);
        let otlp = block(&receiver.url, protocol, "interval: 1h, timeout: 1h");
        let config = cgroup.config("faults", "") + &otlp + "\nmin_read_interval: 1h";
        let mut exporter = Exporter::start_verbatim(command(BINARY), Some(&config));
        receiver.wait_for(1);
        spin("faults", 10_000, cpus()[0], &cgroup);
        assert_eq!(
            exporter.scrape().value(FAILURES, &[]),
            0.0,
            "a scrape does not wait for the push"
        );
        exporter.process.signal(Signal::TERM);
        assert_eq!(
            wait_for("its end", || exporter.process.child.try_wait().unwrap()).code(),
            Some(0)
        );
        assert_within(
            1.0,
            10_000.0,
            translated(&receiver.pushes()[1..]).value(FAULTS, &[]),
            "the last push",
        );
    }
}

#[test]
fn a_nodes_address_works_with_and_without_brackets() {
    need!(std::net::TcpListener::bind("[::1]:0").is_ok(), "IPv6 on loopback");
    let (v4, v6) = (Receiver::start(None), Receiver::on("[::1]:0", None));
    let urls = [v4.url.replace("127.0.0.1", "[127.0.0.1]"), v6.url.replace(['[', ']'], "")];
    for (receiver, url) in [v4, v6].iter().zip(urls) {
        let _exporter = Exporter::start(&block(&url, "http/protobuf", ""));
        assert_eq!(receiver.wait_for(1)[0].path, "/v1/metrics");
    }
}
