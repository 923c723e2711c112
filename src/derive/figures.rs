//! A workload's figures and ratios, by their names. Pure.

use super::ratios::{built_in, is_uneven};
use super::{Event, Interval, Row, ScopeInterval, Status};

/// A value for each event, in its unit.
pub struct Figures<'a> {
    events: &'a [Event],
    values: Vec<Option<f64>>,
}

impl Interval {
    pub fn of_cgroups(first: &Status, second: &Status) -> Interval {
        Interval::between(first, second).only_cgroups()
    }

    /// With one row for each cgroup, in the order of their paths.
    pub fn only_cgroups(mut self) -> Interval {
        self.scopes.retain(|scope| scope.name == "cgroup");
        for scope in &mut self.scopes {
            scope.sum_cpus();
            scope.rows.sort_by(|a, b| a.path().cmp(b.path()));
        }
        self
    }

    pub fn cgroups(&self) -> Option<&ScopeInterval> {
        self.scopes.iter().find(|scope| scope.name == "cgroup")
    }
}

impl ScopeInterval {
    /// Its rows must be in order, as [`Interval::only_cgroups`] leaves them.
    pub fn row_at(&self, path: &str) -> Option<&Row> {
        Some(&self.rows[self.rows.binary_search_by(|row| row.path().cmp(path)).ok()?])
    }

    pub fn figures(&self, row: &Row) -> Figures<'_> {
        Figures { events: &self.events, values: row.rises.clone() }
    }
}

impl<'a> Figures<'a> {
    /// Each part has a value for each event.
    pub fn sum<'p>(
        events: &'a [Event],
        parts: impl IntoIterator<Item = &'p Vec<Option<f64>>, IntoIter: Clone>,
    ) -> Figures<'a> {
        let parts = parts.into_iter();
        let sum = |index: usize| events[index].sum(parts.clone().map(|part| part[index]));
        Figures { events, values: (0..events.len()).map(sum).collect() }
    }

    /// `name` is the one in the event's metric.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.values[self.events.iter().position(|event| event.name == name)?]
    }

    pub fn is_partial(&self, name: &str) -> bool {
        self.events.iter().any(|event| event.name == name && event.is_partial())
    }

    /// The built-in ratio of this name, whatever the user's ratios are called.
    pub fn ratio(&self, name: &str) -> Option<f64> {
        let ratio = built_in::named(name).expect("it is in data/ratios.txt");
        let names = &ratio.formula.names;
        let is_uneven = is_uneven(names.iter().map(|name| self.is_partial(name)));
        ratio.value(|index| self.get(&names[index])).filter(|_| !is_uneven)
    }
}
