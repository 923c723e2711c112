//! Sums of the cgroups that share some labels. A sum takes its members' rises, so it does not fall
//! when one of them goes.

use super::cgroups::{CgroupRecord, CgroupRecords, Retention};
use super::hold::Hold;
use super::table::{Table, Visibility};
use super::{LastSnapshot, ScopeTotals};
use crate::config::AggregateConfig;
use crate::model::{Labels, RowStart, Rows};
use foldhash::HashMap;
use std::time::{Instant, SystemTime};

#[derive(Default)]
pub struct Aggregates {
    pub config: AggregateConfig,
    all: HashMap<Labels, Aggregate>,
}

#[derive(Default)]
struct Aggregate {
    rows: Table,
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
        cgroups: &ScopeTotals,
        last: Option<LastSnapshot>,
    ) -> RowStart {
        let (time, now) = (SystemTime::now(), Instant::now());
        match last.filter(|_| member.was_published) {
            Some(LastSnapshot { flushed, .. }) => {
                let born = LastSnapshot::birth_within(last, member, now);
                RowStart { time, counted_from: flushed, born }
            }
            None => {
                let counted_from = member.rows.counted_from().or(cgroups.flushed);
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

    pub fn tables(&mut self) -> impl Iterator<Item = &mut Table> {
        self.all.values_mut().map(|aggregate| &mut aggregate.rows)
    }

    /// For a cgroup that is losing its series. Between two snapshots there can be any number of those.
    pub fn has_room_for(&self, member: &CgroupRecord, limits: &Retention) -> bool {
        let is_full = self.all.len() >= limits.most_running + 2 * limits.most_ended;
        member.aggregate.as_ref().is_some_and(|labels| !is_full || self.all.contains_key(labels))
    }

    /// Adds what no snapshot has shown of `member`.
    pub fn add(
        &mut self,
        member: &CgroupRecord,
        cgroups: &ScopeTotals,
        last: Option<LastSnapshot>,
    ) {
        let Some(labels) = &member.aggregate else { return };
        let aggregate = self.all.entry(labels.clone()).or_default();
        let members = if member.is_running() { Members::Running } else { Members::Ended };
        // A sum is absent while no running member is counted. Else it would seem to stand still.
        if members == Members::Running && aggregate.members < members {
            aggregate.rows.withhold();
        }
        let shows = members >= aggregate.members;
        (aggregate.members, aggregate.is_hidden) = (members.max(aggregate.members), false);
        let start = Aggregate::start_by(member, cgroups, last);
        // Until a snapshot has shown it, it starts with its earliest member.
        if aggregate.last_member.is_none() || aggregate.born.is_none() {
            aggregate.born = aggregate.born.into_iter().chain([start.born]).min();
        }
        if aggregate.last_member.is_none() {
            aggregate.rows.count_from_no_later_than(start.counted_from);
        }
        let totals = aggregate.rows.row(&Labels::default(), &cgroups.columns, start);
        for (column, amount, own) in member.rows.unpublished(&cgroups.columns, member.is_running())
        {
            totals[column].add_part(amount, if shows { own } else { Visibility::Absent });
        }
    }

    /// An aggregate stays for the retention time after it has lost its last member.
    pub fn publish(
        &mut self,
        members: &CgroupRecords,
        ScopeTotals { columns, own: remainder, .. }: &mut ScopeTotals,
        hold: &Hold,
        now: Instant,
    ) -> Rows {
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
                aggregate.rows.hand_over_unscraped(columns, remainder);
            }
        }
        self.all.retain(|_, aggregate| !is_over(aggregate));
        let mut rows = Rows::new(columns.shape.clone());
        for (labels, aggregate) in &mut self.all {
            let is_running = std::mem::take(&mut aggregate.members) == Members::Running;
            if !aggregate.is_hidden {
                aggregate.rows.publish(columns, labels, is_running, aggregate.born, &mut rows);
            }
            aggregate.rows.clear_gauges(columns);
        }
        rows
    }
}
