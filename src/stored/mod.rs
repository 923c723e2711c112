//! Asks a Prometheus, or a server with its API, about the past and about the fleet.
//!
//! The server's sums only pick and list workloads. Each verdict is given on one's own samples.

mod api;
mod candidates;
pub mod inquiry;
mod lookup;
mod names;
mod nodes;
mod promql;
mod samples;
mod subject;
mod sums;
pub mod time;

use crate::client::TlsFlags;
use crate::derive::Span;
use crate::diagnose::{CPU_TIME, Refusal};
use crate::model::CompactSort;
use api::{Api, Found};
use names::{Names, Scope};
use promql::Matcher;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;
use time::{Moment, Window};

use names::Node;

const WINDOW: Duration = Duration::from_mins(5);
/// A workload is found by the series of the first of these that a server has.
const ANCHORS: [&str; 5] = [CPU_TIME, "cycles", "instructions", "context_switches", "page_faults"];
/// So many queries run at a time.
const AT_ONCE: usize = 4;
/// In seconds. Names are looked for so far around a window, to say where a workload is.
const AROUND: f64 = 86400.0;

#[derive(clap::Args, Clone)]
pub struct PrometheusFlags {
    /// Read stored metrics from this Prometheus, or a server with its API:
    /// http[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX]
    #[arg(long, value_name = "URL", group = "server")]
    pub prometheus: Option<String>,
    /// The window's end: RFC 3339, a local time such as 03:12, or an age such as 40m [default: now]
    #[arg(long, value_name = "TIME", requires = "prometheus", conflicts_with = "url")]
    #[arg(value_parser = Moment::parse, allow_hyphen_values = true)]
    pub at: Option<Moment>,
    /// Take only the series with these labels, as in cluster="eu"; may be repeated
    #[arg(
        long = "match",
        value_name = "SELECTOR",
        requires = "prometheus",
        conflicts_with = "url"
    )]
    #[arg(value_parser = parse_labels)]
    pub labels: Vec<Matchers>,
    /// Send this header, as in 'X-Scope-OrgID: shop'; may be repeated
    #[arg(
        long = "prometheus.header",
        value_name = "HEADER",
        requires = "prometheus",
        conflicts_with = "url"
    )]
    pub headers: Vec<String>,
    /// Send the bearer token in this file
    #[arg(
        long = "prometheus.token-file",
        value_name = "FILE",
        requires = "prometheus",
        conflicts_with = "url"
    )]
    pub token_file: Option<PathBuf>,
    /// How long to wait for one query
    #[arg(
        long = "prometheus.timeout",
        value_name = "DURATION",
        requires = "prometheus",
        conflicts_with = "url"
    )]
    #[arg(default_value = "2m", value_parser = parse_timeout)]
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Matchers(Vec<Matcher>);

fn parse_labels(text: &str) -> Result<Matchers, String> {
    Matcher::parse_list(text).map(Matchers)
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let range = Duration::from_millis(1)..=Duration::from_hours(1);
    Some(timeout).filter(|t| range.contains(t)).ok_or("a timeout is from 1ms to 1h".into())
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        Failure(refusal.to_string())
    }
}

pub struct Server {
    api: Api,
    /// Those of `--match`.
    matchers: Vec<Matcher>,
}

/// A server, and the names that it has at about one time.
struct Store<'a> {
    api: &'a Api,
    matchers: &'a [Matcher],
    names: Names,
    /// The event by whose series a workload is found.
    anchor: &'static str,
}

impl PrometheusFlags {
    pub fn window(&self, duration: Option<Duration>) -> Span {
        let end = self.at.unwrap_or_else(Moment::now).0;
        Span { start: end - duration.unwrap_or(WINDOW).as_secs_f64(), end }
    }
}

impl Server {
    /// It asks nothing yet, so an error is the user's.
    pub fn new(url: &str, flags: &PrometheusFlags, tls: &TlsFlags) -> Result<Server, String> {
        let matchers = flags.labels.iter().flat_map(|some| some.0.clone()).collect();
        Ok(Server { api: Api::new(url, flags, tls)?, matchers })
    }

    pub fn host(&self) -> &str {
        self.api.host()
    }

    pub fn queries_answered(&self) -> usize {
        self.api.answered()
    }

