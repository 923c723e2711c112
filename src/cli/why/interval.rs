//! An interval's cgroups, with their figures by name. Pure.

use crate::derive::ratios::{built_in, is_uneven};
use crate::derive::{self, Event, LabelMap, Status, Wait};
use std::collections::BTreeMap;

/// By the event's name in its metric, in its unit. What was not counted is absent.
pub type Figures = BTreeMap<String, f64>;

pub struct Interval {
    pub seconds: f64,
    pub series_include_inner: bool,
    pub events: Vec<Event>,
    /// By their paths.
    pub cgroups: BTreeMap<String, Cgroup>,
    pub waits: Vec<Wait>,
}

pub struct Cgroup {
    pub labels: LabelMap,
    /// A gauge has its last level.
    pub rises: Figures,
    /// The totals at the first reading.
    pub earlier: Figures,
}

impl Interval {
    /// The built-in ratio of this name. `figures` are sums over CPUs.
    pub fn ratio(&self, name: &str, figures: &Figures) -> Option<f64> {
        let ratio = built_in::named(name).expect("`why` asks for built-in ratios");
        let names = &ratio.formula.names;
        let is_uneven = is_uneven(names.iter().map(|name| self.is_partial(name)));
        ratio.value(|index| figures.get(&names[index]).copied()).filter(|_| !is_uneven)
    }

    pub fn is_partial(&self, name: &str) -> bool {
        self.events.iter().any(|event| event.name == name && event.is_partial())
    }

    pub fn between(first: &Status, second: &Status) -> Interval {
        let mut whole = derive::Interval::between(first, second);
        let (events, rows) =
            whole.take_scope("cgroup").map_or_else(Default::default, |mut scope| {
                scope.sum_by(|label| label != "cpu");
                (scope.events, scope.rows)
            });
        let by_name = |figures: Vec<Option<f64>>| {
            events.iter().zip(figures).filter_map(|(e, f)| Some((e.name.clone(), f?))).collect()
        };
        let cgroups = rows.into_iter().map(|derive::Row { labels, rises, earlier, .. }| {
            let path = labels.get("cgroup").cloned().unwrap_or_default();
            (path, Cgroup { labels, rises: by_name(rises), earlier: by_name(earlier) })
        });
        Interval {
            seconds: whole.seconds,
            series_include_inner: whole.series_include_inner,
            cgroups: cgroups.collect(),
            events,
            waits: whole.waits,
        }
    }
}
