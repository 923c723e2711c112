//! Has the server find the series that a name may stand for.

use super::names::{self, Scope, own_labels};
use super::promql::{Matcher, duration, either, escaped};
use super::subject::{Sighted, Subject};
use super::time::{Moment, Window};
use super::{Failure, Store, around};
use crate::derive::{Row, Span};
use crate::diagnose::{Refusal, meaning, process_id};
use crate::model::workload::{LABEL_NAMES, workload_of};
use std::collections::BTreeSet;

/// In seconds. A shorter window may lie between two scrapes, and then gets another error.
const LEAST_LOOKED_AT: f64 = 300.0;
/// Of the series that a container's name fits, and of the names from which a near one is offered.
const MOST_LOOSE_FITS: usize = 500;
const MOST_NAMES: usize = 20_000;
const MOST_BYTES_IN_NAME: usize = 4096;
/// In seconds. So exactly it is said when a workload was there.
const ROUGHLY: f64 = 300.0;
const OF_OTHERS: [&str; 7] =
    ["unit", "vm", "machine", "slurm_job", "nomad_task", "nomad_alloc", "uid"];

impl Store<'_> {
    pub fn find(&self, typed: &str, window: Span) -> Result<Subject, Failure> {
        if typed.len() > MOST_BYTES_IN_NAME {
            return Err(Failure(format!("a name has at most {MOST_BYTES_IN_NAME} bytes")));
        }
        let lengths = [window.seconds()]
            .into_iter()
            .chain(Some(LEAST_LOOKED_AT).filter(|&least| least > window.seconds()));
        for seconds in lengths {
            if let Some(subject) = self.find_within(typed, seconds, window.end)? {
                return Ok(subject);
            }
        }
        Err(self.not_found(typed, window)?)
    }

    fn find_within(&self, typed: &str, seconds: f64, end: f64) -> Result<Option<Subject>, Failure> {
        let look = |query| self.query(query, end).map(Sighted::new);
        let sighted = look(self.samples_of_any(&self.exact_fits(typed), seconds))?;
        match sighted.named(typed) {
            Ok((name, own)) => return Ok(Some(sighted.subject(name, &own, seconds))),
            Err(Refusal::NoSuchTarget(_)) => {}
            Err(other) => return Err(other.into()),
        }
        // Under `aggregate.only`, a workload stands for its pods.
        let (namespace, pod) = typed.rsplit_once('/').unwrap_or(("", typed));
        let whole = [namespace, workload_of(pod)].join("/");
        let whole = sighted.named(whole.trim_start_matches("pod/").trim_start_matches('/'));
        let is_summed = |n: &usize| names::scope_of(&sighted.series[*n].labels) == Scope::Aggregate;
        if let Some((name, own)) = whole.ok().filter(|(_, own)| own.iter().all(is_summed)) {
            let note =
                Some(format!("Only sums of pods are stored, so this is all of {name} there."));
            return Ok(Some(Subject { note, ..sighted.subject(name, &own, seconds) }));
        }
        let by_container = self.each_spelling(&["container"], typed);
        let loose = self.samples_of_any(&by_container, seconds);
        let sighted = look(loose.map(|all| format!("topk({MOST_LOOSE_FITS},{all})")))?;
        match sighted.named(typed) {
            // Its full name brings its other series, and its replicas.
            Ok((name, _)) if name != typed => self.find_within(&name, seconds, end),
            Err(Refusal::Ambiguous(several)) => Err(Failure(several)),
            _ => Ok(None),
        }
    }

    fn each_spelling(&self, labels: &[&str], value: &str) -> Vec<Matcher> {
        let spellings = self.names.spellings(labels).into_iter().filter(|_| !value.is_empty());
        spellings.map(|label| Matcher::is(&label, value)).collect()
    }

    /// Any series that the name may mean has one of these labels.
    fn exact_fits(&self, typed: &str) -> Vec<Matcher> {
        let id = typed.split_once("://").map_or(typed, |(_, id)| id);
        let mut fits = self.each_spelling(&OF_OTHERS, typed);
        for part in id.rsplit('/').take(2).filter(|_| !typed.starts_with('/')) {
            fits.extend(self.each_spelling(&["pod", "workload"], part));
            fits.extend(self.each_spelling(&["workload"], workload_of(part)));
        }
        // systemd escapes a dash. With a literal in it, a server need not try a pattern on all paths.
        let path = typed.trim_matches('/');
        for spelling in BTreeSet::from([path.to_owned(), path.replace('-', r"\x2d")]) {
            let pattern = format!(r".*/{}(\.service|\.scope|\.slice)?", escaped(&spelling));
            fits.push(Matcher::fits("cgroup", &pattern));
        }
        if id.len() >= 4 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let labels = self.names.spellings(["container_id"]);
            fits.extend(labels.iter().map(|label| Matcher::fits(label, &format!("{id}.*"))));
        }
        fits.dedup();
        fits
    }

    /// How many each series has.
    fn samples_of_any(&self, fits: &[Matcher], seconds: f64) -> Option<String> {
        let metrics = [Scope::Cgroup, Scope::Aggregate].map(|scope| scope.metric(self.anchor));
        let selectors =
            fits.iter().filter_map(|fit| self.select(&metrics, std::slice::from_ref(fit)));
        let counts = Vec::from_iter(
            selectors.map(|s| format!("count_over_time({s}[{}])", duration(seconds))),
        );
        (!counts.is_empty()).then(|| either(counts))
    }

    fn not_found(&self, typed: &str, window: Span) -> Result<Failure, Failure> {
        if typed.starts_with("pid:") && process_id(typed).is_some() {
            return Ok(Failure("no process ids are stored; name its unit, pod or cgroup".into()));
        }
        if let Some(elsewhen) = self.elsewhen(typed, window)? {
            return Ok(elsewhen);
        }
        let range = duration(window.seconds().max(LEAST_LOOKED_AT));
        let list = |labels: &[&str], which: Matcher| {
            let by = self.list(self.names.spellings(labels));
            let term = |selector| format!("group by {by} (last_over_time({selector}[{range}]))");
            self.of_event(self.anchor, &[which], term)
                .map(|all| format!("topk({MOST_NAMES},{all})"))
        };
        let of_pods = list(&["namespace", "workload"], Matcher::is_not("workload", ""));
        let of_others = list(&[&OF_OTHERS[..], &["cgroup"]].concat(), Matcher::is("workload", ""));
        let known = self.query(Some(either(of_pods.into_iter().chain(of_others))), window.end)?;
        let rows = known.iter().map(|found| own_labels(&found.labels, &BTreeSet::new()));
        let rows = Vec::from_iter(rows.map(|labels| Row { labels, ..Row::default() }));
        let (window, warnings) = (Window::from(window), self.api.take_warnings().join(" "));
        let said = match meaning(typed, &rows) {
            _ if rows.is_empty() && !self.matchers.is_empty() => "no workload fits --match".into(),
            _ if rows.is_empty() => "no workload has a sample".into(),
            Err(refusal) => refusal.to_string(),
            Ok((name, _)) => format!("{typed:?} is not found, but {name} is"),
        };
        Ok(Failure(format!("from {window}, {said} {warnings}").trim_end().into()))
    }

    /// The error for a workload that was there at another time, if it was.
    fn elsewhen(&self, typed: &str, window: Span) -> Result<Option<Failure>, Failure> {
        let Some(query) = self.samples_of_any(&self.exact_fits(typed), ROUGHLY) else {
            return Ok(None);
        };
        let Span { start, end } = around(window);
        // One of the steps is at the end, so that a pod that has just begun is found.
        let span = Span { start: end - ((end - start) / ROUGHLY).ceil() * ROUGHLY, end };
        let by = self.list(self.names.spellings(LABEL_NAMES));
        let query = format!("topk({MOST_LOOSE_FITS},group by {by} ({query}))");
        let sighted = Sighted::new(self.api.query_range(&query, span, ROUGHLY)?);
        let Ok((name, own)) = sighted.named(typed) else { return Ok(None) };
        let times = own.iter().flat_map(|&n| &sighted.series[n].samples).map(|sample| sample.0);
        let (first, last) = (times.clone().fold(end, f64::min), times.fold(start, f64::max));
        let there = Window { start: Moment(first - ROUGHLY), end: Moment(last) };
        Ok(Some(Failure(format!(
            "{name} has no samples from {}. It has some from about {there}; give a time in that with --at, or a longer --duration",
            Window::from(window)
        ))))
    }
}
