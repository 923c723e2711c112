//! Prometheus's HTTP API.

use super::promql::duration;
use super::{Failure, PrometheusFlags};
use crate::client::{self, Address, Client, Options, TlsFlags};
use crate::derive::Span;
use crate::derive::history::Sample;
use crate::model::{Labels, Secrets, lock};
use headers::{Authorization, HeaderMapExt};
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Error as _};
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const MOST_BYTES: usize = 64 << 20;
const MOST_TOKEN_BYTES: usize = 64 << 10;
/// Of what a server says.
const MOST_CHARACTERS: usize = 300;
const MOST_WARNINGS: usize = 5;
const MIN_DISTINCT_SECRET_BYTES: usize = 4;
const PAGES: [&str; 5] = ["/api/v1/query_range", "/api/v1/query", "/api/v1", "/graph", "/query"];

pub struct Api {
    client: Client,
    timeout: Duration,
    secrets: Secrets,
    warnings: Mutex<BTreeSet<String>>,
    answered: AtomicUsize,
}

/// One series of an answer.
#[derive(Deserialize)]
#[serde(from = "WireSeries")]
pub struct Found {
    pub labels: Labels,
    /// An instant query has one. None is NaN or infinite.
    pub samples: Vec<Sample>,
}

#[derive(Deserialize)]
struct WireSeries {
    metric: Labels,
    value: Option<(f64, Number)>,
    #[serde(default)]
    values: Vec<(f64, Number)>,
}

/// The API has it as a string.
struct Number(f64);

#[derive(Deserialize)]
struct Envelope<T> {
    status: String,
    data: Option<T>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics has this in place of a warning.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Default, Deserialize)]
struct Results {
    result: Option<Vec<Found>>,
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Number, D::Error> {
        <&str>::deserialize(from)?.parse().map(Number).map_err(D::Error::custom)
    }
}

impl From<WireSeries> for Found {
    fn from(WireSeries { metric, value, values }: WireSeries) -> Found {
        let samples = values.into_iter().chain(value).map(|(at, number)| (at, number.0));
        Found { labels: metric, samples: samples.filter(|sample| sample.1.is_finite()).collect() }
    }
}

impl Found {
    /// The last.
    pub fn value(&self) -> f64 {
        self.samples[self.samples.len() - 1].1
    }
}

impl Api {
    /// An error is the user's. None repeats a flag's value, since that may be a secret.
    pub fn new(url: &str, flags: &PrometheusFlags, tls: &TlsFlags) -> Result<Api, String> {
        let address = Address::parse(url, &PAGES)
            .ok_or("write --prometheus as http[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX]")?;
        let mut headers = HeaderMap::new();
        for text in &flags.headers {
            let header = text.split_once([':', '=']).and_then(|(name, value)| {
                name.trim().parse::<HeaderName>().ok().zip(value.trim().parse::<HeaderValue>().ok())
            });
            let (name, value) = header.ok_or("write --prometheus.header as 'NAME: VALUE'")?;
            headers.append(name, value);
        }
        let ways = [headers.contains_key(AUTHORIZATION), flags.token_file.is_some()];
        if ways.into_iter().chain([address.credentials.is_some()]).filter(|&way| way).count() > 1 {
            return Err(
                "give only one of USER:PASSWORD@, a token file and an Authorization header".into(),
            );
        }
        if let Some(file) = &flags.token_file {
            let bytes = crate::config::read_at_most(file, MOST_TOKEN_BYTES)?;
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            let token = Some(text.trim()).filter(|token| !token.is_empty());
            let bearer = token.and_then(|token| Authorization::bearer(token).ok());
            headers.typed_insert(
                bearer.ok_or_else(|| format!("{} must hold one token", file.display()))?,
            );
        }
        headers.values_mut().for_each(|value| value.set_sensitive(true));

        let (mut sent, mut password) = (headers.clone(), None);
        if let Some((user, given)) = &address.credentials {
            sent.typed_insert(Authorization::basic(user, given));
            password = Some(if given.is_empty() { user } else { given }.as_bytes());
        }
        let values = sent.values().map(HeaderValue::as_bytes).chain(password);
        let secrets = Secrets::of_request(values, address.query(), MIN_DISTINCT_SECRET_BYTES);

        let timeout = flags.timeout;
        let options = Options { headers, timeout, most_bytes: MOST_BYTES, is_of_exporter: false };
        let client = Client::new(address, tls, options)?;
        Ok(Api { client, timeout, secrets, warnings: Mutex::default(), answered: 0.into() })
    }

    pub fn host(&self) -> &str {
        self.client.address.host()
    }

