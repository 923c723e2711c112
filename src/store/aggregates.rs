//! Sums of the cgroups that share some labels. A sum takes its members' rises, so it does not fall
//! when one of them goes.

use super::LastSnapshot;
use super::cgroups::{CgroupRecord, CgroupRecords, Retention};
use super::hold::Hold;
use super::table::{RowIndex, ScopeTable, Visibility};
use crate::config::AggregateConfig;
use crate::model::{Labels, RowStart, Rows};
use foldhash::HashMap;
use std::time::{Instant, SystemTime};

#[derive(Default)]
pub struct Aggregates {
    pub config: AggregateConfig,
    /// It has the columns of the cgroups' table.
    pub table: ScopeTable,
    all: HashMap<Labels, Aggregate>,
}

#[derive(Default)]
struct Aggregate {
    rows: RowIndex,
    /// Since the last snapshot.
    members: Members,
    /// When a snapshot last found it to have a member.
    last_member: Option<Instant>,
    /// It is of an earlier `by`. Its totals are kept, in case that comes back.
    is_hidden: bool,
    /// As a cgroup's.
    born: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Members {
    #[default]
    None,
    Ended,
    Running,
}

impl Aggregate {
    /// That of a sum which begins with what no snapshot has shown of `member`.
    fn start_by(
        member: &CgroupRecord,
        cgroups: &ScopeTable,
        last: Option<LastSnapshot>,
    ) -> RowStart {
        let (time, now) = (SystemTime::now(), Instant::now());
        match last.filter(|_| member.was_published) {
            Some(LastSnapshot { flushed, .. }) => {
                let born = LastSnapshot::birth_within(last, member, now);
                RowStart { time, counted_from: flushed, born }
            }
            None => {
                let counted_from = cgroups.counted_from(&member.rows).or(cgroups.flushed);
                let born = member.born.unwrap_or(now);
                RowStart { time, counted_from: counted_from.unwrap_or(time), born }
            }
        }
    }
}

impl Aggregates {
    pub fn configure(&mut self, config: &AggregateConfig) {
        let has_changed = config.by != self.config.by;
        self.all.values_mut().for_each(|aggregate| aggregate.is_hidden |= has_changed);
        self.config = config.clone();
    }

    /// For a cgroup that is losing its series. Between two snapshots there can be any number of those.
    pub fn has_room_for(&self, member: &CgroupRecord, limits: &Retention) -> bool {
        let is_full = self.all.len() >= limits.most_running + 2 * limits.most_ended;
        member.aggregate.as_ref().is_some_and(|labels| !is_full || self.all.contains_key(labels))
    }

    /// Adds what no snapshot has shown of `member`, whose totals are in `cgroups`.
    pub fn add(&mut self, member: &CgroupRecord, cgroups: &ScopeTable, last: Option<LastSnapshot>) {
        let Some(labels) = &member.aggregate else { return };
        let aggregate = self.all.entry(labels.clone()).or_default();
        let members = if member.is_running() { Members::Running } else { Members::Ended };
        // A sum is absent while no running member is counted. Else it would seem to stand still.
        if members == Members::Running && aggregate.members < members {
            self.table.withhold(Some(&aggregate.rows));
        }
        let shows = members >= aggregate.members;
        (aggregate.members, aggregate.is_hidden) = (members.max(aggregate.members), false);
        let start = Aggregate::start_by(member, cgroups, last);
        // Until a snapshot has shown it, it starts with its earliest member.
        if aggregate.last_member.is_none() || aggregate.born.is_none() {
            aggregate.born = aggregate.born.into_iter().chain([start.born]).min();
        }
        if aggregate.last_member.is_none() {
            self.table.count_from_no_later_than(&aggregate.rows, start.counted_from);
        }
        let totals = self.table.only_row(&mut aggregate.rows, start);
        for (column, amount, own) in cgroups.unpublished(&member.rows, member.is_running()) {
            totals[column].add_part(amount, if shows { own } else { Visibility::Absent });
        }
    }

    /// An aggregate stays for the retention time after it has lost its last member. The remainder is
    /// in `of_cgroups`.
    pub fn publish(
        &mut self,
        has_counts: &[bool],
        (members, of_cgroups): (&CgroupRecords, &mut ScopeTable),
        (hold, now): (&Hold, Instant),
        into: &mut Rows,
    ) {
        let mut without_members = Vec::new();
        for aggregate in self.all.values_mut() {
            match aggregate.members {
                Members::None => without_members.push(aggregate.last_member),
                _ => aggregate.last_member = Some(now),
            }
        }
        without_members.sort_unstable_by(|a, b| b.cmp(a));
        let newest_to_go = without_members.get(members.retention.most_ended).copied();
        let is_over = |aggregate: &Aggregate| {
            aggregate.members == Members::None
                && (aggregate.last_member.is_none_or(|last| members.is_over(last, now))
                    || Some(aggregate.last_member) <= newest_to_go)
        };
        for aggregate in self.all.values_mut().filter(|a| a.is_hidden || is_over(a)) {
            if aggregate.born.take_if(|born| hold.holds(*born)).is_some() && self.config.only {
                of_cgroups.add_unscraped_to_remainder(&self.table.take_unscraped(&aggregate.rows));
            }
        }
        for (_, aggregate) in self.all.extract_if(|_, aggregate| is_over(aggregate)) {
            self.table.free_rows(aggregate.rows);
        }
        for (labels, aggregate) in &mut self.all {
            let has_gauges = std::mem::take(&mut aggregate.members) == Members::Running;
            if !aggregate.is_hidden {
                let Aggregate { rows, born, .. } = aggregate;
                self.table.publish(rows, labels, has_counts, has_gauges, *born, into);
            }
            self.table.clear_gauges(&aggregate.rows);
        }
        self.table.finish_snapshot();
    }
}
