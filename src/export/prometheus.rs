//! Prometheus text and OpenMetrics. The client libraries write a whole response in one call, and escape
//! every label anew for each series. That was most of a large scrape's memory and time.

use super::chunks::Chunks;
use crate::metrics::{self, Family, Kind, Report, Series, Value, View};
use bytes::Bytes;
use futures_core::Stream;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpositionFormat {
    Text,
    OpenMetrics,
}

impl ExpositionFormat {
    pub fn content_type(self) -> &'static str {
        match self {
            ExpositionFormat::Text => "text/plain; version=0.0.4; charset=utf-8",
            ExpositionFormat::OpenMetrics => {
                "application/openmetrics-text; version=1.0.0; charset=utf-8"
            }
        }
    }
}

pub fn encode(
    report: impl AsRef<Report>,
    view: View,
    format: ExpositionFormat,
) -> impl Stream<Item = Bytes> {
    async_stream::stream! {
        let mut body = Chunks::new();
        for mut family in metrics::families(report.as_ref(), &view) {
            let mut name = None;
            while let Some(series) = family.series.next() {
                let name = name.get_or_insert_with(|| write_header(&family, format, &mut body));
                write_series(name, &series, &mut body);
                if let Some(chunk) = body.take_full() {
                    yield chunk;
                }
            }
        }
        if format == ExpositionFormat::OpenMetrics {
            body.push("# EOF\n");
        }
        yield body.finish();
    }
}

/// Returns the name of the family's series.
fn write_header(family: &Family, format: ExpositionFormat, body: &mut Chunks) -> String {
    let (kind, suffix) = match family.kind {
        Kind::Counter => ("counter", "_total"),
        Kind::Gauge => ("gauge", ""),
    };
    let of_series = [&family.name, suffix].concat();
    let name: &str = if format == ExpositionFormat::Text { &of_series } else { &family.name };
    ["# HELP ", name, " "].into_iter().for_each(|text| body.push(text));
    // Help can hold a user's text, which the two formats would escape differently.
    let is_plain = |byte: u8| !byte.is_ascii_control() && byte != b'\\' && byte != b'"';
    body.current.extend(family.help.bytes().map(|byte| if is_plain(byte) { byte } else { b' ' }));
    ["\n# TYPE ", name, " ", kind, "\n"].into_iter().for_each(|text| body.push(text));
    of_series
}

fn write_series(name: &str, series: &Series, body: &mut Chunks) {
    body.push(name);
    let mut has_labels = false;
    for labels in series.label_sets().into_iter().flatten().filter(|labels| !labels.is_empty()) {
        body.current.push(if std::mem::replace(&mut has_labels, true) { b',' } else { b'{' });
        body.push(labels.text());
    }
    if has_labels {
        body.current.push(b'}');
    }
    body.current.push(b' ');
    match series.value {
        Value::Whole(whole) => body.push(itoa::Buffer::new().format(whole)),
        Value::Real(real) => body.push(zmij::Buffer::new().format(real)),
    }
    body.current.push(b'\n');
}
