//! What a receiver's answer means, and whether the specification allows another try.

use crate::config::tls::cause_of;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceResponse,
};
use prost::Message;
use std::error::Error;
use std::time::{Duration, SystemTime};
use tonic::Code;
use tonic_types::StatusExt;

pub const MAX_RESPONSE_BYTES: usize = 64 << 10;
const TOO_LARGE_HINT: &str = " (if the request is too large, lower otlp.max_request_bytes)";

/// A success may carry a warning.
pub type Outcome = Result<Option<Remark>, PushError>;

pub struct Remark {
    pub own_words: String,
    /// The receiver's words, which may quote a secret.
    pub quoted: String,
}

pub struct PushError {
    pub reason: Remark,
    /// The minimum wait before a retry. `None` means that a retry is not allowed.
    pub retry_after: Option<Duration>,
}

impl Remark {
    pub fn own(words: impl Into<String>) -> Remark {
        Remark::quoting(words, "")
    }

    fn quoting(own_words: impl Into<String>, quoted: impl Into<String>) -> Remark {
        Remark { own_words: own_words.into(), quoted: quoted.into() }
    }
}

impl PushError {
    pub fn retryable(reason: impl Into<String>) -> PushError {
        PushError { reason: Remark::own(reason), retry_after: Some(Duration::ZERO) }
    }

    fn permanent(reason: Remark) -> PushError {
        PushError { reason, retry_after: None }
    }

    pub fn from_connection(error: &(dyn Error + 'static)) -> PushError {
        PushError::retryable(cause_of(error))
    }
}

pub fn of_reply(reply: ExportMetricsServiceResponse) -> Outcome {
    let ExportMetricsPartialSuccess { rejected_data_points, error_message } =
        reply.partial_success.unwrap_or_default();
    if rejected_data_points > 0 {
        let words = format!("the receiver rejected {rejected_data_points} data points:");
        return Err(PushError::permanent(Remark::quoting(words, error_message)));
    }
    Ok((!error_message.is_empty()).then(|| Remark::quoting("the receiver warns:", error_message)))
}

pub async fn of_http(response: Response<Incoming>) -> Outcome {
    let (head, body) = response.into_parts();
    let (status, body) = (head.status, read_past_limit(body).await);
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|text| text.split(';').next()).unwrap_or_default();
    let media_type = media_type.trim().to_ascii_lowercase();
    if status.is_success() {
        let body = body.map_err(|error| PushError::from_connection(&error))?;
        return of_http_success(status, &media_type, &body);
    }
    let hint = match status {
        StatusCode::PAYLOAD_TOO_LARGE => TOO_LARGE_HINT,
        _ if status.is_redirection() => " (redirects are not followed)",
        _ => "",
    };
    let quoted = error_text(&media_type, &body.unwrap_or_default());
    let may_retry = [429, 502, 503, 504].contains(&status.as_u16());
    Err(PushError {
        reason: Remark::quoting(format!("HTTP {status}{hint}"), quoted),
        retry_after: may_retry.then(|| retry_after_header(&head.headers).unwrap_or_default()),
    })
}

/// Stops as soon as it has more than [`MAX_RESPONSE_BYTES`].
async fn read_past_limit(mut body: Incoming) -> hyper::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_RESPONSE_BYTES
        && let Some(frame) = body.frame().await
    {
        bytes.extend(frame?.into_data().unwrap_or_default());
    }
    Ok(bytes)
}

/// The specification demands protobuf, but some receivers that work answer in JSON or with a word.
fn of_http_success(status: StatusCode, media_type: &str, body: &[u8]) -> Outcome {
    let not_otlp = |what: &str| {
        let words = format!("HTTP {status} with {what}, which is no OTLP answer");
        PushError::permanent(Remark::own(words + "; check the URL, and any proxy's login"))
    };
    let reply = match media_type {
        _ if body.trim_ascii().is_empty() => Some(Default::default()),
        _ if body.len() > MAX_RESPONSE_BYTES => return Err(not_otlp("a body of over 64 KiB")),
        "text/html" => return Err(not_otlp("a web page")),
        "application/json" => reply_in_json(body),
        "text/plain" if !body.trim_ascii().starts_with(b"<") => {
            let words = format!("HTTP {status} with plain text, which may not be a success:");
            return Ok(Some(Remark::quoting(words, String::from_utf8_lossy(body))));
        }
        _ => Message::decode(body).ok(),
    };
    of_reply(reply.ok_or_else(|| not_otlp("a body that cannot be decoded"))?)
}

fn reply_in_json(body: &[u8]) -> Option<ExportMetricsServiceResponse> {
    let reply: serde_json::Value = serde_json::from_slice(body).ok()?;
    let partial = &reply["partialSuccess"];
    // JSON has 64-bit numbers as text.
    let rejected = &partial["rejectedDataPoints"];
    let rejected = rejected.as_i64().or_else(|| rejected.as_str()?.parse().ok());
    let partial_success = Some(ExportMetricsPartialSuccess {
        rejected_data_points: rejected.unwrap_or(0),
        error_message: partial["errorMessage"].as_str().unwrap_or_default().into(),
    });
    Some(ExportMetricsServiceResponse { partial_success })
}

/// A proxy's web page only repeats the status.
fn error_text(media_type: &str, body: &[u8]) -> String {
    match tonic_types::Status::decode(body) {
        Ok(status) if !status.message.is_empty() => status.message,
        _ if ["text/html", "application/x-protobuf"].contains(&media_type) => String::new(),
        _ => String::from_utf8_lossy(body).into(),
    }
}

fn retry_after_header(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

pub fn of_grpc_status(status: &tonic::Status) -> PushError {
    // A status has a source only if tonic made it from a local error.
    if let Some(error) = status.source() {
        return PushError::from_connection(error);
    }
    let asked = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    let (retry_after, hint) = match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => (Some(asked.unwrap_or_default()), ""),
        Code::ResourceExhausted => (asked, asked.map_or(TOO_LARGE_HINT, |_| "")),
        _ => (None, ""),
    };
    let reason = Remark::quoting(format!("gRPC {:?}{hint}", status.code()), status.message());
    PushError { reason, retry_after }
}
