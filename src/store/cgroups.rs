//! Which cgroups have a series, and for how long after their end.

use super::table::Table;
use crate::config::AggregateConfig;
use crate::model::Labels;
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The series of one cgroup path. Cgroups that follow each other at that path share it. No id is
/// used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesId(u64);

#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub time: Duration,
    pub most_running: usize,
    pub most_ended: usize,
    /// Where memory is short, hidden totals go early while there are more series than this.
    pub most_in_memory: Option<usize>,
}

/// What the store keeps for one cgroup path.
pub struct CgroupRecord {
    path: Arc<Path>,
    phase: Phase,
    /// `None` while its pod's names are awaited.
    pub labels: Option<Labels>,
    /// `cgroups.labels` has changed since it got them.
    pub has_outdated_labels: bool,
    /// The labels of the aggregate that it adds to.
    pub aggregate: Option<Labels>,
    pub rows: Table,
    pub is_in_ancestor: bool,
    pub was_published: bool,
    /// When it got its labels. If it is hidden before Prometheus has had its count, it is born anew.
    pub born: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// Published with its final value, since this time.
    Ended(Instant),
    /// Not published. Its total is kept, so that it does not fall if the cgroup comes back.
    Hidden(Instant),
}

impl CgroupRecord {
    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self.phase, Phase::Hidden(_))
    }

    pub fn join_aggregate(&mut self, config: &AggregateConfig) {
        self.aggregate = self.labels.as_ref().and_then(|labels| config.labels_for(labels));
    }
}

/// Series that are gone, whose last counts the caller must pass on.
pub type Removed = Vec<CgroupRecord>;

#[derive(Default)]
pub struct CgroupRecords {
    series: BTreeMap<SeriesId, CgroupRecord>,
    ids: HashMap<Arc<Path>, SeriesId>,
    /// Both have the oldest first.
    ended: BTreeSet<(Instant, SeriesId)>,
    hidden: BTreeSet<(Instant, SeriesId)>,
    next_id: u64,
    pub retention: Retention,
    /// A series that has ended since then outlasts its retention time.
    pub undelivered_since: Option<Instant>,
    pub evicted: u64,
}

impl CgroupRecords {
    pub fn get(&self, id: SeriesId) -> Option<&CgroupRecord> {
        self.series.get(&id)
    }

    pub fn at(&self, path: &Path) -> Option<&CgroupRecord> {
        self.get(*self.ids.get(path)?)
    }

    pub fn get_mut(&mut self, id: SeriesId) -> Option<&mut CgroupRecord> {
        self.series.get_mut(&id)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut CgroupRecord> {
        self.series.values_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = &CgroupRecord> {
        self.series.values()
    }

    /// Whether its counts reach its aggregate through the series of an ancestor.
    pub fn is_aggregated_above(&self, series: &CgroupRecord) -> bool {
        let mut above = series.path.ancestors().skip(1).filter_map(|path| self.at(path));
        series.is_in_ancestor && above.any(|other| other.aggregate == series.aggregate)
    }

    /// How many are running with labels, running without, and ended with labels.
    pub fn count(&self) -> [usize; 3] {
        let mut counts = [0; 3];
        for series in self.series.values() {
            match (series.phase, &series.labels) {
                (Phase::Running, Some(_)) => counts[0] += 1,
                (Phase::Running, None) => counts[1] += 1,
                (Phase::Ended(_), Some(_)) => counts[2] += 1,
                _ => {}
            }
        }
        counts
    }

    pub fn start(&mut self, path: &Arc<Path>, is_in_ancestor: bool) -> SeriesId {
        let id = *self.ids.entry(path.clone()).or_insert_with(|| {
            self.next_id += 1;
            SeriesId(self.next_id)
        });
        self.set_phase(id, Phase::Running);
        let series = self.series.entry(id).or_insert_with(|| CgroupRecord {
            path: path.clone(),
            phase: Phase::Running,
            labels: None,
            has_outdated_labels: false,
            aggregate: None,
            rows: Table::default(),
            is_in_ancestor,
            was_published: false,
            born: None,
        });
        series.is_in_ancestor = is_in_ancestor;
        id
    }

    pub fn end(&mut self, id: SeriesId, now: Instant) -> Removed {
        self.set_phase(id, Phase::Ended(now));
        self.evict(now)
    }

    pub fn hide(&mut self, id: SeriesId, now: Instant) -> Removed {
        if !self.get(id).is_some_and(|series| series.was_published) {
            return Vec::from_iter(self.remove(id));
        }
        self.set_phase(id, Phase::Hidden(now));
        // There is room for all that one snapshot can show, so the next shows none of them lower.
        let is_full = self.hidden.len() > self.retention.most_running + self.retention.most_ended;
        let oldest = self.hidden.first().filter(|_| is_full).copied();
        Vec::from_iter(oldest.and_then(|(_, id)| self.remove(id)))
    }

    /// Takes the oldest ended series away, while there are too many.
    pub fn evict(&mut self, now: Instant) -> Removed {
        let mut removed = Vec::new();
        while self.ended.len() > self.retention.most_ended
            && let Some(&(ended, id)) = self.ended.first()
        {
            self.evicted += u64::from(!self.is_over(ended, now));
            removed.extend(self.hide(id, now));
        }
        removed
    }

    /// Whether a series that ended then has been published for long enough.
    pub fn is_over(&self, ended: Instant, now: Instant) -> bool {
        now - ended >= self.retention.time && self.undelivered_since.is_none_or(|at| ended < at)
    }

    pub fn expire(&mut self, now: Instant) -> Removed {
        let is_over = |(since, _): &&(Instant, _)| self.is_over(*since, now);
        let most = self.retention.most_in_memory.unwrap_or(usize::MAX);
        let (surplus, mut hidden) = (self.series.len().saturating_sub(most), self.hidden.iter());
        let oldest = Vec::from_iter(hidden.by_ref().take(surplus));
        let over =
            self.ended.iter().take_while(is_over).chain(oldest).chain(hidden.take_while(is_over));
        let over: Vec<_> = over.map(|(_, id)| *id).collect();
        over.into_iter().filter_map(|id| self.remove(id)).collect()
    }

    fn remove(&mut self, id: SeriesId) -> Option<CgroupRecord> {
        self.set_phase(id, Phase::Running);
        self.series.remove(&id).inspect(|series| _ = self.ids.remove(&series.path))
    }

    fn set_phase(&mut self, id: SeriesId, phase: Phase) {
        let Some(series) = self.series.get_mut(&id) else { return };
        match std::mem::replace(&mut series.phase, phase) {
            Phase::Running => {}
            Phase::Ended(since) => _ = self.ended.remove(&(since, id)),
            Phase::Hidden(since) => _ = self.hidden.remove(&(since, id)),
        }
        match phase {
            Phase::Running => {}
            Phase::Ended(since) => _ = self.ended.insert((since, id)),
            Phase::Hidden(since) => _ = self.hidden.insert((since, id)),
        }
    }
}
