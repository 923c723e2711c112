//! Has the server pick the series that may be held back.

use super::names::{Node, Scope, WITHIN_CGROUP};
use super::nodes::STATUS;
use super::promql::{Matcher, duration, either, side_by_side};
use super::time::Moment;
use super::{Failure, Found, Store, at_once};
use crate::derive::Span;
use crate::diagnose::CPU_TIME;
use crate::diagnose::course::{LONGEST_JUDGED_WHOLE, STRETCH};
use crate::diagnose::screen::*;
use crate::model::CompactSort;
use crate::model::workload::LABEL_NAMES;

/// Of one query, and of one workload in it, so that a DaemonSet does not crowd out all others.
const MOST: usize = 2000;
pub const MOST_OF_A_WORKLOAD: usize = 10;

const CAUSES: &str = "workload:pmu_cause:ratio_rate5m";
const JUDGED: &str = "workload:pmu_cpu_seconds:rate5m";
/// In seconds: the rules' window, and how often they run.
const RULE_WINDOW: f64 = 300.0;
const RULE_INTERVAL: f64 = 60.0;
/// Those of the target that the rules keep.
const KEPT_BY_RULES: [&str; 7] =
    ["job", "instance", "node", "cluster", "namespace", "pod", "workload"];

/// The writer of the queries for one window.
struct Screen<'a> {
    store: &'a Store<'a>,
    matchers: &'a [Matcher],
    window: Span,
    /// Of each rate.
    seconds: f64,
}

