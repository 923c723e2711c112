//! What has changed in a workload since an earlier window.

use crate::derive::{History, Span};
use crate::diagnose::{Change, Usage};
use crate::stored::samples::Range;
use crate::stored::time::{Moment, Window, length};
use crate::stored::{Failure, Server, Store, both};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Comparison {
    /// All of the workload, whatever its pods were called.
    pub workload: String,
    pub now: Window,
    pub then: Window,
    #[serde(flatten)]
    pub change: Change,
}

/// Of one window.
struct Side {
    usage: Usage,
    nodes: usize,
    cpu_types: BTreeSet<String>,
}

impl Server {
    pub(super) fn compare(
        &self,
        store: &Store,
        name: &str,
        now: Span,
        end: Moment,
    ) -> Result<Comparison, Failure> {
        let then = Span { start: end.0 - now.seconds(), end: end.0 };
        let earlier = || self.at(then)?.side(name, then);
        let (old, new) = both(earlier, || store.side(name, now))
            .map_err(|failure| Failure(format!("--compare: {failure}")))?;
        let mut change = Change::between(&old.usage, &new.usage);
        if old.nodes != new.nodes {
            change
                .findings
                .push(format!("The number of its nodes went from {} to {}.", old.nodes, new.nodes));
        }
        if old.cpu_types != new.cpu_types && !old.cpu_types.is_empty() && !new.cpu_types.is_empty()
        {
            let [old, new] = [old, new].map(|side| Vec::from_iter(side.cpu_types).join(" and "));
            change.findings.push(format!("It ran on {old}, and now runs on {new}."));
        }
        if now.overlap(then).is_some_and(|both| both.seconds() > now.seconds() / 10.0) {
            change
                .findings
                .push("The windows overlap, which makes any change look smaller.".into());
        }
        Ok(Comparison { workload: name.into(), now: now.into(), then: then.into(), change })
    }
}

impl Store<'_> {
    fn side(&self, name: &str, window: Span) -> Result<Side, Failure> {
        let subject = self.find(name, window)?;
        let places = Vec::from_iter(&subject.places);
        let mut range = Range::of(places.iter().copied(), window, window);
        range.is_for_rates = true;
        let nodes = Vec::from_iter(places.iter().flat_map(|place| &place.nodes));
        let samples = || self.samples(&subject.matchers, &places, range, window);
        let (cpu_types, stored) = both(|| self.cpu_types(&nodes, window), samples)?;
        let all = places.iter().zip(stored.into_iter().map(History::new));
        let (places, histories): (Vec<&&_>, Vec<_>) =
            all.filter(|(_, of)| of.used(window).is_some()).unzip();
        let scrape_intervals = histories.iter().filter_map(History::scrape_interval);
        let at_most =
            subject.places.iter().map(|place| place.scrape_interval).fold(f64::MAX, f64::min);
        let scrape_interval = scrape_intervals.reduce(f64::max).unwrap_or(at_most);
        let usage = Usage::of(&histories, &subject.name, window, scrape_interval).map_err(|needed| {
            let (window, needed) = (Window::from(window), length(needed));
            Failure(format!("{name} has too few samples from {window} to tell a change from noise. It must have run for {needed} of --duration"))
        })?;
        // An ended pod's series stay for a while.
        let ran = places.iter().zip(&histories).filter(|(_, history)| history.has_risen(window));
        let places = Vec::from_iter(ran.map(|(place, _)| place));
        let nodes = places.iter().flat_map(|place| &place.nodes);
        Ok(Side {
            usage,
            nodes: places.len(),
            cpu_types: nodes.filter_map(|n| cpu_types.get(n).cloned()).collect(),
        })
    }
}
