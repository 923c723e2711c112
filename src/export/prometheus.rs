//! Prometheus text and OpenMetrics.

use crate::metrics::{self, Family, Kind, Report, Series, Value};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabel, EncodeLabelSet, LabelSetEncoder, NoLabelSet, prometheus_text,
    text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use std::fmt;

/// An estimate, which avoids most reallocations of a large body.
const BYTES_PER_SERIES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

pub fn encode(report: Report, format: ExpositionFormat) -> Result<String, fmt::Error> {
    let mut body = String::with_capacity(report.snapshot.size() * BYTES_PER_SERIES);
    let mut registry = Registry::default();
    registry.register_collector(Box::new(report));
    match format {
        ExpositionFormat::Text => prometheus_text::encode(&mut body, &registry)?,
        ExpositionFormat::OpenMetrics => text::encode(&mut body, &registry)?,
    }
    Ok(body)
}

impl Collector for Report {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        metrics::families(self).into_iter().try_for_each(|f| encode_family(f, &mut encoder))
    }
}

fn encode_family(family: Family, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let mut all_series = family.series.peekable();
    if all_series.peek().is_none() {
        return Ok(());
    }
    let kind = if family.kind == Kind::Counter { MetricType::Counter } else { MetricType::Gauge };
    // The OpenMetrics encoder writes help as it is, and help can hold a user's text.
    let help = family.help.replace(|c: char| c.is_control() || c == '\\' || c == '"', " ");
    let mut encoder = encoder.encode_descriptor(&family.name, &help, None, kind)?;
    all_series.try_for_each(|series| {
        let mut encoder = encoder.encode_family(&series)?;
        match (family.kind, series.value) {
            (Kind::Counter, Value::Whole(n)) => {
                encoder.encode_counter::<NoLabelSet, _, u64>(&n, None)
            }
            (Kind::Counter, Value::Real(x)) => {
                encoder.encode_counter::<NoLabelSet, _, u64>(&x, None)
            }
            (Kind::Gauge, Value::Whole(n)) => encoder.encode_gauge(&n),
            (Kind::Gauge, Value::Real(x)) => encoder.encode_gauge(&x),
        }
    })
}

impl EncodeLabelSet for Series<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        self.labels().try_for_each(|label| label.encode(encoder.encode_label()))
    }
}
