//! The `otlp` block, and the standard variables that fill in what it leaves out.

use super::otlp_endpoint::parse as endpoint;
use super::values::Field;
use super::{ConfigError, Pem};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The limit for headers, and for resource attributes.
const MAX_PAIRS: usize = 100;
const METRICS_PATH: &str = "/v1/metrics";
const DURATION_RANGE: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_hours(24);
/// The specification advises receivers to take 64 MiB.
const REQUEST_BYTES_RANGE: std::ops::RangeInclusive<usize> = 1000..=64 << 20;
/// Some vendors take no more than 1,000,000.
const DEFAULT_REQUEST_BYTES: usize = 900_000;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum Protocol {
    #[strum(to_string = "http/protobuf")]
    Http,
    #[strum(to_string = "grpc")]
    Grpc,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Compression {
    None,
    Gzip,
}

/// What gets a resource of its own.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Resources {
    Node,
    Workload,
}

/// The keys of the file's `otlp` block. [`Self::complete`] adds the variables and the defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OtlpKeys {
    endpoint: Option<Uri>,
    protocol: Option<Protocol>,
    interval: Option<Duration>,
    timeout: Option<Duration>,
    compression: Option<Compression>,
    resources: Option<Resources>,
    max_request_bytes: Option<usize>,
    headers: HeaderMap,
    /// The authority, the client's certificate and its key.
    files: [Option<PathBuf>; 3],
}

#[derive(Clone, PartialEq)]
pub struct OtlpConfig {
    pub url: Uri,
    pub protocol: Protocol,
    pub interval: Duration,
    /// For one request.
    pub timeout: Option<Duration>,
    /// For all requests and retries of one push.
    pub export_timeout: Option<Duration>,
    pub compression: Compression,
    pub resources: Resources,
    /// Before compression.
    pub max_request_bytes: usize,
    /// These can hold secrets, so they must not be logged.
    pub headers: HeaderMap,
    pub authority: Option<Pem>,
    /// The client's certificate and key.
    pub identity: Option<(Pem, Pem)>,
    /// The resource attributes that the user has set.
    pub resource: Vec<(String, String)>,
}

pub(super) fn read(field: Field, directory: &Path) -> Result<OtlpKeys, ConfigError> {
    let block = field.block(&[
        "endpoint",
        "protocol",
        "interval",
        "timeout",
        "compression",
        "resources",
        "max_request_bytes",
        "headers",
        "tls",
    ])?;
    let tls = block.section("tls", &["ca_file", "cert_file", "key_file"])?;
    let file = |key| tls.read(key, |field| Ok(directory.join(field.text()?)));
    let time = |key, check: fn(Duration) -> Result<Duration, String>| {
        block.read(key, |field| check(field.duration()?).map_err(|cause| field.problem(cause)))
    };
    let headers = |field: Field| {
        let pair = |pair: Field| {
            let in_place = Field { key: field.key, ..pair };
            header(pair.key, in_place.text()?).map_err(|cause| in_place.problem(cause))
        };
        field.pairs(MAX_PAIRS)?.into_iter().map(pair).collect()
    };
    Ok(OtlpKeys {
        endpoint: block
            .read("endpoint", |f| endpoint(f.text()?).map_err(|cause| f.problem(cause)))?,
        protocol: block.read("protocol", Field::choice)?,
        interval: time("interval", within_range)?,
        timeout: time("timeout", within_range_or_zero)?,
        resources: block.read("resources", Field::choice)?,
        max_request_bytes: block.read("max_request_bytes", request_bytes)?,
        compression: block.read("compression", Field::choice)?,
        headers: block.read("headers", headers)?.unwrap_or_default(),
        files: [file("ca_file")?, file("cert_file")?, file("key_file")?],
    })
}

fn request_bytes(field: Field) -> Result<usize, ConfigError> {
    let (least, most) = REQUEST_BYTES_RANGE.into_inner();
    Some(field.positive()?)
        .filter(|bytes| REQUEST_BYTES_RANGE.contains(bytes))
        .ok_or_else(|| field.problem(format!("this must be from {least} to {most}")))
}

