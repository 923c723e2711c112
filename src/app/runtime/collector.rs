//! Owns the store, the inventory and the present plan's sources, and makes snapshots of them.

use super::source_set::{SourceEntry, SourceSet};
use super::status_log::StatusLog;
use crate::model::*;
use crate::source::inventory::{Inventory, UpdateContext};
use crate::source::{Source, judge};
use crate::store::{CgroupExtras, HealthTotals, Metrics, Place, Scrape, Store};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

pub struct Collector {
    store: Store,
    inventory: Inventory,
    sources: SourceSet,
    /// For each of the sources.
    places: Vec<Place>,
    status_log: StatusLog,
    read_errors: u64,
    health: HealthTotals,
    paused: Duration,
    paused_since: Option<Instant>,
    started: (SystemTime, Instant),
    plans_started: u64,
}

impl Collector {
    pub fn new(container_logs: PathBuf, sources: SourceSet) -> Collector {
        let mut collector = Collector {
            store: Store::default(),
            inventory: Inventory::new(container_logs),
            sources,
            places: Vec::new(),
            status_log: StatusLog::default(),
            read_errors: 0,
            health: HealthTotals::default(),
            paused: Duration::ZERO,
            paused_since: None,
            started: (SystemTime::now(), Instant::now()),
            plans_started: 0,
        };
        collector.sources.log_engine();
        // No series may have work from before its start time.
        collector.sources.iter_mut().for_each(|source| source.discard());
        collector.start_sources(collector.started.0);
        collector
    }

    pub fn sources(&self) -> &SourceSet {
        &self.sources
    }

    pub fn plans_started(&self) -> u64 {
        self.plans_started
    }

    pub fn would_change_unit(&self, scope: Scope, event: &Event) -> bool {
        self.store.would_change_unit(scope, event)
    }

    /// Drains the old sources and goes on with `new` from the same moment. Returns the old ones, since
    /// dropping them can take seconds.
    pub fn switch_to(&mut self, mut new: SourceSet) -> SourceSet {
        let flushed = SystemTime::now();
        // The host scope may take its counts from the cgroups'.
        for scope in [Scope::Cgroup, Scope::Host, Scope::Uncore] {
            let (mut old, mut new) = (self.sources.in_scope(scope), new.in_scope(scope));
            // Reading every cgroup can take long, so each is read in both plans before the next.
            let both = old.iter_mut().chain(&mut new);
            let mut counters: Vec<_> = both.filter_map(|source| source.cgroup_counters()).collect();
            if counters.len() > 1 {
                for cgroup in self.inventory.tracked() {
                    counters.iter_mut().for_each(|counters| counters.flush_cgroup(cgroup));
                }
            }
            old.iter_mut().for_each(|source| source.flush());
            new.iter_mut().for_each(|source| source.discard());
        }
        self.drain_flushed(true, flushed);
        self.paused += self.paused_since.take().map_or(Duration::ZERO, |since| since.elapsed());

        let old = std::mem::replace(&mut self.sources, new);
        if old.engine() != self.sources.engine() {
            self.sources.log_engine();
        }
        self.start_sources(flushed);
        old
    }

    fn start_sources(&mut self, counted_from: SystemTime) {
        self.plans_started += 1;
        let metrics: Vec<_> = self.sources.entries.iter().map(|entry| &entry.metrics).collect();
        self.places = self.store.declare(&metrics, counted_from);
        let SourceSet { entries, cgroups, config, pairs, .. } = &mut self.sources;
        self.store.set_aggregation(&config.cgroups.aggregate);
        self.store.limit_pairs(*pairs);
        let root = cgroups.as_ref().map(|cgroups| cgroups.root.as_path());
        let room = cgroups.as_ref().and_then(|cgroups| cgroups.room);
        self.inventory.configure(
            root,
            &config.cgroups,
            room,
            &mut context(&mut self.store, entries),
        );
        let selected = self.inventory.tracked().count() + self.inventory.dropped().0;
        self.sources.warn_of_memory(selected);
        self.drain();
    }

