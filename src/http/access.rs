//! Applies the web config: TLS, passwords, the rate limit and extra headers.

use super::connections::Connection;
use super::passwords::Passwords;
use super::tls::ReloadingTls;
use super::{HEALTHY, lock};
use crate::config::WebConfig;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio_rustls::TlsAcceptor;

/// Holds the current rules, which a reload replaces.
pub struct AccessControl(Mutex<Arc<AccessRules>>);

/// Which rate limit a request counts against. An open page must not use up the scraper's.
#[derive(Clone, Copy)]
pub(super) enum Allowance {
    Scrapers,
    Page,
    /// For constant answers.
    Unlimited,
}

/// By path. Any other path counts against the scrapers'.
type Allowances = BTreeMap<&'static str, Allowance>;

struct AccessRules {
    tls: Option<ReloadingTls>,
    passwords: Option<Passwords>,
    scrapers_limiter: Option<Limiter>,
    page_limiter: Option<Limiter>,
    headers: HeaderMap,
}

struct Limiter {
    interval: Duration,
    /// `None` for a burst of 0.
    bucket: Option<DefaultDirectRateLimiter>,
}

impl Limiter {
    fn new((interval, burst): (Duration, u32)) -> Limiter {
        let quota = Quota::with_period(interval).zip(NonZeroU32::new(burst));
        let bucket = quota.map(|(quota, burst)| RateLimiter::direct(quota.allow_burst(burst)));
        Limiter { interval, bucket }
    }

    /// Counts a request. If that is refused, this says how long its client should wait.
    fn wait(&self) -> Option<Duration> {
        let Some(bucket) = &self.bucket else { return Some(self.interval) };
        Some(bucket.check().err()?.wait_time_from(bucket.clock().now()))
    }
}

impl AccessRules {
    fn new(
        WebConfig { tls, headers, users, rate_limit }: WebConfig,
    ) -> Result<AccessRules, String> {
        Ok(AccessRules {
            tls: tls.map(ReloadingTls::new).transpose()?,
            passwords: Passwords::new(users),
            scrapers_limiter: rate_limit.map(Limiter::new),
            page_limiter: rate_limit.map(Limiter::new),
            headers,
        })
    }

    async fn rejection(
        &self,
        headers: &HeaderMap,
        connection: &Connection,
        allowance: Allowance,
    ) -> Option<Response> {
        if let Some(passwords) = &self.passwords
            && !passwords.accept(headers, connection.peer).await
        {
            return Some(unauthorized(headers));
        }
        // The password comes first, so that other clients cannot use up the scraper's rate limit.
        let limiter = match allowance {
            Allowance::Scrapers => self.scrapers_limiter.as_ref()?,
            Allowance::Page => self.page_limiter.as_ref()?,
            Allowance::Unlimited => return None,
        };
        let retry = [(header::RETRY_AFTER, limiter.wait()?.as_secs() + 1)];
        Some((StatusCode::TOO_MANY_REQUESTS, retry, "too many requests\n").into_response())
    }
}

fn unauthorized(request: &HeaderMap) -> Response {
    // A browser holds back an answer that says `Basic` while it asks for a password. The page could
    // then not tell a changed password from an exporter that hangs.
    let is_of_signed_in_page =
        request.contains_key("x-requested-with") && request.contains_key(header::AUTHORIZATION);
    let scheme = if is_of_signed_in_page { "Reload" } else { "Basic" };
    let challenge = [(header::WWW_AUTHENTICATE, format!("{scheme} realm=\"pmu-exporter\""))];
    (StatusCode::UNAUTHORIZED, challenge, "unauthorized\n").into_response()
}

impl AccessControl {
    pub fn new(config: WebConfig) -> Result<AccessControl, String> {
        Ok(AccessControl(Mutex::new(Arc::new(AccessRules::new(config)?))))
    }

    pub fn reload(&self, config: WebConfig) -> Result<(), String> {
        let (old, new) = (self.rules(), AccessRules::new(config)?);
        if old.tls.is_some() != new.tls.is_some() {
            return Err("turning TLS on or off takes a restart".into());
        }
        // A broken template could remove all users by mistake, and that would open the endpoint.
        if old.passwords.is_some() && new.passwords.is_none() {
            return Err("removing the last user takes a restart".into());
        }
        *lock(&self.0) = Arc::new(new);
        Ok(())
    }

    fn rules(&self) -> Arc<AccessRules> {
        lock(&self.0).clone()
    }

    pub(super) fn tls_acceptor(&self) -> Option<TlsAcceptor> {
        self.rules().tls.as_ref().map(ReloadingTls::acceptor)
    }
}

pub(super) async fn authorize(
    State((access, allowances)): State<(Arc<AccessControl>, Arc<Allowances>)>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let rules = access.rules();
    let rejection = match request.uri().path() {
        HEALTHY => None,
        path => {
            let allowance = allowances.get(path).copied().unwrap_or(Allowance::Scrapers);
            rules.rejection(request.headers(), &connection, allowance).await
        }
    };
    let mut response = match rejection {
        Some(rejection) => rejection,
        None => next.run(request).await,
    };
    response.headers_mut().extend(rules.headers.clone());
    response
}
