//! Gives each counted cgroup a monitoring group, and keeps its threads in it.

use super::filesystem::{self, MonitoringGroup, Placement};
use super::{Feature, causes};
use crate::model::{Cause, OsError};
use crate::source::inventory::Inventory;
use crate::store::SeriesId;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use strum::VariantArray;

/// A cgroup takes the id of one that uses less than half its CPU time, and a hundredth of a CPU less.
const ADVANTAGE: f64 = 2.0;
const LEAST_LEAD: f64 = 0.01;
/// How many seconds a cgroup's use of the CPUs is averaged over.
const AVERAGED_OVER: f64 = 10.0;

pub struct Monitor {
    pub root: PathBuf,
    prefix: String,
    groups_made: u64,
    pub cgroups: BTreeMap<SeriesId, Watched>,
    /// Threads that were in one of our groups at the last look, and not in its cgroup.
    strays: HashSet<u32>,
    /// Why a group could not be made or joined at the last look, unless ids were short.
    pub failure: Option<Cause>,
    pub is_closed: bool,
}

/// Whether a counted cgroup that has threads is monitored.
#[derive(Clone, Copy, PartialEq, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Monitoring {
    Monitored,
    /// No monitoring id is left for it.
    NoId,
    /// Another program monitors some of its threads.
    Held,
}

#[derive(Default)]
pub struct Watched {
    /// `None` for a cgroup that has no thread and no group, or that is no longer counted.
    pub state: Option<Monitoring>,
    pub is_counted: bool,
    /// It was monitored up to the moment when it ceased to be counted.
    pub has_ended_monitored: bool,
    /// Its own series, and those around it that include it.
    pub holders: Vec<SeriesId>,
    /// One under each control group that its threads are in.
    groups: Vec<MonitoringGroup>,
    /// For each [`Feature`]: the traffic that has not been taken, or the occupancy.
    pub amounts: [u64; 3],
    pub faults: [Option<Cause>; 3],
    /// It has got a group since the last reading, so its occupancy is not known.
    pub has_unread_group: bool,
    /// In CPUs, and the last total that it was worked out from.
    load: f64,
    usage: Option<(Instant, u64)>,
}

impl Watched {
    pub fn read(&mut self) {
        self.has_unread_group = false;
        for &event in Feature::VARIANTS {
            let (amount, fault) =
                (&mut self.amounts[event as usize], &mut self.faults[event as usize]);
            (*amount, *fault) = (if event == Feature::Occupancy { 0 } else { *amount }, None);
            for (more, text) in self.groups.iter_mut().map(|group| group.read(event)) {
                *amount += more;
                *fault = text.map(|text| causes::unreadable(event, &text)).or(fault.take());
            }
        }
    }

    /// Frees its ids, and keeps what they have counted.
    fn release(&mut self, state: Option<Monitoring>) {
        self.read();
        (self.groups, self.state) = (Vec::new(), state);
    }

    fn note_usage(&mut self, cgroup: &Path, now: Instant) {
        let stat = std::fs::read_to_string(cgroup.join("cpu.stat")).unwrap_or_default();
        let Some(total) = stat.lines().find_map(|l| l.strip_prefix("usage_usec ")?.parse().ok())
        else {
            return;
        };
        if let Some((then, before)) = self.usage.replace((now, total)) {
            let (seconds, used) =
                ((now - then).as_secs_f64(), total.saturating_sub(before) as f64 / 1e6);
            self.load = (self.load * AVERAGED_OVER + used) / (AVERAGED_OVER + seconds);
        }
    }
}

impl Monitor {
    pub fn new(root: &Path, prefix: String) -> Monitor {
        let abandoned = filesystem::remove_abandoned(root);
        if abandoned > 0 {
            tracing::info!(abandoned, "removed the resctrl groups of an exporter that has crashed");
        }
        Monitor {
            root: root.into(),
            prefix,
            groups_made: 0,
            cgroups: BTreeMap::new(),
            strays: HashSet::default(),
            failure: None,
            is_closed: false,
        }
    }

