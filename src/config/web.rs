//! `--web.config.file`, in the format of Prometheus's exporter-toolkit.

use super::ConfigError;
use super::values::{Block, Field};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use rustls::{CipherSuite, NamedGroup, ProtocolVersion};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_ITEMS: usize = 1024;

#[derive(Clone, Default)]
pub struct WebConfig {
    pub tls: Option<ServerTls>,
    pub headers: HeaderMap,
    /// Names and bcrypt hashes.
    pub users: BTreeMap<String, String>,
    /// The time between two requests, and the burst.
    pub rate_limit: Option<(Duration, NonZeroU32)>,
}

#[derive(Clone)]
pub struct ServerTls {
    pub certificate: Pem,
    pub key: Pem,
    pub client_auth: ClientAuth,
    pub client_ca: Option<Pem>,
    pub client_sans: Vec<String>,
    pub versions: Vec<ProtocolVersion>,
    /// For TLS 1.2.
    pub suites: Option<Vec<CipherSuite>>,
    pub curves: Option<Vec<NamedGroup>>,
    pub prefers_server_suites: bool,
    pub http2: bool,
}

#[derive(Clone, PartialEq)]
pub enum Pem {
    File(PathBuf),
    Inline { key: &'static str, text: String },
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum ClientAuth {
    NoClientCert,
    RequestClientCert,
    #[strum(to_string = "RequireAnyClientCert", serialize = "RequireClientCert")]
    RequireAnyClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

impl ClientAuth {
    pub fn verifies(self) -> bool {
        matches!(self, Self::VerifyClientCertIfGiven | Self::RequireAndVerifyClientCert)
    }

    pub fn is_mandatory(self) -> bool {
        matches!(self, Self::RequireAnyClientCert | Self::RequireAndVerifyClientCert)
    }
}

const VERSIONS: [(&str, ProtocolVersion); 2] =
    [("TLS12", ProtocolVersion::TLSv1_2), ("TLS13", ProtocolVersion::TLSv1_3)];
const CURVES: [(&str, NamedGroup); 3] = [
    ("X25519", NamedGroup::X25519),
    ("CurveP256", NamedGroup::secp256r1),
    ("CurveP384", NamedGroup::secp384r1),
];
/// Each header with its allowed values. An empty list allows any value.
const HEADERS: [(&str, &[&str]); 5] = [
    ("Content-Security-Policy", &[]),
    ("Strict-Transport-Security", &[]),
    ("X-XSS-Protection", &[]),
    ("X-Frame-Options", &["deny", "sameorigin"]),
    ("X-Content-Type-Options", &["nosniff"]),
];

/// Relative paths start at `directory`.
pub(super) fn settings(root: Field, directory: &Path) -> Result<WebConfig, ConfigError> {
    let top =
        root.block(&["tls_server_config", "http_server_config", "basic_auth_users", "rate_limit"])?;
    let http = top.section("http_server_config", &["http2", "headers"])?;
    let http2 = http.read("http2", Field::flag)?.unwrap_or(true);
    Ok(WebConfig {
        tls: top.read("tls_server_config", |field| tls(field, directory, http2))?,
        headers: http.read("headers", headers)?.unwrap_or_default(),
        users: top.read("basic_auth_users", users)?.unwrap_or_default(),
        rate_limit: top.read("rate_limit", rate_limit)?.flatten(),
    })
}

fn tls(field: Field, directory: &Path, http2: bool) -> Result<ServerTls, ConfigError> {
    let block = field.block(&[
        "cert_file",
        "cert",
        "key_file",
        "key",
        "client_ca_file",
        "client_ca",
        "client_auth_type",
        "client_allowed_sans",
        "min_version",
        "max_version",
        "cipher_suites",
        "prefer_server_cipher_suites",
        "curve_preferences",
    ])?;
    let needed = |file_key, key| {
        pem(&block, file_key, key, directory)?
            .ok_or_else(|| field.problem(format!("TLS needs `{file_key}` or `{key}`")))
    };
    let version = |key| block.read(key, |field| one_of(field, &VERSIONS).map(u16::from));
    let range = version("min_version")?.unwrap_or(0)..=version("max_version")?.unwrap_or(u16::MAX);
    let suites = rustls::crypto::ring::ALL_CIPHER_SUITES.iter().map(|suite| suite.suite());
    let suites: Vec<_> = suites.filter_map(|suite| Some((suite.as_str()?, suite))).collect();
    let names = |field: Field| {
        field.list(MAX_ITEMS)?.into_iter().map(|item| item.text().map(str::to_owned)).collect()
    };
    let tls = ServerTls {
        certificate: needed("cert_file", "cert")?,
        key: needed("key_file", "key")?,
        client_auth: block
            .read("client_auth_type", Field::choice)?
            .unwrap_or(ClientAuth::NoClientCert),
        client_ca: pem(&block, "client_ca_file", "client_ca", directory)?,
        client_sans: block.read("client_allowed_sans", names)?.unwrap_or_default(),
        versions: VERSIONS
            .map(|v| v.1)
            .into_iter()
            .filter(|&v| range.contains(&v.into()))
            .collect(),
        suites: block.read("cipher_suites", |field| list_of(field, &suites))?,
        curves: block.read("curve_preferences", |field| list_of(field, &CURVES))?,
        prefers_server_suites: block
            .read("prefer_server_cipher_suites", Field::flag)?
            .unwrap_or(true),
        http2,
    };
    let verifying = "`client_auth_type` RequireAndVerifyClientCert or VerifyClientCertIfGiven";
    let conflict = match (tls.client_auth.verifies(), tls.client_ca.is_some()) {
        _ if tls.versions.is_empty() => "`min_version` is above `max_version`".to_owned(),
        (true, false) => "verifying clients needs `client_ca_file` or `client_ca`".to_owned(),
        (false, true) => format!("a client CA has no effect without {verifying}"),
        (false, _) if !tls.client_sans.is_empty() => {
            format!("anyone could claim one of `client_allowed_sans` without {verifying}")
        }
        _ => return Ok(tls),
    };
    Err(field.problem(conflict))
}

fn pem(
    block: &Block,
    file_key: &str,
    key: &'static str,
    directory: &Path,
) -> Result<Option<Pem>, ConfigError> {
    match (block.get(file_key), block.get(key)) {
        (Some(file), Some(_)) => Err(file.problem(format!("`{key}` is set too; keep one"))),
        (Some(file), None) => Ok(Some(Pem::File(directory.join(file.text()?)))),
        (None, Some(inline)) => Ok(Some(Pem::Inline { key, text: inline.text()?.to_owned() })),
        (None, None) => Ok(None),
    }
}

fn one_of<T: Copy>(field: Field, choices: &[(&str, T)]) -> Result<T, ConfigError> {
    let text = field.text()?;
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        field.problem(format!("{text:?} is not offered; these are: {}", names.join(", ")))
    })
}

fn list_of<T: Copy>(list: Field, choices: &[(&str, T)]) -> Result<Vec<T>, ConfigError> {
    list.list(MAX_ITEMS)?.into_iter().map(|item| one_of(item, choices)).collect()
}

fn headers(field: Field) -> Result<HeaderMap, ConfigError> {
    let (block, mut headers) = (field.block(&HEADERS.map(|header| header.0))?, HeaderMap::new());
    for (name, values) in HEADERS {
        let Some(field) = block.get(name) else { continue };
        if !values.is_empty() {
            one_of(field, &Vec::from_iter(values.iter().map(|value| (*value, ()))))?;
        }
        let value = HeaderValue::from_str(field.text()?).map_err(|error| field.problem(error))?;
        headers.insert(HeaderName::try_from(name).expect("the names are valid"), value);
    }
    Ok(headers)
}

/// The message leaves name and value out, since either may hold a password.
fn users(field: Field) -> Result<BTreeMap<String, String>, ConfigError> {
    let user = |user: Field| {
        let has_cost = |parts: bcrypt::HashParts| (4..=31).contains(&parts.get_cost());
        let hash = user.text().ok().filter(|hash| hash.parse().is_ok_and(has_cost));
        let cause = "this is no bcrypt hash; make one with `htpasswd -nB NAME`";
        Ok((
            user.key.to_owned(),
            hash.ok_or_else(|| Field { key: field.key, ..user }.problem(cause))?.to_owned(),
        ))
    };
    field.pairs(MAX_ITEMS)?.into_iter().map(user).collect()
}

fn rate_limit(field: Field) -> Result<Option<(Duration, NonZeroU32)>, ConfigError> {
    let block = field.block(&["interval", "burst"])?;
    let Some(interval) = block.read("interval", Field::duration)?.filter(|i| !i.is_zero()) else {
        return Ok(None);
    };
    let burst =
        block.read("burst", Field::positive)?.and_then(|n| NonZeroU32::new(n.try_into().ok()?));
    let limit =
        burst.map(|burst| (interval, burst)).filter(|_| interval <= Duration::from_hours(24));
    limit.map(Some).ok_or_else(|| {
        field.problem("a limit needs a `burst` above 0, and an `interval` up to 24h")
    })
}
