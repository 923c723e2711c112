//! Tells the operator how pushes fare: in the log, in the metrics and on the status page.

use super::answer::Remark;
use crate::config::OtlpConfig;
use crate::export::Reporter;
use crate::model::{OtlpState, Secrets};
use std::time::{Duration, Instant};

const MAX_QUOTED_CHARS: usize = 300;
const MIN_DISTINCT_SECRET_BYTES: usize = 8;

pub struct Outcomes<'a> {
    reporter: &'a Reporter,
    endpoint: String,
    secrets: Secrets,
    error: LastLogged,
    warning: LastLogged,
}

#[derive(Default)]
struct LastLogged(Option<(String, Instant)>);

impl LastLogged {
    /// A text is logged when it first comes, and at most once a minute when it changes.
    fn is_due(&mut self, text: &str) -> bool {
        let has_aged = |at: &Instant| at.elapsed() >= Duration::from_mins(1);
        let is_due = self.0.as_ref().is_none_or(|(old, at)| old != text && has_aged(at));
        if is_due {
            self.0 = Some((text.to_owned(), Instant::now()));
        }
        is_due
    }
}

impl<'a> Outcomes<'a> {
    pub fn new(reporter: &'a Reporter, config: &OtlpConfig) -> Outcomes<'a> {
        let (error, warning) = Default::default();
        Outcomes {
            reporter,
            endpoint: config.shown_url(),
            secrets: Secrets::of_request(
                config.headers.values(),
                config.url.query(),
                MIN_DISTINCT_SECRET_BYTES,
            ),
            error,
            warning,
        }
    }

    pub fn count_failure(&self) {
        self.update(|state| state.failures += 1);
    }

    pub fn set_error(&mut self, error: Option<Remark>) {
        let error = error.map(|error| self.text_of(error));
        match &error {
            Some(reason) if self.error.is_due(reason) => {
                tracing::warn!(endpoint = self.endpoint, reason, "an OTLP push has failed");
            }
            None if self.error.0.take().is_some() => tracing::info!("OTLP pushes succeed again"),
            _ => {}
        }
        self.update(|state| state.error = error);
    }

    pub fn set_warning(&mut self, warning: Option<Remark>) {
        let warning = warning.map(|warning| self.text_of(warning));
        if let Some(reason) = warning.as_ref().filter(|reason| self.warning.is_due(reason)) {
            tracing::warn!(endpoint = self.endpoint, reason, "an OTLP push has a warning");
        }
        self.update(|state| state.warning = warning);
    }

    fn update(&self, change: impl FnOnce(&mut OtlpState)) {
        self.reporter.service().otlp.as_mut().map(change);
    }

    fn text_of(&self, Remark { own_words, quoted }: Remark) -> String {
        let quoted = self.secrets.hidden_in(&quoted);
        let one_line = Vec::from_iter(quoted.split_whitespace()).join(" ");
        let quoted = String::from_iter(one_line.chars().take(MAX_QUOTED_CHARS));
        format!("{own_words} {quoted}").trim_end_matches([' ', ':']).to_owned()
    }
}
