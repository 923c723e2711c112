//! An OTLP receiver on the official definitions, for both protocols, whose answers a test chooses.

use super::{Labels, Pki, Scrape, wait_for};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use opentelemetry_proto::tonic::collector::metrics::v1::*;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Metric, NumberDataPoint, metric, number_data_point,
};
use prost::Message;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic_types::{ErrorDetails, StatusExt};

#[derive(Clone, Copy)]
pub enum Answer {
    Success,
    Partial,
    /// A partial success that rejects nothing.
    Warning,
    /// A status, a content type and a body.
    Http(u16, &'static str, &'static [u8]),
    /// A status that allows a retry, after these seconds.
    Throttled(u64),
    /// It quotes the `authorization` header.
    Refused,
    Never,
}

#[derive(Clone)]
pub struct Push {
    pub at: Instant,
    pub path: String,
    pub headers: HeaderMap,
    pub is_gzip: bool,
    pub request: ExportMetricsServiceRequest,
}

type State = Arc<Mutex<(Answer, Vec<Push>)>>;

pub struct Receiver {
    pub url: String,
    state: State,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Receiver {
    /// With a `pki` it speaks TLS, and asks for a client's certificate.
    pub fn start(pki: Option<&Pki>) -> Receiver {
        Receiver::on("127.0.0.1:0", pki)
    }

    pub fn on(address: &str, pki: Option<&Pki>) -> Receiver {
        let listener = std::net::TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!(
            "http{}://{}",
            if pki.is_some() { "s" } else { "" },
            listener.local_addr().unwrap()
        );
        let (state, tls) = (Arc::new(Mutex::new((Answer::Success, Vec::new()))), pki.map(acceptor));
        let (shared, (_stop, stopped)) = (state.clone(), tokio::sync::oneshot::channel());
        let accept = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                let (state, tls) = (shared.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await.ok()?, state).await,
                        None => serve(stream, state).await,
                    }
                });
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.spawn(accept);
        std::thread::spawn(move || runtime.block_on(stopped));
        Receiver { url, state, _stop }
    }

    /// Forgets the pushes so far.
    pub fn answer(&self, answer: Answer) {
        *self.state.lock().unwrap() = (answer, Vec::new());
    }

    pub fn pushes(&self) -> Vec<Push> {
        self.state.lock().unwrap().1.clone()
    }

    pub fn wait_for(&self, count: usize) -> Vec<Push> {
        wait_for("pushes", || Some(self.pushes()).filter(|pushes| pushes.len() >= count))
    }

    /// All requests of a reading that is taken after this call.
    pub fn next_reading(&self) -> Vec<Push> {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
        self.answer(Answer::Success);
        wait_for("a whole reading", || {
            let mut pushes = self.pushes();
            let taken = Push::taken;
            let wanted = pushes.iter().map(taken).filter(|&time| time > now).min()?;
            pushes.iter().find(|push| taken(push) > wanted)?;
            pushes.retain(|push| taken(push) == wanted);
            Some(pushes)
        })
    }
}

#[expect(deprecated, reason = "the exporter's own provider")]
fn acceptor(pki: &Pki) -> tokio_rustls::TlsAcceptor {
    let certificate = |file| CertificateDer::from_pem_file(pki.path(file)).unwrap();
    let (mut roots, provider) =
        (rustls::RootCertStore::empty(), Arc::new(rustls::crypto::ring::default_provider()));
    roots.add(certificate("ca.crt")).unwrap();
    let clients =
        rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.build().unwrap())
        .with_single_cert(
            vec![certificate("server.crt")],
            PrivateKeyDer::from_pem_file(pki.path("server.key")).unwrap(),
        )
        .unwrap();
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    Arc::new(config).into()
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    state: State,
) -> Option<()> {
    let service = hyper::service::service_fn(move |request| respond(request, state.clone()));
    Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await.ok()
}

