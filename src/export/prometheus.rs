//! Prometheus text and OpenMetrics.

use crate::export::metrics::{self, Family, Kind, Report, Series, Value, View};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabel, EncodeLabelSet, LabelSetEncoder, MetricEncoder, NoLabelSet,
    prometheus_text, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpositionFormat {
    Text,
    OpenMetrics,
}

impl ExpositionFormat {
    pub fn content_type(self) -> &'static str {
        match self {
            ExpositionFormat::Text => prometheus_text::CONTENT_TYPE,
            ExpositionFormat::OpenMetrics => {
                "application/openmetrics-text; version=1.0.0; charset=utf-8"
            }
        }
    }
}

pub fn encode(
    report: Report,
    view: View,
    format: ExpositionFormat,
    into: &mut impl fmt::Write,
) -> fmt::Result {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Exposition { report, view }));
    match format {
        ExpositionFormat::Text => prometheus_text::encode(into, &registry),
        ExpositionFormat::OpenMetrics => text::encode(into, &registry),
    }
}

#[derive(Debug)]
struct Exposition {
    report: Report,
    view: View,
}

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut families = metrics::families(&self.report, &self.view).into_iter();
        families.try_for_each(|family| encode_family(family, &mut encoder))
    }
}

fn encode_family(family: Family, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let mut all_series = family.series.peekable();
    if all_series.peek().is_none() {
        return Ok(());
    }
    let kind = match family.kind {
        Kind::Counter => MetricType::Counter,
        Kind::Gauge => MetricType::Gauge,
        Kind::Histogram(_) => MetricType::Histogram,
    };
    // The OpenMetrics encoder writes help as it is, and help can hold a user's text.
    let help = family.help.replace(|c: char| c.is_ascii_control() || c == '\\' || c == '"', " ");
    let mut encoder = encoder.encode_descriptor(&family.name, &help, None, kind)?;
    all_series.try_for_each(|series| {
        encode_value(family.kind, &series.value, &mut encoder.encode_family(&series)?)
    })
}

fn encode_value(kind: Kind, value: &Value, encoder: &mut MetricEncoder) -> fmt::Result {
    match (kind, value) {
        (Kind::Counter, Value::Whole(n)) => encoder.encode_counter::<NoLabelSet, _, u64>(n, None),
        (Kind::Counter, Value::Real(x)) => encoder.encode_counter::<NoLabelSet, _, u64>(x, None),
        (_, Value::Whole(n)) => encoder.encode_gauge(n),
        (_, Value::Real(x)) => encoder.encode_gauge(x),
        (_, Value::Histogram { sum, count, buckets }) => {
            encoder.encode_histogram::<NoLabelSet>(*sum, *count, buckets, None)
        }
    }
}

impl EncodeLabelSet for Series<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        self.labels().try_for_each(|label| label.encode(encoder.encode_label()))
    }
}
