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
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use std::sync::{Arc, Mutex};
use tokio_rustls::TlsAcceptor;

/// Holds the current rules, which a reload replaces.
pub struct AccessControl(Mutex<Arc<AccessRules>>);

struct AccessRules {
    tls: Option<ReloadingTls>,
    passwords: Option<Passwords>,
    limiter: Option<DefaultDirectRateLimiter>,
    headers: HeaderMap,
}

impl AccessRules {
    fn new(
        WebConfig { tls, headers, users, rate_limit }: WebConfig,
    ) -> Result<AccessRules, String> {
        let quota = rate_limit
            .and_then(|(interval, burst)| Some(Quota::with_period(interval)?.allow_burst(burst)));
        Ok(AccessRules {
            tls: tls.map(ReloadingTls::new).transpose()?,
            passwords: Passwords::new(users),
            limiter: quota.map(RateLimiter::direct),
            headers,
        })
    }

    async fn rejection(&self, headers: &HeaderMap, connection: &Connection) -> Option<Response> {
        if let Some(passwords) = &self.passwords
            && !passwords.accept(headers, connection.peer).await
        {
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"pmu-exporter\"")];
            return Some((StatusCode::UNAUTHORIZED, challenge, "unauthorized\n").into_response());
        }
        // The password comes first, so that other clients cannot use up the scraper's rate limit.
        let is_too_soon = self.limiter.as_ref().is_some_and(|limiter| limiter.check().is_err());
        is_too_soon.then(|| (StatusCode::TOO_MANY_REQUESTS, "too many requests\n").into_response())
    }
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
    State(access): State<Arc<AccessControl>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let rules = access.rules();
    let rejection = match request.uri().path() {
        HEALTHY => None,
        _ => rules.rejection(request.headers(), &connection).await,
    };
    let mut response = match rejection {
        Some(rejection) => rejection,
        None => next.run(request).await,
    };
    response.headers_mut().extend(rules.headers.clone());
    response
}
