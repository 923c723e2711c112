//! What a source says that it measures, and what it tells of its own health.

use super::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum MetricKind {
    Counter,
    Gauge,
    /// With each bucket's upper bound, in counts and rising. One more bucket takes the rest. Where
    /// a counter has its total, this has the sum of all that was observed.
    Histogram(&'static [u64]),
}

impl MetricKind {
    pub fn bounds(self) -> Option<&'static [u64]> {
        if let MetricKind::Histogram(bounds) = self { Some(bounds) } else { None }
    }

    pub fn buckets(self) -> usize {
        self.bounds().map_or(0, |bounds| bounds.len() + 1)
    }

    /// A histogram also has its count.
    pub fn series(self) -> usize {
        1 + self.buckets() + usize::from(self.buckets() > 0)
    }
}

/// To the user it is an event, which is counted only per cgroup.
#[derive(Debug, PartialEq)]
pub struct DeclaredMetric {
    pub name: &'static str,
    /// The kernel's name for it, if that is another.
    pub native: Option<&'static str>,
    pub kind: MetricKind,
    pub unit: Unit,
    pub description: &'static str,
}

/// Where an event that is not perf's comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Declared {
    pub source: &'static str,
    pub metric: &'static DeclaredMetric,
    /// Its place among the source's metrics.
    pub index: usize,
    /// The BPF engine measures it on each CPU, together with perf's events.
    pub is_of_engine: bool,
    /// It is never summed over cgroups.
    pub is_setting: bool,
}

/// It is published as `pmu_exporter_<name>` while its source is open.
#[derive(Debug)]
pub struct HealthMetric {
    pub name: &'static str,
    pub kind: MetricKind,
    pub unit: Unit,
    pub help: &'static str,
    /// It has a series for each value of the label `state`, or without any, one series.
    pub states: &'static [&'static str],
}

impl HealthMetric {
    pub const fn counter(name: &'static str, help: &'static str) -> HealthMetric {
        HealthMetric { name, kind: MetricKind::Counter, unit: Unit::COUNT, help, states: &[] }
    }
}
