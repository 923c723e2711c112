//! When to push, and when to try again. Sums are cumulative, and the series of an ended cgroup stays
//! until it is delivered. So a push that is given up loses nothing, and no queue is kept.

use super::answer::{Outcome, PushError, Remark};
use super::outcomes::Outcomes;
use super::requests::requests;
use super::transport::Transport;
use crate::config::OtlpConfig;
use crate::export::Reporter;
use crate::model::{OtlpState, ReadRequest};
use backon::{BackoffBuilder, ExponentialBuilder};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use std::pin::pin;
use std::time::{Duration, SystemTime};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A wrong `Retry-After` must not stop the pushes forever.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

struct PushSession<'a> {
    reporter: &'a Reporter,
    config: OtlpConfig,
    outcomes: Outcomes<'a>,
    started: SystemTime,
    /// Replaced after a failure, so that a connection that hangs is closed.
    transport: Option<Transport>,
    /// The end of the pause that the receiver has asked for.
    not_before: Instant,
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
                ..Default::default()
            });
            let until = &mut *reporter.delivered_until();
            *until = config.as_ref().map(|_| until.unwrap_or_else(std::time::Instant::now));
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
            session.push(ReadRequest::fresh(), Instant::now()).await;
        }
        if is_ending {
            return;
        }
    }
}

impl<'a> PushSession<'a> {
    fn new(reporter: &'a Reporter, config: OtlpConfig, started: SystemTime) -> PushSession<'a> {
        tracing::info!(endpoint = config.shown_url(), protocol = %config.protocol, "pushing over OTLP");
        let (outcomes, not_before) = (Outcomes::new(reporter, &config), Instant::now());
        PushSession { reporter, config, outcomes, started, transport: None, not_before }
    }

    async fn push_at_intervals(&mut self) {
        loop {
            let next = Instant::now() + self.config.interval;
            self.push(ReadRequest::recent(), next).await;
            sleep_until(next.max(self.not_before)).await;
        }
    }

    /// No retry starts after `deadline`.
    async fn push(&mut self, reading: ReadRequest, deadline: Instant) {
        let Ok(report) = self.reporter.report(reading).await else { return };
        self.transport.take_if(|transport| transport.has_stale_certificates(&self.config));
        let limit = self.config.export_timeout.unwrap_or(Duration::MAX);
        let requests = requests(&report, &self.config, self.started);
        match timeout(limit, self.send_all(requests, deadline)).await {
            Ok(true) => {
                let begun = report.snapshot.read_at - report.snapshot.read_duration;
                *self.reporter.delivered_until() = Some(begun);
            }
            Ok(false) => {}
            Err(_) => {
                self.outcomes.count_failure();
                let reason = "the push did not end within OTEL_METRIC_EXPORT_TIMEOUT";
                self.outcomes.set_error(Some(Remark::own(reason)));
            }
        }
    }

    /// Returns whether the receiver has taken all.
    async fn send_all(
        &mut self,
        requests: impl Iterator<Item = ExportMetricsServiceRequest>,
        deadline: Instant,
    ) -> bool {
        let (mut error, mut warning) = (None, None);
        for request in requests {
            match self.send_with_retries(&request, deadline).await {
                Ok(of_request) => warning = warning.or(of_request),
                Err(PushError { reason, retry_after }) => {
                    error = Some(reason);
                    // The receiver is unavailable, so the remaining requests would fail too.
                    if retry_after.is_some() {
                        break;
                    }
                }
            }
        }
        let is_delivered = error.is_none();
        self.outcomes.set_error(error);
        self.outcomes.set_warning(warning);
        is_delivered
    }

    async fn send_with_retries(
        &mut self,
        request: &ExportMetricsServiceRequest,
        deadline: Instant,
    ) -> Outcome {
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(MAX_BACKOFF);
        let mut delays = backoff.with_jitter().without_max_times().build();
        loop {
            let failure = match self.send(request).await {
                Ok(warning) => return Ok(warning),
                Err(failure) => failure,
            };
            self.outcomes.count_failure();
            let Some(asked) = failure.retry_after else { return Err(failure) };
            (self.transport, self.not_before) = (None, Instant::now() + asked.min(MAX_RETRY_AFTER));
            let retry_at =
                self.not_before.max(Instant::now() + delays.next().unwrap_or(MAX_BACKOFF));
            if retry_at >= deadline {
                return Err(failure);
            }
            self.outcomes.set_error(Some(failure.reason));
            sleep_until(retry_at).await;
        }
    }

    async fn send(&mut self, request: &ExportMetricsServiceRequest) -> Outcome {
        let transport = match self.transport.take() {
            Some(transport) => transport,
            None => Transport::new(&self.config).map_err(PushError::retryable)?,
        };
        let outcome = {
            let mut sending = pin!(transport.send(&self.config, request));
            match timeout(self.config.timeout.unwrap_or(self.config.interval), &mut sending).await {
                Ok(outcome) => outcome,
                Err(_) if self.config.timeout.is_some() => {
                    Err(PushError::retryable("no answer within the timeout"))
                }
                Err(_) => {
                    let warning = "no answer within the interval; with a timeout of 0, later \
                                   pushes wait for it";
                    self.outcomes.set_warning(Some(Remark::own(warning)));
                    sending.await
                }
            }
        };
        self.transport = Some(transport);
        outcome
    }
}