    fn at(&self, window: Span) -> Result<Store<'_>, Failure> {
        let list = |route| self.api.names(route, around(window));
        let (metrics, labels) =
            both(|| list("/api/v1/label/__name__/values"), || list("/api/v1/labels"))?;
        let names = Names::new(metrics, labels);
        let anchor = ANCHORS.into_iter().find(|event| !names.scopes(event).is_empty());
        let anchor = anchor.ok_or_else(|| {
            let (host, window) = (self.host(), Window::from(window));
            let warnings = self.api.take_warnings().into_iter().map(|text| format!(". {text}"));
            Failure(format!(
                "{host} has no pmu_cgroup_task_clock_seconds_total within a day of {window}; see that it scrapes the exporter{}",
                String::from_iter(warnings)
            ))
        })?;
        Ok(Store { api: &self.api, matchers: &self.matchers, names, anchor })
    }
}

fn around(window: Span) -> Span {
    Span {
        start: window.start - AROUND,
        end: (window.end + AROUND).min(Moment::now().0).max(window.end),
    }
}

impl Store<'_> {
    /// `None` if the server has none of these metrics.
    fn select(
        &self,
        metrics: impl IntoIterator<Item: AsRef<str>>,
        more: &[Matcher],
    ) -> Option<String> {
        let name = self.names.metrics(metrics)?;
        Some(promql::selector([&name].into_iter().chain(self.matchers).chain(more)))
    }

    /// For what is not a workload's own, and so lacks its labels.
    fn select_on_node(
        &self,
        metrics: impl IntoIterator<Item: AsRef<str>>,
        more: &[Matcher],
    ) -> Option<String> {
        let name = self.names.metrics(metrics)?;
        let of_node = self.matchers.iter().filter(|matcher| !names::is_of_workload(&matcher.label));
        Some(promql::selector([&name].into_iter().chain(of_node).chain(more)))
    }

    /// `term` of an event's series. Aggregates repeat the cgroups' work, so they serve only a node
    /// without series of cgroups.
    fn of_event(
        &self,
        event: &str,
        more: &[Matcher],
        term: impl Fn(String) -> String,
    ) -> Option<String> {
        let of_scope = |scope: Scope| self.select([scope.metric(event)], more).map(&term);
        let terms = Vec::from_iter(self.names.scopes(event).into_iter().filter_map(of_scope));
        let between = format!(" or on {} ", self.list(self.names.of_node()));
        (!terms.is_empty()).then(|| format!("({})", terms.join(&between)))
    }

    fn list(&self, labels: Vec<String>) -> String {
        promql::label_list(labels.iter().map(String::as_str))
    }

    /// Nothing is found of what the server does not have.
    fn query(&self, query: Option<String>, at: f64) -> Result<Vec<Found>, Failure> {
        query.map_or(Ok(Vec::new()), |query| self.api.query(&query, at))
    }
}

/// The results are in the order of the items. After a failure no more work is begun.
fn at_once<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R, Failure> + Sync,
) -> Result<Vec<R>, Failure> {
    let items = Vec::from_iter(items);
    let (threads, queue) = (items.len().min(AT_ONCE), Mutex::new(items.into_iter().enumerate()));
    let next = || crate::model::lock(&queue).next();
    let run = || {
        let results = std::iter::from_fn(next).map(|(index, item)| Ok((index, work(item)?)));
        let results = results.collect::<Result<Vec<_>, Failure>>();
        results.inspect_err(|_| std::iter::from_fn(next).for_each(drop))
    };
    let mut results = Vec::new();
    std::thread::scope(|scope| {
        for thread in Vec::from_iter((0..threads).map(|_| scope.spawn(run))) {
            results.extend(thread.join().expect("a query does not panic")?);
        }
        Ok::<_, Failure>(())
    })?;
    results.order_by_key(|result| result.0);
    Ok(results.into_iter().map(|result| result.1).collect())
}

/// Runs both at the same time.
fn both<A: Send, B>(
    first: impl FnOnce() -> Result<A, Failure> + Send,
    second: impl FnOnce() -> Result<B, Failure>,
) -> Result<(A, B), Failure> {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        Ok((first.join().expect("a query does not panic")?, second?))
    })
}