// No message here repeats its input, which may hold a secret.

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name)
        .map_err(|_| "a header's name has a character that HTTP forbids")?;
    let mut value = HeaderValue::from_str(value)
        .map_err(|_| format!("the value of {name} has a character that HTTP forbids"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

fn within_range(time: Duration) -> Result<Duration, String> {
    Some(time)
        .filter(|time| DURATION_RANGE.contains(time))
        .ok_or("this must be from 10ms to 24h".to_owned())
}

/// The specification takes a timeout of 0 for none.
fn within_range_or_zero(time: Duration) -> Result<Duration, String> {
    match time.is_zero() {
        true => Ok(time),
        false => within_range(time).map_err(|cause| cause + ", or 0 for no timeout"),
    }
}

fn milliseconds(text: &str) -> Result<Duration, String> {
    Ok(Duration::from_millis(text.parse().map_err(|_| "this is no number of milliseconds")?))
}

fn choice<T: std::str::FromStr + strum::VariantNames>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not one of {}", T::VARIANTS.join(", ")))
}

fn pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    let decode =
        |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let pair = |item: &str| {
        let (key, value) = item.split_once('=')?;
        decode(key).filter(|key| !key.is_empty()).zip(decode(value))
    };
    let all =
        text.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect::<Option<_>>();
    match all.ok_or("this is not of the form key=value,key=value")? {
        all if Vec::len(&all) > MAX_PAIRS => {
            Err(format!("the pairs are past the limit of {MAX_PAIRS}"))
        }
        all => Ok(all),
    }
}

struct OtelVariables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl OtelVariables<'_> {
    fn text(&self, name: &str) -> Option<String> {
        Some(self.0(name)?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// The specification says to ignore a bad value, since a platform may set it for every program.
    fn get<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        parse(&self.text(name)?)
            .inspect_err(|reason| tracing::warn!(reason, "{name} is ignored"))
            .ok()
    }

    fn is(&self, name: &str, test: impl Fn(&str) -> bool) -> bool {
        self.text(name).is_some_and(|text| test(&text.to_lowercase()))
    }

    /// The variable for metrics wins over the general one.
    fn exporter_setting<T>(
        &self,
        suffix: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let get = |signal| self.get(&format!("OTEL_EXPORTER_OTLP_{signal}{suffix}"), &parse);
        get("METRICS_").or_else(|| get(""))
    }

    /// The flag is true if the path must be used as it is, without adding `/v1/metrics`.
    fn endpoint(&self) -> Result<Option<(Uri, bool)>, String> {
        let names =
            [("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", true), ("OTEL_EXPORTER_OTLP_ENDPOINT", false)];
        let read = |(name, is_exact)| {
            let url = endpoint(&self.text(name)?).map_err(|cause| format!("{name}: {cause}"));
            Some(url.map(|url| (url, is_exact)))
        };
        names.into_iter().find_map(read).transpose()
    }

    fn url(&self, (url, is_exact): (Uri, bool), protocol: Protocol) -> Result<Uri, String> {
        let is_insecure =
            self.exporter_setting("INSECURE", |text| Ok(text.eq_ignore_ascii_case("true")));
        let scheme = match (url.scheme_str(), protocol) {
            (Some(scheme), _) => scheme,
            (None, Protocol::Grpc) if is_insecure == Some(true) => "http",
            (None, Protocol::Grpc) => "https",
            (None, _) => return Err("the OTLP endpoint must start with http:// or https://".into()),
        };
        let base = url.path().trim_end_matches('/');
        let path = match protocol {
            Protocol::Http if !is_exact => {
                base.trim_end_matches(METRICS_PATH).to_owned() + METRICS_PATH
            }
            Protocol::Http => url.path().to_owned(),
            Protocol::Grpc => base.to_owned(),
        };
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let authority = url.authority().map_or("", |authority| authority.as_str());
        endpoint(&format!("{scheme}://{authority}{path}{query}"))
    }

    fn forbids_pushing(&self) -> bool {
        let is_other = |list: &str| !list.split(',').any(|name| name.trim() == "otlp");
        self.is("OTEL_SDK_DISABLED", |text| text == "true")
            || self.is("OTEL_METRICS_EXPORTER", is_other)
    }
}

