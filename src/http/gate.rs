//! The web config in force: TLS, passwords, the rate limit and extra headers.

use super::connections::Connection;
use super::passwords::Passwords;
use super::tls::Tls;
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

pub struct Gate(Mutex<Arc<Rules>>);

struct Rules {
    tls: Option<Tls>,
    passwords: Option<Passwords>,
    limiter: Option<DefaultDirectRateLimiter>,
    headers: HeaderMap,
}

impl Rules {
    fn new(WebConfig { tls, headers, users, rate_limit }: WebConfig) -> Result<Rules, String> {
        let quota = rate_limit
            .and_then(|(interval, burst)| Some(Quota::with_period(interval)?.allow_burst(burst)));
        Ok(Rules {
            tls: tls.map(Tls::new).transpose()?,
            passwords: Passwords::new(users),
            limiter: quota.map(RateLimiter::direct),
            headers,
        })
    }

    async fn refusal(&self, headers: &HeaderMap, connection: &Connection) -> Option<Response> {
        if let Some(passwords) = &self.passwords
            && !passwords.accept(headers, connection.peer).await
        {
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"pmu-exporter\"")];
            return Some((StatusCode::UNAUTHORIZED, challenge, "unauthorized\n").into_response());
        }
        // After the password, or strangers could use up the scraper's share.
        let is_too_soon = self.limiter.as_ref().is_some_and(|limiter| limiter.check().is_err());
        is_too_soon.then(|| (StatusCode::TOO_MANY_REQUESTS, "too many requests\n").into_response())
    }
}

impl Gate {
    pub fn new(config: WebConfig) -> Result<Gate, String> {
        Ok(Gate(Mutex::new(Arc::new(Rules::new(config)?))))
    }

    pub fn change(&self, config: WebConfig) -> Result<(), String> {
        let (old, new) = (self.rules(), Rules::new(config)?);
        if old.tls.is_some() != new.tls.is_some() {
            return Err("turning TLS on or off takes a restart".into());
        }
        // A template that came out empty looks the same.
        if old.passwords.is_some() && new.passwords.is_none() {
            return Err("removing the last user takes a restart".into());
        }
        *lock(&self.0) = Arc::new(new);
        Ok(())
    }

    fn rules(&self) -> Arc<Rules> {
        lock(&self.0).clone()
    }

    pub(super) fn tls_acceptor(&self) -> Option<TlsAcceptor> {
        self.rules().tls.as_ref().map(Tls::acceptor)
    }
}

pub(super) async fn admit(
    State(gate): State<Arc<Gate>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let rules = gate.rules();
    let refusal = match request.uri().path() {
        HEALTHY => None,
        _ => rules.refusal(request.headers(), &connection).await,
    };
    let mut response = match refusal {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    response.headers_mut().extend(rules.headers.clone());
    response
}