async fn respond(
    request: Request<Incoming>,
    state: State,
) -> hyper::Result<Response<tonic::body::Body>> {
    let (head, body) = request.into_parts();
    let (headers, mut body) = (head.headers, body.collect().await?.to_bytes().to_vec());
    let is_grpc = headers["content-type"] == "application/grpc";
    let mut is_gzip = headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip");
    if is_grpc {
        is_gzip = body.drain(..5).next() == Some(1) && headers["grpc-encoding"] == "gzip";
    }
    if is_gzip {
        flate2::read::GzDecoder::new(&std::mem::take(&mut body)[..])
            .read_to_end(&mut body)
            .unwrap();
    }
    let refusal = format!("bad token {:?}", headers.get("authorization"));
    let (at, path, request) =
        (Instant::now(), head.uri.path().to_owned(), Message::decode(&body[..]).unwrap());
    let answer = {
        let mut state = state.lock().unwrap();
        state.1.push(Push { at, path, headers, is_gzip, request });
        state.0
    };
    let full = |bytes: Vec<u8>| Full::new(Bytes::from(bytes));
    let http = |status, body| {
        Response::builder().status::<u16>(status).body(tonic::body::Body::new(full(body))).unwrap()
    };
    let partial = |rejected_data_points, message: &str| {
        Some(ExportMetricsPartialSuccess { rejected_data_points, error_message: message.into() })
    };
    let partial_success = match answer {
        Answer::Partial => partial(3, "too old"),
        Answer::Warning => partial(0, "near the quota"),
        _ => None,
    };
    let success = ExportMetricsServiceResponse { partial_success }.encode_to_vec();
    Ok(match (answer, is_grpc) {
        (Answer::Never, _) => std::future::pending().await,
        (Answer::Http(status, content_type, body), _) => {
            let mut response = http(status, body.into());
            response.headers_mut().insert("content-type", content_type.parse().unwrap());
            response
        }
        (Answer::Refused, true) => tonic::Status::unauthenticated(refusal).into_http(),
        (Answer::Refused, false) => http(
            401,
            tonic_types::Status { message: refusal, ..Default::default() }.encode_to_vec(),
        ),
        (Answer::Throttled(seconds), true) => {
            let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(seconds)));
            tonic::Status::with_error_details(tonic::Code::ResourceExhausted, "busy", details)
                .into_http()
        }
        (Answer::Throttled(seconds), false) => {
            let mut response = http(429, Vec::new());
            response.headers_mut().insert("retry-after", seconds.into());
            response
        }
        (_, false) => http(200, success),
        (_, true) => {
            let frame = [&[0][..], &(success.len() as u32).to_be_bytes(), &success].concat();
            let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
            let body = full(frame).with_trailers(std::future::ready(Some(Ok(trailers))));
            Response::builder()
                .header("content-type", "application/grpc")
                .body(tonic::body::Body::new(body))
                .unwrap()
        }
    })
}

pub fn attributes(all: &[KeyValue]) -> Labels {
    let text = |pair: &KeyValue| match pair.value.clone().unwrap().value.unwrap() {
        any_value::Value::StringValue(text) if pair.key != "cpu.logical_number" => text,
        any_value::Value::IntValue(number) => number.to_string(),
        other => panic!("{}: {other:?}", pair.key),
    };
    all.iter().map(|pair| (pair.key.clone(), text(pair))).collect()
}

impl Push {
    fn taken(&self) -> u64 {
        match self.request.resource_metrics[0].scope_metrics[0].metrics[0].data.as_ref().unwrap() {
            metric::Data::Histogram(histogram) => histogram.data_points[0].time_unix_nano,
            _ => self.points().next().unwrap().1.time_unix_nano,
        }
    }

    pub fn resource(&self) -> Labels {
        self.resources().next().unwrap().0
    }

    /// Each resource's attributes, and its points.
    pub fn resources(&self) -> impl Iterator<Item = (Labels, Vec<(&Metric, &NumberDataPoint)>)> {
        self.request.resource_metrics.iter().map(|resource| {
            let metrics = resource.scope_metrics.iter().flat_map(|scope| &scope.metrics);
            let own = attributes(&resource.resource.as_ref().unwrap().attributes);
            (own, metrics.flat_map(points_of).collect())
        })
    }

    pub fn points(&self) -> impl Iterator<Item = (&Metric, &NumberDataPoint)> {
        self.resources().flat_map(|(_, points)| points)
    }
}