    /// `hierarchy` is the directory of the cgroup `/`.
    pub fn follow(&mut self, inventory: &Inventory, hierarchy: &Path) {
        if self.is_closed {
            return;
        }
        // Read before the cgroups, so that a thread that is born meanwhile is merely unknown.
        let (mut placements, now) = (filesystem::placements(&self.root), Instant::now());
        let mut threads = BTreeMap::new();
        for (path, series) in inventory.tracked_series() {
            let watched = self.cgroups.entry(series).or_default();
            let above = path.ancestors().skip(1).filter(|_| inventory.is_recursive());
            watched.holders = [series]
                .into_iter()
                .chain(above.filter_map(|up| inventory.series_at(up)))
                .collect();
            watched.note_usage(&directory(hierarchy, path), now);
            let own = threads_under(hierarchy, path, inventory).into_iter();
            threads.insert(series, Vec::from_iter(own.filter_map(|t| placements.remove_entry(&t))));
        }
        for (series, watched) in &mut self.cgroups {
            watched.is_counted = threads.contains_key(series);
            watched.has_ended_monitored &= !watched.is_counted;
            if !watched.is_counted {
                watched.has_ended_monitored |= watched.state == Some(Monitoring::Monitored);
                watched.release(None);
            }
        }

        let mut busiest_first = Vec::from_iter(threads);
        busiest_first.sort_by(|a, b| self.cgroups[&b.0].load.total_cmp(&self.cgroups[&a.0].load));
        let (mut has_no_id_left, mut unserved) = (false, HashMap::default());
        self.failure = None;
        for (series, threads) in &busiest_first {
            let outcome = self.serve(*series, threads);
            let watched = self.cgroups.get_mut(series).expect("it was added above");
            match outcome.map_err(|error| (error.raw_os_error(), error)) {
                Ok(state @ Some(Monitoring::Monitored)) => {
                    watched.state = state;
                    continue;
                }
                Ok(state) => watched.release(state),
                // EBUSY says that freed ids are waiting for their cache lines to go.
                Err((errno @ Some(libc::ENOSPC | libc::EBUSY), _)) => {
                    has_no_id_left |= errno == Some(libc::ENOSPC);
                    watched.release(Some(Monitoring::NoId));
                }
                Err((errno, _)) => {
                    let error = OsError(errno.unwrap_or(libc::EIO));
                    self.failure = Some(causes::unwritable(&self.root, error));
                    watched.release(Some(Monitoring::NoId));
                }
            }
            unserved.extend(threads.iter().cloned());
        }
        if has_no_id_left {
            self.make_room(busiest_first.iter().map(|(series, _)| *series).collect());
        }
        self.expel_strays(placements.into_iter().chain(unserved));
    }

