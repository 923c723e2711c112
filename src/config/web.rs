//! `--web.config.file`, in the format of Prometheus's exporter-toolkit.

use super::ConfigError;
use super::values::Field;
use super::web_tls::{self, ServerTls};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

pub(super) const MAX_ITEMS: usize = 1024;

/// What is accepted, but does not work as its author may expect.
pub(super) type Warnings = Vec<ConfigError>;

#[derive(Clone, Default)]
pub struct WebConfig {
    pub tls: Option<ServerTls>,
    pub headers: HeaderMap,
    /// Names and bcrypt hashes.
    pub users: BTreeMap<String, String>,
    /// The time between two requests, and the burst. A burst of 0 allows no request.
    pub rate_limit: Option<(Duration, u32)>,
}

/// Each header with its allowed values. An empty list allows any value.
const HEADERS: [(&str, &[&str]); 5] = [
    ("Content-Security-Policy", &[]),
    ("Strict-Transport-Security", &[]),
    ("X-XSS-Protection", &[]),
    ("X-Frame-Options", &["deny", "sameorigin"]),
    ("X-Content-Type-Options", &["nosniff"]),
];

/// Relative paths start at `directory`.
pub(super) fn settings(
    root: Field,
    directory: &Path,
) -> Result<(WebConfig, Warnings), ConfigError> {
    let top =
        root.block(&["tls_server_config", "http_server_config", "basic_auth_users", "rate_limit"])?;
    let http = top.section("http_server_config", &["http2", "headers"])?;
    let http2 = http.read("http2", Field::flag)?.unwrap_or(true);
    let mut warnings = Warnings::new();
    let tls = |field| web_tls::read(field, directory, http2, &mut warnings);
    let config = WebConfig {
        tls: top.read("tls_server_config", tls)?,
        headers: http.read("headers", headers)?.unwrap_or_default(),
        users: top.read("basic_auth_users", users)?.unwrap_or_default(),
        rate_limit: top.read("rate_limit", |field| rate_limit(field, &mut warnings))?.flatten(),
    };
    Ok((config, warnings))
}

fn headers(field: Field) -> Result<HeaderMap, ConfigError> {
    let (block, mut headers) = (field.block(&HEADERS.map(|header| header.0))?, HeaderMap::new());
    for (name, values) in HEADERS {
        let Some(field) = block.get(name) else { continue };
        if !values.is_empty() {
            field.one_of(&Vec::from_iter(values.iter().map(|value| (*value, ()))))?;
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

fn rate_limit(
    field: Field,
    warnings: &mut Warnings,
) -> Result<Option<(Duration, u32)>, ConfigError> {
    let block = field.block(&["interval", "burst"])?;
    let Some(interval) = block.read("interval", Field::duration)?.filter(|i| !i.is_zero()) else {
        return Ok(None);
    };
    let burst = block.read("burst", Field::count)?.and_then(|burst| burst.try_into().ok());
    if burst == Some(0) {
        warnings.push(field.problem("`burst` is 0, so every scrape gets the status 429"));
    }
    let limit =
        burst.map(|burst| (interval, burst)).filter(|_| interval <= Duration::from_hours(24));
    limit
        .map(Some)
        .ok_or_else(|| field.problem("a limit needs a `burst`, and an `interval` up to 24h"))
}
