//! Sends one request over HTTP or gRPC, and says whether the specification allows another try.

use crate::config::{Compression, OtlpConfig, Protocol};
use crate::tls::{ClientPemFiles, PemData};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use axum::http::uri::PathAndQuery;
use axum::http::{HeaderMap, HeaderValue, Request};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use prost::Message;
use std::error::Error;
use std::io::Read;
use std::time::{Duration, SystemTime};
use tonic::Code;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;
use tonic_types::StatusExt;

const METHOD: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
const AGENT: &str = concat!("pmu-exporter/", env!("CARGO_PKG_VERSION"));
const MAX_RESPONSE_BYTES: usize = 64 << 10;

pub struct Transport {
    client: Client<HttpsConnector<HttpConnector>, Body>,
    files: ClientPemFiles,
}

pub struct PushError {
    pub reason: String,
    /// The minimum wait before a retry. `None` means that a retry is not allowed.
    pub retry_after: Option<Duration>,
}

impl PushError {
    pub fn retryable(reason: impl Into<String>) -> PushError {
        PushError { reason: reason.into(), retry_after: Some(Duration::ZERO) }
    }

    /// Uses the innermost cause, because hyper's outer errors have no detail.
    fn from_connection(error: &(dyn Error + 'static)) -> PushError {
        let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
        PushError::retryable(innermost.unwrap_or(error).to_string())
    }
}

fn read_pem_files(config: &OtlpConfig) -> Result<ClientPemFiles, String> {
    let pair = |(certificate, key): &_| {
        Ok::<_, String>((PemData::read(certificate)?, PemData::read(key)?))
    };
    Ok(ClientPemFiles {
        authority: config.authority.as_ref().map(PemData::read).transpose()?,
        identity: config.identity.as_ref().map(pair).transpose()?,
    })
}

impl Transport {
    /// Connects at the first request.
    pub fn new(config: &OtlpConfig) -> Result<Transport, String> {
        let (files, is_grpc) = (read_pem_files(config)?, config.protocol == Protocol::Grpc);
        let connector =
            files.connector(config.url.scheme_str() == Some("https"), "otlp.tls.ca_file")?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = if is_grpc {
            connector.enable_http2().wrap_connector(tcp)
        } else {
            connector.enable_http1().wrap_connector(tcp)
        };
        let client = Client::builder(TokioExecutor::new()).http2_only(is_grpc).build(connector);
        Ok(Transport { client, files })
    }

    pub fn has_stale_certificates(&self, config: &OtlpConfig) -> bool {
        read_pem_files(config).is_ok_and(|files| files != self.files)
    }

    pub async fn send(
        &self,
        config: &OtlpConfig,
        request: &ExportMetricsServiceRequest,
    ) -> Result<(), PushError> {
        let mut headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(AGENT))]);
        headers.extend(config.headers.clone());
        let reply = match config.protocol {
            Protocol::Http => self.send_http(config, headers, request).await?,
            Protocol::Grpc => self.send_grpc(config, headers, request).await?,
        };
        let Some(partial) =
            reply.partial_success.filter(|partial| partial.rejected_data_points > 0)
        else {
            return Ok(());
        };
        let reason = format!(
            "the receiver rejected {} data points: {}",
            partial.rejected_data_points, partial.error_message
        );
        Err(PushError { reason, retry_after: None })
    }

    async fn send_http(
        &self,
        config: &OtlpConfig,
        mut headers: HeaderMap,
        request: &ExportMetricsServiceRequest,
    ) -> Result<ExportMetricsServiceResponse, PushError> {
        let mut body = request.encode_to_vec();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        if config.compression == Compression::Gzip {
            let plain = std::mem::take(&mut body);
            let mut encoder = flate2::read::GzEncoder::new(&plain[..], flate2::Compression::fast());
            encoder.read_to_end(&mut body).map_err(|error| PushError::from_connection(&error))?;
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let mut request = Request::post(&config.url)
            .body(Body::new(Full::new(Bytes::from(body))))
            .expect("the URL is valid");
        *request.headers_mut() = headers;
        let response = self
            .client
            .request(request)
            .await
            .map_err(|error| PushError::from_connection(&error))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_RESPONSE_BYTES)
            .collect()
            .await
            .map(|body| body.to_bytes())
            .unwrap_or_default();
        if head.status.is_success() {
            return Ok(Message::decode(body).unwrap_or_default());
        }
        let message = tonic_types::Status::decode(body).unwrap_or_default().message;
        let reason = format!("HTTP {} {message}", head.status).trim_end().to_owned();
        let may_retry = [429, 502, 503, 504].contains(&head.status.as_u16());
        Err(PushError {
            reason,
            retry_after: may_retry.then(|| retry_after_header(&head.headers).unwrap_or_default()),
        })
    }

    async fn send_grpc(
        &self,
        config: &OtlpConfig,
        headers: HeaderMap,
        request: &ExportMetricsServiceRequest,
    ) -> Result<ExportMetricsServiceResponse, PushError> {
        let mut grpc = tonic::client::Grpc::with_origin(self.client.clone(), config.url.clone())
            .accept_compressed(CompressionEncoding::Gzip)
            .max_decoding_message_size(MAX_RESPONSE_BYTES);
        if config.compression == Compression::Gzip {
            grpc = grpc.send_compressed(CompressionEncoding::Gzip);
        }
        let mut request = tonic::Request::new(request.clone());
        *request.metadata_mut() = tonic::metadata::MetadataMap::from_headers(headers);
        request.set_timeout(config.timeout);
        let reply = grpc.unary(
            request,
            PathAndQuery::from_static(METHOD),
            tonic_prost::ProstCodec::default(),
        );
        reply.await.map(tonic::Response::into_inner).map_err(|status| from_grpc_status(&status))
    }
}

fn retry_after_header(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

fn from_grpc_status(status: &tonic::Status) -> PushError {
    // A status has a source only if tonic made it from a local error.
    if let Some(error) = status.source() {
        return PushError::from_connection(error);
    }
    let asked = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    let retry_after = match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Some(asked.unwrap_or_default()),
        Code::ResourceExhausted => asked,
        _ => None,
    };
    PushError {
        reason: format!("gRPC {:?} {}", status.code(), status.message()).trim_end().to_owned(),
        retry_after,
    }
}