    pub fn answered(&self) -> usize {
        self.answered.load(Relaxed)
    }

    /// What the server has said of its answers since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        let said = std::mem::take(&mut *lock(&self.warnings)).into_iter().take(MOST_WARNINGS);
        said.map(|text| format!("The server's answer may be incomplete: {text}")).collect()
    }

    /// Of metrics or of labels.
    pub fn names(&self, route: &str, span: Span) -> Result<Vec<String>, Failure> {
        let parameters = [("start", time(span.start)), ("end", time(span.end))];
        self.data(route, self.client.get(route, &parameters))
    }

    /// For a range of samples too, as in `up[5m]`.
    pub fn query(&self, query: &str, at: f64) -> Result<Vec<Found>, Failure> {
        self.evaluate("/api/v1/query", query, vec![("time", time(at))])
    }

    pub fn query_range(&self, query: &str, span: Span, step: f64) -> Result<Vec<Found>, Failure> {
        let times =
            vec![("start", time(span.start)), ("end", time(span.end)), ("step", time(step))];
        self.evaluate("/api/v1/query_range", query, times)
    }

    fn evaluate(
        &self,
        route: &str,
        query: &str,
        mut parameters: Vec<(&str, String)>,
    ) -> Result<Vec<Found>, Failure> {
        parameters
            .extend([("query", query.into()), ("timeout", duration(self.timeout.as_secs_f64()))]);
        // VictoriaMetrics would move a recent time back, and round the times of a range.
        parameters.extend([("nocache", "1".into()), ("latency_offset", "1ms".into())]);
        let started = Instant::now();
        let answer = self.client.get_or_post(route, &parameters);
        let (seconds, bytes) =
            (started.elapsed().as_secs_f64(), answer.as_ref().map_or(0, |a| a.body.len()));
        tracing::debug!(seconds, bytes, query, "asked Prometheus");
        let mut found = self.data::<Results>(route, answer)?.result.unwrap_or_default();
        found.retain(|series| !series.samples.is_empty());
        Ok(found)
    }

    fn data<T: DeserializeOwned + Default>(
        &self,
        route: &str,
        answer: Result<client::Answer, String>,
    ) -> Result<T, Failure> {
        self.answered.fetch_add(1, Relaxed);
        let data = answer.and_then(|answer| self.open(&answer));
        let url = self.client.address.shown(route);
        data.map_err(|cause| {
            let is_too_much =
                ["too many samples", "is over", "no answer within", "timed out", "exceed"];
            let hint = match is_too_much.iter().any(|words| cause.contains(words)) {
                true => "; ask for less with --match or a shorter --duration",
                false => "",
            };
            Failure(format!("cannot read {url}: {}{hint}", self.without_secrets(&cause)))
        })
    }

    fn open<T: DeserializeOwned + Default>(&self, answer: &client::Answer) -> Result<T, String> {
        let client::Answer { status, body } = answer;
        if !status.is_success() {
            let envelope = serde_json::from_slice::<Envelope<serde::de::IgnoredAny>>(body);
            let text = String::from_utf8_lossy(body);
            let plain = (!text.trim_start().starts_with('<')).then(|| text.trim().to_owned());
            let said = envelope.ok().and_then(|envelope| envelope.error).or(plain);
            let said = said.filter(|said| !said.is_empty()).map(|said| format!(": {said}"));
            let hint = match *status {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                    " (give USER:PASSWORD@ in the URL, --prometheus.token-file or --prometheus.header)"
                }
                StatusCode::NOT_FOUND => " (does the URL lack a prefix, such as /prometheus?)",
                _ => "",
            };
            return Err(format!("HTTP {status}{hint}{}", said.unwrap_or_default()));
        }
        let foreign = |cause| format!("that is not an answer of Prometheus's API: {cause}");
        let Envelope { status, data, error, warnings, is_partial } =
            serde_json::from_slice(body).map_err(foreign)?;
        if status != "success" {
            return Err(error.unwrap_or(status));
        }
        let partial = is_partial.then(|| "a part of it did not answer".to_owned());
        let warnings = warnings.into_iter().flatten().chain(partial);
        lock(&self.warnings).extend(warnings.map(|text| self.without_secrets(&text)));
        Ok(data.unwrap_or_default())
    }

    fn without_secrets(&self, text: &str) -> String {
        let hidden = self.secrets.hidden_in(text);
        match hidden.char_indices().nth(MOST_CHARACTERS) {
            Some((end, _)) => format!("{}…", &hidden[..end]),
            None => hidden,
        }
    }
}

fn time(seconds: f64) -> String {
    format!("{seconds:.3}")
}
