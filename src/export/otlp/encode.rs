//! Families and series as OTLP's metrics and points.

use super::resource::{CONTAINER_LABELS, attribute};
use crate::config::Resources;
use crate::export::metrics::{self, Family, Kind, Series};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_proto::tonic::metrics::v1::*;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use std::ops::RangeInclusive;
use std::time::{SystemTime, UNIX_EPOCH};

/// It has one scope.
pub fn empty_resource(resource: Resource) -> ResourceMetrics {
    let (name, version) = (env!("CARGO_PKG_NAME").into(), env!("CARGO_PKG_VERSION").into());
    let scope = Some(InstrumentationScope { name, version, ..Default::default() });
    let scope_metrics = vec![ScopeMetrics { scope, ..Default::default() }];
    ResourceMetrics { resource: Some(resource), scope_metrics, ..Default::default() }
}

pub fn empty_metric(family: &Family) -> Metric {
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    let data = match family.kind {
        Kind::Counter => {
            Data::Sum(Sum { data_points: Vec::new(), aggregation_temporality, is_monotonic: true })
        }
        Kind::Gauge => Data::Gauge(Gauge::default()),
        Kind::Histogram(_) => {
            Data::Histogram(Histogram { data_points: Vec::new(), aggregation_temporality })
        }
    };
    Metric {
        name: family.name.replacen('_', ".", if family.name.starts_with("pmu_") { 2 } else { 1 }),
        description: family.help.to_string(),
        unit: unit(family),
        data: Some(data),
        ..Default::default()
    }
}

pub enum DataPoint {
    Number(NumberDataPoint),
    Histogram(HistogramDataPoint),
}

impl DataPoint {
    pub fn encoded_len(&self) -> usize {
        match self {
            DataPoint::Number(point) => point.encoded_len(),
            DataPoint::Histogram(point) => point.encoded_len(),
        }
    }
}

pub fn add_point(metric: &mut Metric, point: DataPoint) {
    match (&mut metric.data, point) {
        (Some(Data::Sum(sum)), DataPoint::Number(point)) => sum.data_points.push(point),
        (Some(Data::Gauge(gauge)), DataPoint::Number(point)) => gauge.data_points.push(point),
        (Some(Data::Histogram(all)), DataPoint::Histogram(point)) => all.data_points.push(point),
        _ => unreachable!("a series has the kind of its family"),
    }
}

/// The translation to Prometheus adds a unit that the name lacks, unless it stands in braces.
fn unit(family: &Family) -> String {
    let is_in_name = family.name.split('_').any(|word| word == family.unit);
    match (family.unit, family.kind) {
        ("", Kind::Counter) => "{event}".into(),
        ("", _) => String::new(),
        ("seconds", _) if is_in_name => "s".into(),
        ("bytes", _) if is_in_name => "By".into(),
        ("joules", _) if is_in_name => "J".into(),
        (unit, _) => format!("{{{}}}", unit.trim_end_matches('s')),
    }
}

/// `lifetime` is from the exporter's start to the reading.
pub fn point(
    family: &Family,
    series: &Series,
    resources: Resources,
    lifetime: RangeInclusive<SystemTime>,
) -> DataPoint {
    let (started, taken) = lifetime.into_inner();
    let since = series.since().max(family.since).unwrap_or(started).min(taken);
    let since = (family.kind != Kind::Gauge).then_some(since);
    // A back end that drops resources must still tell the series apart. `cgroup` does that, but a
    // sum of cgroups has only its names.
    let names_are_in_resource =
        resources == Resources::Workload && series.labels().any(|(name, _)| name == "cgroup");
    let label = |(name, text): (&str, &str)| {
        let key = match CONTAINER_LABELS.iter().find(|known| known.0 == name) {
            Some(_) if names_are_in_resource => return None,
            Some(known) => known.1,
            None if name == "cpu" => "cpu.logical_number",
            None => name,
        };
        let number = text.parse().ok().filter(|_| name == "cpu");
        Some(attribute(
            key,
            number.map_or_else(|| Value::StringValue(text.into()), Value::IntValue),
        ))
    };
    // To Prometheus an empty label is the same as none.
    let attributes = series.labels().filter(|(_, text)| !text.is_empty()).filter_map(label);
    let nanoseconds =
        |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let (start_time_unix_nano, time_unix_nano) = (since.map_or(0, nanoseconds), nanoseconds(taken));
    let value = match series.value {
        metrics::Value::Whole(n) => n.try_into().map_or(Number::AsDouble(n as f64), Number::AsInt),
        metrics::Value::Real(x) => Number::AsDouble(x),
        metrics::Value::Histogram { sum, count, ref buckets } => {
            let (mut explicit_bounds, bucket_counts): (Vec<_>, _) = buckets.iter().copied().unzip();
            // OTLP leaves the last bound, infinity, unsaid.
            explicit_bounds.pop();
            return DataPoint::Histogram(HistogramDataPoint {
                attributes: attributes.collect(),
                start_time_unix_nano,
                time_unix_nano,
                count,
                sum: Some(sum),
                bucket_counts,
                explicit_bounds,
                ..Default::default()
            });
        }
    };
    DataPoint::Number(NumberDataPoint {
        attributes: attributes.collect(),
        start_time_unix_nano,
        time_unix_nano,
        value: Some(value),
        ..Default::default()
    })
}