impl Store<'_> {
    /// Each with about its worst share, the highest first. A series can be there several times.
    pub fn candidates(
        &self,
        matchers: &[Matcher],
        window: Span,
        has_rules: bool,
    ) -> Result<Vec<Found>, Failure> {
        let is_long = window.seconds() > LONGEST_JUDGED_WHOLE;
        let seconds = if is_long { STRETCH } else { window.seconds() };
        let screen = Screen { store: self, matchers, window, seconds };
        // The rules need an hour's past to see a fall in IPC, and `why` does not.
        let of_counters = match has_rules {
            // At each step of a long window, that would cost more than the rules save.
            true if is_long => Vec::new(),
            true => vec![screen.lower_ipc()],
            false => {
                vec![screen.losses(), screen.lower_ipc(), screen.long_waits(), screen.stalls()]
            }
        };
        let of_counters =
            of_counters.into_iter().map(|shares| (window.end, shares.map(|s| screen.worst(s))));
        let of_rules = has_rules.then(|| screen.recorded());
        let of_workload = self.list(
            [self.names.spellings(["namespace", "workload"]), vec!["pmu_path".into()]].concat(),
        );
        let found = at_once(of_counters.chain(of_rules), |(at, shares)| {
            let first = |shares| {
                // What is in no pod has its path for a name.
                let named = format!(r#"label_replace({shares},"pmu_path","$1","cgroup","(.*)")"#);
                let named = format!(r#"label_replace({named},"pmu_path","","workload",".+")"#);
                format!("topk({MOST},topk by {of_workload} ({MOST_OF_A_WORKLOAD},{named}))")
            };
            self.query(shares.map(first), at)
        })?;
        let mut found = Vec::from_iter(found.into_iter().flatten());
        found.order_by(|a, b| b.value().total_cmp(&a.value()).then(a.labels.cmp(&b.labels)));
        Ok(found)
    }

    /// The nodes that have two samples of a workload in the window, each with its number of cgroups.
    pub fn census(&self, window: Span) -> Result<Vec<(Node, usize)>, Failure> {
        let of_series = [self.names.of_node(), self.names.spellings(LABEL_NAMES)].concat();
        let (by, each) = (self.list(self.names.of_node()), self.list(of_series));
        let range = duration(window.seconds());
        let count =
            |s| format!("count by {by} (group by {each} (count_over_time({s}[{range}]) > 1))");
        let found = self.query(self.of_event(self.anchor, &[], count), window.end)?;
        Ok(found.iter().map(|found| (Node::of(&found.labels), found.value() as usize)).collect())
    }

    /// On how many nodes the recording rules have judged all of the window.
    pub fn nodes_with_rules(&self, window: Span) -> Result<usize, Failure> {
        let is_kept = |matcher: &Matcher| KEPT_BY_RULES.contains(&&*matcher.label);
        let judged = self.select([JUDGED], &[]).filter(|_| self.matchers.iter().all(is_kept));
        let Some(judged) = judged.filter(|_| window.seconds() >= RULE_WINDOW) else { return Ok(0) };
        let (by, lately) = (self.list(self.names.of_node()), duration(2.0 * RULE_INTERVAL));
        let nodes =
            |offset: &str| format!("group by {by} (last_over_time({judged}[{lately}]{offset}))");
        let early = window.seconds() - RULE_WINDOW;
        let early = (early > 0.0)
            .then(|| format!(" and {}", nodes(&format!(" offset {}", duration(early)))));
        // The rules do not know other names for the labels, and take a target's pod for a workload's.
        let renamed =
            self.names.spellings(["namespace"]).into_iter().filter(|name| name != "namespace");
        let renamed = renamed.map(|name| {
            self.select([Scope::Cgroup.metric(self.anchor)], &[Matcher::is_not(&name, "")])
        });
        let own_pod = [Matcher::is("event", self.anchor), Matcher::is_not("namespace", "")];
        let foreign = renamed.chain([self.select_on_node([STATUS], &own_pod)]).flatten();
        let foreign = foreign.map(|s| format!(" unless on {by} last_over_time({s}[{lately}])"));
        let query = format!(
            "count({}{}{})",
            nodes(""),
            early.unwrap_or_default(),
            String::from_iter(foreign)
        );
        Ok(self.api.query(&query, window.end)?.first().map_or(0, |found| found.value() as usize))
    }
}

/// Each query has an upper bound of a series' worst share, and leaves out what is too low to matter.
impl Screen<'_> {
    /// Leaves a series for each cgroup.
    fn by(&self) -> String {
        let within = WITHIN_CGROUP.into_iter().chain(["le"]);
        let labels = [self.store.names.spellings(within), vec!["pmu_term".into()]].concat();
        format!("without {}", self.store.list(labels))
    }

    fn summed(
        &self,
        event: &str,
        more: &[Matcher],
        term: impl Fn(String) -> String,
    ) -> Option<String> {
        let matchers = [self.matchers, more].concat();
        self.store.of_event(event, &matchers, |s| format!("sum {} ({})", self.by(), term(s)))
    }

    fn rise_of(&self, event: &str, more: &[Matcher]) -> Option<String> {
        self.summed(event, more, |s| format!("increase({s}[{}])", duration(self.seconds)))
    }

    fn rise(&self, event: &str) -> Option<String> {
        self.rise_of(event, &[])
    }

    fn losses(&self) -> Option<String> {
        let (by, least) = (self.by(), LEAST_LOSS * self.seconds);
        let loss = |events: &&[&str]| match &Vec::from_iter(
            events.iter().filter_map(|e| self.rise(e)),
        )[..]
        {
            [] => None,
            [only] => Some(format!("{only} >= {least}")),
            several => Some(format!("sum {by} ({}) >= {least}", side_by_side(several.to_vec()))),
        };
        let losses = Vec::from_iter(LOSSES.iter().filter_map(loss));
        let cpu_time = self.rise(CPU_TIME).filter(|_| !losses.is_empty())?;
        let beside_cpu_time =
            format!("max {by} ({}) / {cpu_time} >= {LEAST_SHARE}", side_by_side(losses));
        Some(format!("1 - 1 / (1 + ({beside_cpu_time}))"))
    }

    /// With a large share, they are among the losses too.
    fn long_waits(&self) -> Option<String> {
        let up_to =
            |bound: &str| self.rise_of(&format!("{HISTOGRAM}_bucket"), &[Matcher::is("le", bound)]);
        let (all, short) = up_to("+Inf").zip(up_to(&STALL.to_string()))?;
        let least = LEAST_STALLS * self.seconds;
        Some(format!("{LEAST_SHARE} * (1 - {least} / ({all} - {short} >= {least}))"))
    }

    fn lower_ipc(&self) -> Option<String> {
        let range = duration(self.seconds);
        let earlier = |event| {
            self.summed(event, &[], |s| format!("last_over_time({s}[{range}] offset {range})"))
        };
        let (instructions, cycles) = self.rise("instructions").zip(self.rise("cycles"))?;
        let now = format!("{instructions} / ({cycles} >= {})", LEAST_CYCLES * self.seconds);
        Some(format!(
            "1 - {now} / {} * {} >= {LEAST_FALL}",
            earlier("instructions")?,
            earlier("cycles")?
        ))
    }

    fn stalls(&self) -> Option<String> {
        let stalled = Vec::from_iter(STALLED_SLOTS.iter().filter_map(|event| self.rise(event)));
        let slots = self.rise("topdown_slots").filter(|_| !stalled.is_empty())?;
        let (by, least) = (self.by(), LEAST_CYCLES * self.seconds);
        Some(format!(
            "max {by} ({}) / ({slots} >= {least}) >= {LEAST_STALLED}",
            side_by_side(stalled)
        ))
    }

    /// Over the window. A subquery's steps are whole multiples, so its last one is before the end.
    fn worst(&self, shares: String) -> String {
        match self.window.seconds() - self.seconds {
            ..=0.0 => shares,
            rest => {
                let earlier = format!(
                    "max_over_time(({shares})[{}:{}])",
                    duration(rest),
                    duration(self.seconds)
                );
                either([earlier, shares])
            }
        }
    }

    /// With the time at which to ask. The rules first see the window's end a while after it.
    fn recorded(&self) -> (f64, Option<String>) {
        let at = (self.window.end + RULE_INTERVAL).min(Moment::now().0).max(self.window.end);
        let range = duration(at - self.window.start - RULE_WINDOW + 2.0 * RULE_INTERVAL);
        let worst = |s| format!("max without (cause) (max_over_time({s}[{range}]))");
        (at, self.store.select([CAUSES], self.matchers).map(worst))
    }
}
