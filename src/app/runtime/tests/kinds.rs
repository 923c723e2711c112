//! A counter, a gauge and a histogram of the tests' own source, on their way to each output.

use super::*;
use crate::export::metrics::View;
use crate::export::otlp::requests;
use crate::export::prometheus::{ExpositionFormat, encode};
use crate::testing::needs;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use serde_json::json;
use std::process::Command;

const EVENTS: &str = "r1, job-latency, jobs-done, jobs-of-late";

fn yaml(events: &str, keys: &str) -> String {
    let team = r"labels: ['^/(?<team>a)\w*\.service$'], aggregate: {by: [team]}";
    format!("events: [{events}]\n{CGROUPS_ONLY}\ncgroups: {{{team}, {keys}}}")
}

/// Two cgroups of one team, and the root, have done jobs.
fn after_jobs() -> (Rig, Report) {
    let fixture = Fixture::skylake();
    fixture.write("cgroup/ab.service/jobs", "");
    let rig = Rig::new(fixture, &yaml(EVENTS, ""));
    for (cgroup, jobs) in [("a.service", "1 2 25 472"), ("ab.service", "250"), (".", "125")] {
        rig.fixture.write(&format!("cgroup/{cgroup}/jobs"), jobs);
    }
    let report = report(rig.count(1));
    (rig, report)
}

fn text(report: &Report, released: Option<std::time::Instant>, format: ExpositionFormat) -> String {
    let (report, mut text) = (super::report(report.snapshot.clone()), String::new());
    encode(report, View { released, ..View::default() }, format, &mut text).unwrap();
    text
}

/// The values of the lines that start with `pmu_<name>`, but for those of the second cgroup.
fn values(text: &str, name: &str) -> Vec<f64> {
    let lines = text.lines().filter(|line| line.starts_with(&format!("pmu_{name}")));
    let lines = lines.filter(|line| !line.contains("ab.service"));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

/// Its cumulative buckets, its count and its sum.
fn histogram(text: &str, of: &str) -> Vec<f64> {
    let part = |part| values(text, &format!("{of}_job_latency_seconds_{part}"));
    ["bucket", "count", "sum"].map(part).concat()
}

#[test]
fn prometheus_gets_each_kind_for_cgroups_aggregates_and_the_remainder() {
    let (_rig, report) = after_jobs();
    for format in [ExpositionFormat::Text, ExpositionFormat::OpenMetrics] {
        let all = text(&report, None, format);
        assert_eq!(histogram(&all, "cgroup"), [1.0, 3.0, 4.0, 4.0, 0.5]);
        assert_eq!(histogram(&all, "aggregate"), [1.0, 3.0, 5.0, 5.0, 0.75]);
        assert_eq!(histogram(&all, "unattributed"), [0.0, 0.0, 1.0, 1.0, 0.125]);
        let is_second = |line: &str| line.contains(r#"le="0.025""#) && line.ends_with(" 3");
        assert!(all.lines().any(is_second), "{all}");
        assert_eq!(values(&all, "aggregate_jobs"), [5.0, 5.0]);
        assert_eq!(values(&all, "exporter_job_files_total"), [4.0]);

        let long_ago = report.snapshot.read_at - report.snapshot.uptime;
        let held = text(&report, Some(long_ago), format);
        assert_eq!(histogram(&held, "cgroup"), [0.0; 5], "a new series starts at 0");
        assert_eq!(values(&held, "cgroup_jobs"), [0.0, 4.0], "unless it is a gauge");
    }
}

#[test]
fn promtool_accepts_the_histogram() {
    if !needs::has_program("promtool") {
        return needs::skip("promtool");
    }
    let (rig, report) = after_jobs();
    rig.fixture.write("metrics", text(&report, None, ExpositionFormat::Text).trim_end());
    let metrics = std::fs::File::open(rig.fixture.path("metrics")).unwrap();
    let output =
        Command::new("promtool").args(["check", "metrics"]).stdin(metrics).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn otlp_and_the_status_have_the_buckets() {
    let (_rig, report) = after_jobs();
    let otlp = config("otlp: {endpoint: 'http://localhost'}").otlp.complete(&|_| None);
    let request =
        requests(&report, &otlp.unwrap().unwrap(), report.snapshot.started).next().unwrap();
    let mut all = request.resource_metrics.iter().flat_map(|of| &of.scope_metrics[0].metrics);
    let metric = all.find(|metric| metric.name == "pmu.aggregate.job_latency_seconds").unwrap();
    let Some(Data::Histogram(histogram)) = &metric.data else { panic!("{metric:?}") };
    let point = &histogram.data_points[0];
    assert_eq!((&*metric.unit, point.count, point.sum), ("s", 5, Some(0.75)));
    assert_eq!(point.explicit_bounds, [0.001, 0.025]);
    assert_eq!(point.bucket_counts, [1, 2, 2]);
    assert!((1..=point.time_unix_nano).contains(&point.start_time_unix_nano));

    let mut status = Vec::new();
    crate::http::encode_status(&report, &[], &mut status).unwrap();
    let scope = &serde_json::from_slice::<serde_json::Value>(&status).unwrap()["scopes"][0];
    let (event, row) = (&scope["events"][1], &scope["unattributed"][0]);
    assert_eq!(
        json!([event["kind"], event["bounds"]]),
        json!(["histogram", [1_000_000, 25_000_000]])
    );
    assert_eq!(json!([row["counts"][1], row["buckets"][1]]), json!([125_000_000, [0, 0, 1]]));
}

#[test]
fn a_histogram_goes_on_over_plans_and_a_dropped_cgroups_last_jobs_go_to_the_remainder() {
    let (mut rig, _) = after_jobs();
    rig.reload(&yaml("r1", ""));
    rig.read();
    rig.reload(&yaml("r2, r1, jobs-done, job-latency", ""));
    rig.fixture.write("cgroup/ab.service/jobs", "1 124");
    rig.reload(&yaml(EVENTS, "exclude: [/ab.service]"));
    let text = text(&report(rig.read()), None, ExpositionFormat::Text);
    assert_eq!(histogram(&text, "cgroup"), [1.0, 3.0, 4.0, 4.0, 0.5]);
    assert_eq!(histogram(&text, "unattributed"), [1.0, 1.0, 3.0, 3.0, 0.25]);
}
