//! Sends one request over HTTP or gRPC.

use super::answer::{self, MAX_RESPONSE_BYTES, Outcome, PushError};
use crate::config::tls::{ClientPemFiles, PemData};
use crate::config::{Compression, OtlpConfig, Protocol};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use axum::http::uri::PathAndQuery;
use axum::http::{HeaderMap, HeaderValue, Request};
use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;
use std::io::Read;
use std::time::Duration;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;

const METHOD: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
const AGENT: &str = concat!("pmu-exporter/", env!("CARGO_PKG_VERSION"));
/// Without a timeout, nothing else would find that the receiver's host has gone.
const TCP_KEEPALIVE: Duration = Duration::from_mins(1);

pub struct Transport {
    client: Client<HttpsConnector<HttpConnector>, Body>,
    files: ClientPemFiles,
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
        let is_tls = config.url.scheme_str() == Some("https");
        let tls = files.client_config(is_tls, "otlp.tls.ca_file")?;
        let connector =
            hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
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
    ) -> Outcome {
        let mut headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(AGENT))]);
        headers.extend(config.headers.clone());
        match config.protocol {
            Protocol::Http => self.send_http(config, headers, request).await,
            Protocol::Grpc => self.send_grpc(config, headers, request).await,
        }
    }

    async fn send_http(
        &self,
        config: &OtlpConfig,
        mut headers: HeaderMap,
        request: &ExportMetricsServiceRequest,
    ) -> Outcome {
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
        let response = self.client.request(request).await;
        answer::of_http(response.map_err(|error| PushError::from_connection(&error))?).await
    }

    async fn send_grpc(
        &self,
        config: &OtlpConfig,
        headers: HeaderMap,
        request: &ExportMetricsServiceRequest,
    ) -> Outcome {
        let mut grpc = tonic::client::Grpc::with_origin(self.client.clone(), config.url.clone())
            .accept_compressed(CompressionEncoding::Gzip)
            .max_decoding_message_size(MAX_RESPONSE_BYTES);
        if config.compression == Compression::Gzip {
            grpc = grpc.send_compressed(CompressionEncoding::Gzip);
        }
        let mut request = tonic::Request::new(request.clone());
        *request.metadata_mut() = tonic::metadata::MetadataMap::from_headers(headers);
        config.timeout.inspect(|timeout| request.set_timeout(*timeout));
        let reply = grpc.unary(
            request,
            PathAndQuery::from_static(METHOD),
            tonic_prost::ProstCodec::default(),
        );
        let reply = reply.await.map_err(|status| answer::of_grpc_status(&status))?;
        answer::of_reply(reply.into_inner())
    }
}
