//! A report as OTLP requests. They are made one by one, so that only one is in memory.

use crate::metrics::{self, Family, Kind, Report, Series};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_proto::tonic::metrics::v1::*;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::{SystemTime, UNIX_EPOCH};

/// A request is closed as soon as it is larger than this. Receivers usually accept up to 4 MiB.
const REQUEST_BYTES: usize = 1 << 20;

/// Any other label keeps its name.
const ATTRIBUTES: [(&str, &str); 5] = [
    ("cpu", "cpu.logical_number"),
    ("namespace", "k8s.namespace.name"),
    ("pod", "k8s.pod.name"),
    ("container", "k8s.container.name"),
    ("container_id", "container.id"),
];

/// `started` is the start time of the counters that have none of their own.
pub fn requests(
    report: &Report,
    resource: Resource,
    started: SystemTime,
) -> impl Iterator<Item = ExportMetricsServiceRequest> {
    let (mut families, taken) =
        (VecDeque::from(metrics::families(report, &Default::default())), report.snapshot.taken);
    std::iter::from_fn(move || {
        let (mut metrics, mut size) = (Vec::new(), 0);
        while let Some(family) = families.front_mut().filter(|_| size < REQUEST_BYTES) {
            let mut points = Vec::new();
            while size < REQUEST_BYTES
                && let Some(series) = family.series.next()
            {
                let since = series.since().max(family.since).unwrap_or(started).min(taken);
                points.push(point(&series, (family.kind == Kind::Counter).then_some(since), taken));
                size += points.last().map_or(0, Message::encoded_len);
            }
            metrics.extend((!points.is_empty()).then(|| metric(family, points)));
            if size < REQUEST_BYTES {
                size += family.name.len() + family.help.len();
                families.pop_front();
            }
        }
        (!metrics.is_empty()).then(|| request(resource.clone(), metrics))
    })
}

fn request(resource: Resource, metrics: Vec<Metric>) -> ExportMetricsServiceRequest {
    let (name, version) = (env!("CARGO_PKG_NAME").into(), env!("CARGO_PKG_VERSION").into());
    let scope = Some(InstrumentationScope { name, version, ..Default::default() });
    let scope_metrics = vec![ScopeMetrics { scope, metrics, ..Default::default() }];
    let resource_metrics =
        vec![ResourceMetrics { resource: Some(resource), scope_metrics, ..Default::default() }];
    ExportMetricsServiceRequest { resource_metrics }
}

fn metric(family: &Family, data_points: Vec<NumberDataPoint>) -> Metric {
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    let data = match family.kind {
        Kind::Counter => {
            Data::Sum(Sum { data_points, aggregation_temporality, is_monotonic: true })
        }
        Kind::Gauge => Data::Gauge(Gauge { data_points }),
    };
    Metric {
        name: family.name.replacen('_', ".", if family.name.starts_with("pmu_") { 2 } else { 1 }),
        description: family.help.to_string(),
        unit: unit(family),
        data: Some(data),
        ..Default::default()
    }
}

/// The translation to Prometheus adds a unit that the name lacks, unless it stands in braces.
fn unit(family: &Family) -> String {
    let is_in_name = family.name.split('_').any(|word| word == family.unit);
    match (family.unit, family.kind) {
        ("", Kind::Gauge) => String::new(),
        ("", Kind::Counter) => "{event}".into(),
        ("seconds", _) if is_in_name => "s".into(),
        ("bytes", _) if is_in_name => "By".into(),
        ("joules", _) if is_in_name => "J".into(),
        (unit, _) => format!("{{{}}}", unit.trim_end_matches('s')),
    }
}

fn point(series: &Series, since: Option<SystemTime>, taken: SystemTime) -> NumberDataPoint {
    let label = |(name, text): (&str, Cow<str>)| {
        let key = ATTRIBUTES.iter().find(|known| known.0 == name).map_or(name, |known| known.1);
        let number = text.parse().ok().filter(|_| name == "cpu");
        attribute(key, number.map_or_else(|| Value::StringValue(text.into()), Value::IntValue))
    };
    let value = match series.value {
        metrics::Value::Whole(n) => n.try_into().map_or(Number::AsDouble(n as f64), Number::AsInt),
        metrics::Value::Real(x) => Number::AsDouble(x),
    };
    let nanoseconds =
        |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    NumberDataPoint {
        // To Prometheus an empty label is the same as none.
        attributes: series.labels().filter(|(_, text)| !text.is_empty()).map(label).collect(),
        start_time_unix_nano: since.map_or(0, nanoseconds),
        time_unix_nano: nanoseconds(taken),
        value: Some(value),
        ..Default::default()
    }
}

pub fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}
