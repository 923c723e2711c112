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
    let data_points = Vec::new();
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

pub fn add_point(metric: &mut Metric, point: NumberDataPoint) {
    let Some(Data::Sum(Sum { data_points, .. }) | Data::Gauge(Gauge { data_points })) =
        &mut metric.data
    else {
        unreachable!("`empty_metric` makes only sums and gauges")
    };
    data_points.push(point);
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

/// `lifetime` is from the exporter's start to the reading.
pub fn point(
    family: &Family,
    series: &Series,
    resources: Resources,
    lifetime: RangeInclusive<SystemTime>,
) -> NumberDataPoint {
    let (started, taken) = lifetime.into_inner();
    let since = series.since().max(family.since).unwrap_or(started).min(taken);
    let since = (family.kind == Kind::Counter).then_some(since);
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
    let value = match series.value {
        metrics::Value::Whole(n) => n.try_into().map_or(Number::AsDouble(n as f64), Number::AsInt),
        metrics::Value::Real(x) => Number::AsDouble(x),
    };
    let nanoseconds =
        |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    NumberDataPoint {
        // To Prometheus an empty label is the same as none.
        attributes: series
            .labels()
            .filter(|(_, text)| !text.is_empty())
            .filter_map(label)
            .collect(),
        start_time_unix_nano: since.map_or(0, nanoseconds),
        time_unix_nano: nanoseconds(taken),
        value: Some(value),
        ..Default::default()
    }
}