    /// Drains and gives up the sources that are in the way of a new plan. Until that has started,
    /// their totals stand still, and the time is published.
    pub fn release(
        &mut self,
        is_in_the_way: impl Fn(&SourceEntry) -> bool,
    ) -> Vec<Box<dyn Source>> {
        let entries = self.sources.entries.iter();
        let chosen: Vec<_> = entries.map(|e| e.source.is_some() && is_in_the_way(e)).collect();
        if !chosen.contains(&true) {
            return Vec::new();
        }
        self.drain();
        self.paused_since.get_or_insert_with(Instant::now);
        self.sources.jitter.stop();
        let entries = self.sources.entries.iter_mut().zip(chosen);
        entries.filter_map(|(entry, is_chosen)| entry.source.take_if(|_| is_chosen)).collect()
    }

    /// What to wait on before [`Self::follow_changes`] has work, and for how long at most.
    pub fn wait_on(&self) -> (Vec<BorrowedFd<'_>>, Option<Duration>) {
        let (tree, timeout) = self.inventory.wait_on();
        let sources = self.sources.entries.iter().filter_map(|e| e.source.as_ref()?.wait_on());
        (sources.chain(tree).collect(), timeout)
    }

    /// Does what cannot wait for the next reading.
    pub fn follow_changes(&mut self) {
        if self.update_inventory(false) {
            self.drain();
        }
        self.sources.iter_mut().for_each(|source| source.follow(&self.inventory));
    }

    /// Returns whether the sources should be drained.
    fn update_inventory(&mut self, is_before_drain: bool) -> bool {
        let (mut created, mut needs_drain) = (Vec::new(), false);
        for notices in self.sources.iter_mut().map(|source| source.take_notices()) {
            created.extend(notices.created);
            needs_drain |= notices.needs_drain;
        }
        let mut context = context(&mut self.store, &mut self.sources.entries);
        self.inventory.update(created, is_before_drain, &mut context);
        if is_before_drain && self.inventory.may_have_sandboxes() {
            for source in self.sources.iter_mut() {
                source.run_times(&mut |cgroup, time| self.inventory.note_run(cgroup, time));
            }
            self.inventory
                .review_sandboxes(&mut self::context(&mut self.store, &mut self.sources.entries));
        }
        needs_drain || self.inventory.needs_drain()
    }

    /// Brings the store up to now.
    pub fn drain(&mut self) {
        self.flush_and_drain(true);
    }

    fn flush_and_drain(&mut self, with_cgroups: bool) {
        let flushed = SystemTime::now();
        for entry in &mut self.sources.entries {
            match (entry.is_read(with_cgroups), &mut entry.source) {
                (true, Some(source)) => source.flush(),
                (false, Some(source)) => source.flush_for_host(),
                (_, None) => {}
            }
        }
        self.drain_flushed(with_cgroups, flushed);
        let is_multiplexed = self.sources.entries.iter().any(|entry| entry.is_multiplexed);
        self.sources.jitter.follow(is_multiplexed && self.paused_since.is_none());
        self.status_log.note(self.sources.entries.iter().map(|entry| &entry.metrics));
    }

    /// `flushed` is a time just before the flush.
    fn drain_flushed(&mut self, with_cgroups: bool, flushed: SystemTime) {
        if with_cgroups {
            self.update_inventory(true);
        }
        let SourceSet { entries, prover, .. } = &mut self.sources;
        let read = entries.iter_mut().filter(|entry| entry.is_read(with_cgroups));
        judge(read.filter_map(|entry| entry.source.as_mut()?.flushed()).collect(), prover);
        let (now, entries) = (SystemTime::now(), self.sources.entries.iter_mut().zip(&self.places));
        for (entry, &place) in entries.filter(|(entry, _)| entry.is_read(with_cgroups)) {
            let Some(source) = &mut entry.source else { continue };
            let report = source.drain(&self.inventory, &mut self.store.writer(place, now));
            (entry.is_starved, entry.is_multiplexed) = (report.is_starved, report.is_multiplexed);
            self.read_errors += report.read_errors;
            self.health.add(entry.health, report.health);

            let is_of_cgroups = entry.metrics.scope == Scope::Cgroup;
            let failure = is_of_cgroups.then(|| self.inventory.failure()).flatten().map(|cause| {
                let [.., ended] = self.store.count_cgroups();
                let status = if ended > 0 { Status::Partial } else { cause.status() };
                State { status, cause: Some(cause) }
            });
            for (event, state) in entry.metrics.events.iter_mut().zip(report.states) {
                event.state =
                    failure.clone().filter(|_| state.status.has_counts()).unwrap_or(state);
            }
        }
        for entry in self.sources.entries.iter().filter(|entry| entry.is_read(with_cgroups)) {
            self.store.finish_drain(entry.metrics.scope, flushed);
        }
        if with_cgroups {
            self.inventory.finish_drain();
        }
    }

