//! The totals and levels that sources report of their own health.

use crate::model::{HealthMetric, MetricKind};
use std::collections::BTreeMap;

/// By a metric's name, and the place of a series in it. A counter goes on under a later plan.
#[derive(Default)]
pub struct HealthTotals(BTreeMap<(&'static str, usize), u64>);

fn keys(metric: &HealthMetric) -> impl Iterator<Item = (&'static str, usize)> {
    (0..metric.states.len().max(1)).map(|series| (metric.name, series))
}

impl HealthTotals {
    /// `amounts` has one for each series of `metrics`.
    pub fn add(&mut self, metrics: &[HealthMetric], amounts: Vec<u64>) {
        let series = metrics.iter().flat_map(|metric| keys(metric).map(|key| (key, metric.kind)));
        for ((key, kind), amount) in series.zip(amounts) {
            let total = self.0.entry(key).or_default();
            *total = if kind == MetricKind::Gauge { amount } else { total.saturating_add(amount) };
        }
    }

    pub fn values(&self, metric: &HealthMetric) -> Vec<u64> {
        keys(metric).map(|key| self.0.get(&key).copied().unwrap_or(0)).collect()
    }
}