fn points_of(metric: &Metric) -> impl Iterator<Item = (&Metric, &NumberDataPoint)> {
    let points = match metric.data.as_ref().unwrap() {
        metric::Data::Sum(sum)
            if sum.is_monotonic
                && sum.aggregation_temporality() == AggregationTemporality::Cumulative =>
        {
            &sum.data_points[..]
        }
        metric::Data::Gauge(gauge) => &gauge.data_points,
        metric::Data::Histogram(_) => &[],
        other => panic!("{other:?}"),
    };
    points.iter().map(move |point| (metric, point))
}

/// The series that Prometheus makes of a histogram: the end of each one's name, and its point.
fn series_of_histogram(metric: &Metric) -> Vec<(&'static str, NumberDataPoint)> {
    let Some(metric::Data::Histogram(histogram)) = &metric.data else { return Vec::new() };
    assert_eq!(histogram.aggregation_temporality(), AggregationTemporality::Cumulative);
    let mut series = Vec::new();
    for point in &histogram.data_points {
        let mut add = |end, value, le: Option<String>| {
            let le = le.map(|le| KeyValue {
                key: "le".into(),
                value: Some(AnyValue { value: Some(any_value::Value::StringValue(le)) }),
                ..Default::default()
            });
            let attributes = point.attributes.iter().cloned().chain(le).collect();
            let value = Some(number_data_point::Value::AsDouble(value));
            series.push((end, NumberDataPoint { attributes, value, ..Default::default() }));
        };
        add("sum", point.sum.unwrap(), None);
        add("count", point.count as f64, None);
        let bounds = point.explicit_bounds.iter().map(f64::to_string).chain(["+Inf".into()]);
        for (last, le) in bounds.enumerate() {
            add("bucket", point.bucket_counts[..=last].iter().sum::<u64>() as f64, Some(le));
        }
    }
    series
}

/// Names by OpenTelemetry's rules for Prometheus, and labels as `/metrics` has them. A resource's
/// names replace a point's, as with the Collector's `resource_to_telemetry_conversion`.
pub fn translated(pushes: &[Push]) -> Scrape {
    let sample = |resource: &Labels,
                  metric: &Metric,
                  end: Option<&str>,
                  point: &NumberDataPoint| {
        let mut words: Vec<_> = metric.name.split(['.', '_']).collect();
        let unit = match metric.unit.as_str() {
            "s" => "seconds",
            "By" => "bytes",
            "J" => "joules",
            unit if unit.starts_with('{') => "",
            unit => unit,
        };
        words.extend(Some(unit).filter(|unit| !unit.is_empty() && !words.contains(unit)));
        words.extend(matches!(metric.data, Some(metric::Data::Sum(_))).then_some("total").or(end));
        let label = |(key, value): (String, String)| {
            let name = match key.as_str() {
                "cpu.logical_number" => "cpu",
                "container.id" => "container_id",
                "k8s.namespace.name" => "namespace",
                "k8s.pod.name" => "pod",
                "k8s.container.name" => "container",
                "cpu" | "container_id" | "namespace" | "pod" | "container" => {
                    panic!("{key} is not renamed")
                }
                other => other,
            };
            (name.to_owned(), value)
        };
        let value = match point.value.unwrap() {
            number_data_point::Value::AsInt(number) => number as f64,
            number_data_point::Value::AsDouble(number) => number,
        };
        let promoted = ["k8s.namespace.name", "k8s.pod.name", "k8s.container.name", "container.id"];
        let mut all = attributes(&point.attributes);
        all.extend(resource.clone().into_iter().filter(|(key, _)| promoted.contains(&&**key)));
        ((words.join("_"), all.into_iter().map(label).collect()), value)
    };
    let mut samples = Vec::new();
    for resource in pushes.iter().flat_map(|push| &push.request.resource_metrics) {
        let own = attributes(&resource.resource.as_ref().unwrap().attributes);
        for metric in resource.scope_metrics.iter().flat_map(|scope| &scope.metrics) {
            samples.extend(points_of(metric).map(|(_, point)| sample(&own, metric, None, point)));
            let series = series_of_histogram(metric).into_iter();
            samples.extend(series.map(|(end, point)| sample(&own, metric, Some(end), &point)));
        }
    }
    Scrape::of(samples.into_iter())
}