    pub fn read(&mut self) -> Snapshot {
        self.take_snapshot(true)
    }

    pub fn lags(&self) -> bool {
        self.sources.entries.iter().filter_map(|e| e.source.as_ref()).any(|source| source.lags())
    }

    pub fn catch_up(&mut self, since: Instant) -> bool {
        self.sources.iter_mut().all(|source| source.catch_up(since))
    }

    pub fn keep_undelivered(&mut self, since: Option<Instant>) {
        self.store.keep_undelivered(since);
    }

    /// For each scrape by Prometheus, with the latest snapshot. Settles which series that has at 0.
    pub fn note_scrape(&mut self, asked: Instant, timeout: Duration, snapshot: &Snapshot) {
        let &Snapshot { read_at, min_read_interval, .. } = snapshot;
        self.store.note_scrape(Scrape { asked, timeout, read_at });
        let starts_at_zero = self.sources.config.cgroups.start_at_zero;
        let release = || self.store.release(read_at, min_read_interval, starts_at_zero);
        snapshot.cgroups.as_ref().map(|cgroups| cgroups.released.get_or_init(release));
    }

    /// Without the cgroups, their scope has no series, and the statuses that it had last.
    pub fn take_snapshot(&mut self, with_cgroups: bool) -> Snapshot {
        let started = Instant::now();
        self.flush_and_drain(with_cgroups);
        if with_cgroups {
            self.store.expire(Instant::now());
        }
        let sources = Vec::from_iter(self.sources.entries.iter().map(|entry| &entry.metrics));
        let (mut scopes, mut extras) = (Vec::new(), CgroupExtras::default());
        for scope in [Scope::Host, Scope::Uncore, Scope::Cgroup] {
            let metrics = Metrics::joined(scope, &sources);
            scopes.push(match scope {
                _ if metrics.events.is_empty() => continue,
                Scope::Cgroup if !with_cgroups => metrics.without_series(),
                Scope::Cgroup => self.store.publish_cgroups(metrics, Instant::now(), &mut extras),
                _ => self.store.publish_machine(metrics),
            });
        }
        let CgroupExtras { contention, aggregates } = extras;
        let health = self.sources.entries.iter().flat_map(|entry| entry.health);
        let read_at = Instant::now();
        Snapshot {
            read_at,
            scopes,
            contention,
            aggregates,
            taken: SystemTime::now(),
            started: self.started.0,
            uptime: self.started.1.elapsed(),
            min_read_interval: self.sources.config.min_read_interval,
            cpus: self.sources.cpus.clone(),
            cgroups: self.cgroup_report(),
            read_duration: read_at - started,
            read_errors: self.read_errors,
            health: health.map(|metric| (metric, self.health.values(metric))).collect(),
            paused: self.paused + self.paused_since.map_or(Duration::ZERO, |since| since.elapsed()),
        }
    }

    fn cgroup_report(&self) -> Option<CgroupReport> {
        let cgroups = self.sources.cgroups.as_ref()?;
        let ([tracked, waiting, ended], (dropped, drop_cause)) =
            (self.store.count_cgroups(), self.inventory.dropped());
        Some(CgroupReport {
            engine: cgroups.engine,
            fallback_cause: cgroups.fallback_cause.clone(),
            root: cgroups.root.clone(),
            by_state: [
                (CgroupState::Tracked, tracked),
                (CgroupState::Waiting, waiting),
                (CgroupState::Ended, ended),
                (CgroupState::Dropped, dropped),
            ],
            drop_cause: drop_cause.cloned(),
            evicted: self.store.evicted_cgroups(),
            is_recursive: self.inventory.is_recursive(),
            released: Default::default(),
        })
    }
}

fn context<'a>(store: &'a mut Store, entries: &'a mut [SourceEntry]) -> UpdateContext<'a> {
    let counters = entries.iter_mut().filter_map(|entry| entry.source.as_mut()?.cgroup_counters());
    UpdateContext { store, counters: counters.collect(), now: Instant::now() }
}
