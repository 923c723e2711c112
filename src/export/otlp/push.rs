//! When to push, and when to try again. Sums are cumulative, so a push that is given up loses
//! nothing, and no queue is kept.

use super::transport::{PushError, Transport};
use super::{encode, resource};
use crate::config::OtlpConfig;
use crate::export::Reporter;
use crate::model::{OtlpState, ReadRequest};
use backon::{BackoffBuilder, ExponentialBuilder};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::resource::v1::Resource;
use std::time::{Duration, SystemTime};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A wrong `Retry-After` must not stop the pushes forever.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);
const MAX_REASON_CHARS: usize = 300;

struct PushSession<'a> {
    reporter: &'a Reporter,
    config: OtlpConfig,
    resource: Resource,
    started: SystemTime,
    /// Replaced after a failure, so that a connection that hangs is closed.
    transport: Option<Transport>,
    /// The end of the pause that the receiver has asked for.
    not_before: Instant,
    last_logged: Option<(String, Instant)>,
}

/// When the sender of `destination` is dropped, this pushes once more and returns.
pub async fn run(
    reporter: &Reporter,
    mut destination: watch::Receiver<Option<OtlpConfig>>,
    started: SystemTime,
) {
    let mut failures = 0;
    loop {
        let config = destination.borrow_and_update().clone();
        {
            let state = &mut reporter.service().otlp;
            failures = state.as_ref().map_or(failures, |state| state.failures);
            *state = config.as_ref().map(|config| OtlpState {
                endpoint: config.shown_url(),
                protocol: config.protocol.to_string(),
                failures,
                error: None,
            });
        }
        let mut session = config.map(|config| PushSession::new(reporter, config, started));
        let is_ending = match &mut session {
            Some(session) => tokio::select! {
                changed = destination.changed() => changed.is_err(),
                () = session.push_at_intervals() => true,
            },
            None => destination.changed().await.is_err(),
        };
        if let Some(session) = session.as_mut().filter(|_| is_ending) {
            session.push(ReadRequest::Fresh, Instant::now()).await;
        }
        if is_ending {
            return;
        }
    }
}

impl<'a> PushSession<'a> {
    fn new(reporter: &'a Reporter, config: OtlpConfig, started: SystemTime) -> PushSession<'a> {
        tracing::info!(endpoint = config.shown_url(), protocol = %config.protocol, "pushing over OTLP");
        let resource = resource::describe(&config.resource);
        PushSession {
            reporter,
            config,
            resource,
            started,
            transport: None,
            not_before: Instant::now(),
            last_logged: None,
        }
    }

    async fn push_at_intervals(&mut self) {
        loop {
            let next = Instant::now() + self.config.interval;
            self.push(ReadRequest::Recent, next).await;
            sleep_until(next.max(self.not_before)).await;
        }
    }

    /// No retry starts after `deadline`.
    async fn push(&mut self, reading: ReadRequest, deadline: Instant) {
        let Ok(report) = self.reporter.report(reading).await else { return };
        self.transport.take_if(|transport| transport.has_stale_certificates(&self.config));
        let mut error = None;
        for request in encode::requests(&report, self.resource.clone(), self.started) {
            match self.send_with_retries(&request, deadline).await {
                Ok(()) => {}
                Err(PushError { reason, retry_after: None }) => error = Some(reason),
                // The receiver is unavailable, so the remaining requests would fail too.
                Err(PushError { reason, .. }) => return self.publish_error(Some(reason)),
            }
        }
        self.publish_error(error);
    }

    async fn send_with_retries(
        &mut self,
        request: &ExportMetricsServiceRequest,
        deadline: Instant,
    ) -> Result<(), PushError> {
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(MAX_BACKOFF);
        let mut delays = backoff.with_jitter().without_max_times().build();
        loop {
            let Err(failure) = self.send(request).await else { return Ok(()) };
            self.reporter.service().otlp.iter_mut().for_each(|state| state.failures += 1);
            let Some(asked) = failure.retry_after else { return Err(failure) };
            (self.transport, self.not_before) = (None, Instant::now() + asked.min(MAX_RETRY_AFTER));
            let retry_at =
                self.not_before.max(Instant::now() + delays.next().unwrap_or(MAX_BACKOFF));
            if retry_at >= deadline {
                return Err(failure);
            }
            self.publish_error(Some(failure.reason));
            sleep_until(retry_at).await;
        }
    }

    async fn send(&mut self, request: &ExportMetricsServiceRequest) -> Result<(), PushError> {
        let transport = match self.transport.take() {
            Some(transport) => transport,
            None => Transport::new(&self.config).map_err(PushError::retryable)?,
        };
        let sent =
            tokio::time::timeout(self.config.timeout, transport.send(&self.config, request)).await;
        self.transport = Some(transport);
        sent.unwrap_or_else(|_| Err(PushError::retryable("no answer within the timeout")))
    }

    /// Logs a failure when it starts, and at most once a minute when its cause changes.
    fn publish_error(&mut self, error: Option<String>) {
        let error = error.map(|reason| self.without_secrets(reason));
        match (&error, &self.last_logged) {
            (Some(reason), Some((old, at)))
                if reason == old || at.elapsed() < Duration::from_mins(1) => {}
            (Some(reason), _) => {
                tracing::warn!(
                    endpoint = self.config.shown_url(),
                    reason,
                    "an OTLP push has failed"
                );
                self.last_logged = Some((reason.clone(), Instant::now()));
            }
            (None, _) => {
                _ = self.last_logged.take().inspect(|_| tracing::info!("OTLP pushes succeed again"))
            }
        }
        self.reporter.service().otlp.iter_mut().for_each(|state| state.error = error.clone());
    }

    /// Removes the headers' values, because a receiver may quote the token that it refuses.
    fn without_secrets(&self, mut reason: String) -> String {
        for value in self.config.headers.values() {
            let value = String::from_utf8_lossy(value.as_bytes());
            value.split_whitespace().for_each(|word| reason = reason.replace(word, "***"));
        }
        reason.chars().take(MAX_REASON_CHARS).collect()
    }
}