impl OtlpKeys {
    /// Fills in what the file leaves out. Returns `None` if OTLP is off.
    pub fn complete(
        &self,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<OtlpConfig>, String> {
        let (from_file, env) = (self.clone(), OtelVariables(variable));
        if env.forbids_pushing() {
            return Ok(None);
        }
        let Some(endpoint) =
            from_file.endpoint.map_or_else(|| env.endpoint(), |url| Ok(Some((url, false))))?
        else {
            if *self != OtlpKeys::default() {
                tracing::warn!("nothing is pushed, since the otlp block has no endpoint");
            }
            return Ok(None);
        };
        let preference = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
        if env.is(preference, |text| text != "cumulative") {
            tracing::warn!(reason = "sums are always cumulative", "{preference} is ignored");
        }
        let protocol = from_file
            .protocol
            .or_else(|| env.exporter_setting("PROTOCOL", choice))
            .unwrap_or(Protocol::Http);
        let url = env.url(endpoint, protocol)?;
        let as_headers =
            |text: &str| pairs(text)?.iter().map(|(name, value)| header(name, value)).collect();
        let mut headers: HeaderMap =
            env.exporter_setting("HEADERS", as_headers).unwrap_or_default();
        headers.extend(from_file.headers);

        let file = |from_file: Option<PathBuf>, suffix| {
            from_file
                .or_else(|| env.exporter_setting(suffix, |text| Ok(text.into())))
                .map(Pem::File)
        };
        let [authority, certificate, key] = from_file.files;
        let authority = file(authority, "CERTIFICATE");
        let identity = match (file(certificate, "CLIENT_CERTIFICATE"), file(key, "CLIENT_KEY")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err("OTLP's client certificate and key must be set together".into()),
        };
        if url.scheme_str() == Some("http") && (authority.is_some() || identity.is_some()) {
            return Err("OTLP has certificates, but its endpoint is not https://".into());
        }
        let mut resource = env.get("OTEL_RESOURCE_ATTRIBUTES", pairs).unwrap_or_default();
        resource.extend(env.text("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
        let as_interval = |text: &str| within_range(milliseconds(text)?);
        let interval =
            from_file.interval.or_else(|| env.get("OTEL_METRIC_EXPORT_INTERVAL", as_interval));
        let as_timeout = |text: &str| within_range_or_zero(milliseconds(text)?);
        let timeout = from_file.timeout.or_else(|| env.exporter_setting("TIMEOUT", as_timeout));
        let is_limit = |timeout: &Duration| !timeout.is_zero();
        let compression =
            from_file.compression.or_else(|| env.exporter_setting("COMPRESSION", choice));
        Ok(Some(OtlpConfig {
            url,
            protocol,
            interval: interval.unwrap_or(Duration::from_secs(15)),
            timeout: timeout.or(Some(Duration::from_secs(10))).filter(is_limit),
            export_timeout: env.get("OTEL_METRIC_EXPORT_TIMEOUT", as_timeout).filter(is_limit),
            resources: from_file.resources.unwrap_or(Resources::Node),
            max_request_bytes: from_file.max_request_bytes.unwrap_or(DEFAULT_REQUEST_BYTES),
            compression: compression.unwrap_or(Compression::None),
            headers,
            authority,
            identity,
            resource,
        }))
    }
}

impl OtlpConfig {
    /// Without the query, which may hold a token.
    pub fn shown_url(&self) -> String {
        self.url.to_string().split('?').next().unwrap_or_default().to_owned()
    }
}
