//! Which exposition format and encoding a client prefers.

use crate::export::prometheus::ExpositionFormat;
use axum::http::{HeaderMap, header};
use headers::Header;
use headers_accept::Accept;
use mediatype::{MediaTypeBuf, Name, ReadParams};

/// The supported type with the highest `q`, else Prometheus text. `Accept::negotiate` cannot be
/// used: it matches no type that carries a parameter unknown to us, such as `escaping`.
pub fn format(headers: &HeaderMap) -> ExpositionFormat {
    let accept = Accept::decode(&mut headers.get_all(header::ACCEPT).iter());
    let offers = accept.iter().flat_map(Accept::media_types).filter_map(offer);
    let best = offers.reduce(|best, next| if next.1 > best.1 { next } else { best });
    best.map_or(ExpositionFormat::Text, |(format, _)| format)
}

fn offer(media: &MediaTypeBuf) -> Option<(ExpositionFormat, f32)> {
    let param =
        |name| media.get_param(Name::new_unchecked(name)).map(|v| v.unquoted_str().into_owned());
    let essence = media.essence().to_string().to_ascii_lowercase();
    let format = match (essence.as_str(), param("version").as_deref()) {
        ("application/openmetrics-text", None | Some("1.0.0" | "0.0.1")) => {
            ExpositionFormat::OpenMetrics
        }
        ("text/plain", None | Some("0.0.4")) | ("text/*" | "*/*", _) => ExpositionFormat::Text,
        _ => return None,
    };
    let quality = param("q").map_or(Some(1.0), |q| q.parse().ok())?;
    (quality > 0.0).then_some((format, quality))
}

pub fn takes_gzip(headers: &HeaderMap) -> bool {
    let values = headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|v| v.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|offer| {
        let (coding, weight) = offer.split_once(';').unwrap_or((offer, "q=1"));
        let quality = weight.split_once('=').and_then(|(_, q)| q.trim().parse::<f32>().ok());
        coding.trim().eq_ignore_ascii_case("gzip") && quality > Some(0.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_is_sent_only_to_those_who_name_it_with_a_weight() {
        let takes = |offers: &str| {
            takes_gzip(&HeaderMap::from_iter([(header::ACCEPT_ENCODING, offers.parse().unwrap())]))
        };
        assert_eq!(["gzip", "br, GZIP ; q=0.5", "deflate,gzip"].map(takes), [true; 3]);
        assert_eq!(["", "identity", "gzip;q=0", "zstd;q=1, gzip;q"].map(takes), [false; 4]);
    }

    #[test]
    fn the_best_supported_type_wins() {
        let prometheus_3 = "application/vnd.google.protobuf;encoding=delimited;q=0.6,\
            application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.5,\
            text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2";
        for (accept, expected) in [
            (prometheus_3, ExpositionFormat::OpenMetrics),
            ("Application/OpenMetrics-Text", ExpositionFormat::OpenMetrics),
            (
                "application/openmetrics-text;version=1.0.0;q=0.3, text/plain;q=0.9",
                ExpositionFormat::Text,
            ),
            ("application/openmetrics-text;version=2.0.0", ExpositionFormat::Text),
            ("application/openmetrics-text;q=0", ExpositionFormat::Text),
            ("*/*", ExpositionFormat::Text),
            (";;;", ExpositionFormat::Text),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            assert_eq!(format(&headers), expected, "{accept}");
        }
        assert_eq!(format(&HeaderMap::new()), ExpositionFormat::Text);
    }
}