    fn is_ours(&self, group: &Path) -> bool {
        group
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(self.prefix.as_bytes()))
    }

    fn new_group(&mut self, control: &Arc<Path>) -> io::Result<MonitoringGroup> {
        self.groups_made += 1;
        MonitoringGroup::create(control, &format!("{}{}", self.prefix, self.groups_made))
    }

    /// A count without some of the threads would be too low, so it is all of them or none.
    fn serve(
        &mut self,
        series: SeriesId,
        threads: &[(u32, Placement)],
    ) -> io::Result<Option<Monitoring>> {
        let mut monitoring =
            threads.iter().filter_map(|(_, placement)| placement.monitoring.as_ref());
        if monitoring.any(|group| !self.is_ours(group)) {
            return Ok(Some(Monitoring::Held));
        }
        let mut watched = self.cgroups.remove(&series).unwrap_or_default();
        // Removing a control group, or unmounting, takes ours with it.
        watched.groups.retain(|group| group.directory.exists());
        let outcome = threads.iter().try_for_each(|(thread, Placement { control, monitoring })| {
            if watched.groups.iter().all(|group| group.control != *control) {
                watched.groups.push(self.new_group(control)?);
                watched.has_unread_group = true;
            }
            let mut groups = watched.groups.iter().filter(|group| group.control == *control);
            match groups
                .find(|group| monitoring.as_deref() != Some(&group.directory))
                .map(|g| g.add_thread(*thread))
            {
                // Its allocation has just changed. The next look will find it there.
                Some(Err(error)) if error.raw_os_error() != Some(libc::EINVAL) => Err(error),
                _ => Ok(()),
            }
        });
        let state = (!watched.groups.is_empty()).then_some(Monitoring::Monitored);
        self.cgroups.insert(series, watched);
        outcome.map(|()| state)
    }

    /// Frees the ids of the idlest cgroups for much busier ones, which get them at a later look.
    fn make_room(&mut self, busiest_first: Vec<SeriesId>) {
        let in_state = |state| {
            let all = busiest_first.iter().map(|series| (*series, &self.cgroups[series]));
            all.filter(move |(_, watched)| watched.state == Some(state))
                .map(|(s, watched)| (s, watched.load))
        };
        let rivals = in_state(Monitoring::NoId).zip(in_state(Monitoring::Monitored).rev());
        let losers =
            rivals.filter(|(waiting, served)| waiting.1 > ADVANTAGE * served.1 + LEAST_LEAD);
        for (_, (series, _)) in Vec::from_iter(losers) {
            self.cgroups
                .entry(series)
                .and_modify(|watched| watched.release(Some(Monitoring::NoId)));
        }
    }

    /// A thread that leaves a cgroup keeps its monitoring group. Writing it to its control group
    /// could undo a change of its allocation, so it goes to a spare group, which is then removed.
    fn expel_strays(&mut self, unserved: impl Iterator<Item = (u32, Placement)>) {
        let mut spares = HashMap::<Arc<Path>, Option<MonitoringGroup>>::default();
        let known = std::mem::take(&mut self.strays);
        for (thread, Placement { control, monitoring }) in unserved {
            let Some(group) = monitoring.filter(|group| self.is_ours(group) && group.exists())
            else {
                continue;
            };
            // Most of them have merely ended.
            if !known.contains(&thread) {
                self.strays.insert(thread);
                continue;
            }
            let spare =
                spares.entry(control).or_insert_with_key(|control| self.new_group(control).ok());
            if spare.as_ref().is_none_or(|spare| spare.add_thread(thread).is_err()) {
                let has_group = |watched: &&mut Watched| {
                    watched.groups.iter().any(|own| *own.directory == *group)
                };
                self.cgroups
                    .values_mut()
                    .filter(has_group)
                    .for_each(|w| w.release(Some(Monitoring::NoId)));
            }
        }
    }
}

fn directory(hierarchy: &Path, cgroup: &Path) -> PathBuf {
    hierarchy.join(cgroup.strip_prefix("/").unwrap_or(cgroup))
}

/// Those of the cgroup, and of the cgroups below it that have no series of their own.
fn threads_under(hierarchy: &Path, cgroup: &Path, inventory: &Inventory) -> Vec<u32> {
    // Siblings share their parent's path, since a workload can make it long and them many.
    let (mut threads, mut pending) = (Vec::new(), vec![(Arc::from(cgroup), OsString::new())]);
    while let Some((parent, name)) = pending.pop() {
        let cgroup = Arc::<Path>::from(Path::join(&parent, name));
        let directory = directory(hierarchy, &cgroup);
        // The first is cgroup v2's name, and the second is v1's.
        threads.extend(
            ["cgroup.threads", "tasks"]
                .map(|file| filesystem::read_threads(&directory.join(file)))
                .concat(),
        );
        let names = filesystem::subdirectories(&directory)
            .filter_map(|child| Some(child.file_name()?.to_owned()))
            .filter(|name| inventory.series_at(&cgroup.join(name)).is_none());
        pending.extend(names.map(|name| (cgroup.clone(), name)));
    }
    threads
}
