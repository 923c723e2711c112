//! Counts processes that are already running, each in a row.

use super::TaskCounting;
use super::members::Members;
use super::missed::MissedChildren;
use crate::cli::reading::Feed;
use crate::cli::wanted::{CgroupFilter, Wanted};
use crate::cli::{Error, Flags};
use crate::derive::Status;
use crate::host::perf::{Errno, Heirs, Task};
use crate::model::PmuClass;
use crate::source::TaskSeries;
use procfs::process::{Process, Stat, StatFlags, all_processes_with_root};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// How often a process that keeps starting threads is tried anew.
const ATTACH_ATTEMPTS: usize = 10;

pub enum Chosen {
    /// With the children that they start.
    Pids(Vec<i32>),
    /// Every process in or below these cgroups or else the config's, apart from the kernel's threads.
    All(CgroupFilter),
}

struct Followed {
    /// Tells it from a later process with the same id.
    start_time: u64,
    series: TaskSeries,
}

struct Follower {
    counting: TaskCounting,
    procfs: PathBuf,
    chosen: Chosen,
    members: Option<Members>,
    heirs: Heirs,
    processes: BTreeMap<i32, Followed>,
    /// Why processes were left out at the last look.
    refusals: BTreeSet<String>,
    missed: MissedChildren,
}

/// After the reading in which the last of [`Chosen::Pids`] has ended, the feed has no rows.
pub fn follow_processes(chosen: Chosen, wanted: Wanted, flags: &Flags) -> Result<Feed, Error> {
    let members = match &chosen {
        Chosen::Pids(_) => None,
        Chosen::All(filter) => Members::of(&wanted.config.cgroups, filter, &flags.host()?.mounts)?,
    };
    let counting = TaskCounting::plan(wanted, flags)?;
    let heirs = match &chosen {
        Chosen::Pids(_) => Heirs::ThreadsAndProcesses,
        Chosen::All(_) if counting.kernel.supports(Heirs::Threads) => Heirs::Threads,
        Chosen::All(_) => Heirs::None,
    };
    let (procfs, processes, refusals) = (flags.procfs.clone(), BTreeMap::new(), BTreeSet::new());
    let mut follower = Follower {
        counting,
        procfs,
        chosen,
        members,
        heirs,
        processes,
        refusals,
        missed: MissedChildren::default(),
    };
    if let Chosen::Pids(pids) = &follower.chosen {
        for pid in BTreeSet::from_iter(pids.clone()) {
            follower.attach(pid).map_err(|errno| {
                Error::Failed(format!("cannot count process {pid}: {}", follower.explain(errno)))
            })?;
        }
    }
    follower.attach_new(&follower.look());
    Ok(Feed::of_new_counters(move || Ok(follower.read())))
}

impl Follower {
    fn process(&self, pid: i32) -> Option<Process> {
        Process::new_with_root(self.procfs.join(pid.to_string())).ok()
    }

    /// `None` once it has ended. A leader that has ended stays for as long as its other threads.
    fn living(&self, pid: i32) -> Option<Stat> {
        self.process(pid)?.stat().ok().filter(|stat| stat.state != 'Z' || stat.num_threads > 1)
    }

    fn threads(&self, pid: i32) -> BTreeSet<i32> {
        let entries = std::fs::read_dir(self.procfs.join(format!("{pid}/task")));
        let id = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        entries.into_iter().flatten().flatten().filter_map(id).collect()
    }

    fn explain(&self, errno: Errno) -> String {
        match errno {
            Errno::SRCH => "there is no such process".into(),
            Errno::ACCESS | Errno::PERM if !self.counting.errors.privileges.perfmon => {
                "without CAP_PERFMON, a user may count only their own processes".into()
            }
            _ => self.counting.errors.explain(errno, PmuClass::Software).reason(),
        }
    }

    fn open_threads(&self, threads: BTreeSet<i32>, series: &mut TaskSeries) -> Result<(), Errno> {
        for id in threads {
            if series.threads.contains_key(&id) {
                continue;
            }
            match self.counting.source.open(Task { id, heirs: self.heirs, starts_at_exec: false }) {
                Ok(counters) => drop(series.threads.insert(id, counters)),
                Err(Errno::SRCH) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    /// A thread that starts meanwhile may or may not inherit counters, so then all are opened anew.
    fn open_all_threads(&self, pid: i32, series: &mut TaskSeries) -> Result<(), Errno> {
        for _ in 0..ATTACH_ATTEMPTS {
            series.threads.clear();
            let threads = self.threads(pid);
            self.open_threads(threads.clone(), series)?;
            if self.threads(pid).is_subset(&threads) {
                break;
            }
        }
        if series.threads.is_empty() { Err(Errno::SRCH) } else { Ok(()) }
    }

    fn attach(&mut self, pid: i32) -> Result<(), Errno> {
        let stat = self.living(pid).ok_or(Errno::SRCH)?;
        let mut series = self.counting.start_series();
        if let Err(errno) = self.open_all_threads(pid, &mut series) {
            self.counting.end_series(series);
            return Err(errno);
        }
        self.counting.label(&series, &[("pid", &pid.to_string()), ("command", &stat.comm)]);
        self.processes.insert(pid, Followed { start_time: stat.starttime, series });
        self.missed.note_row(stat);
        Ok(())
    }

    /// Tells whether a process is in the chosen cgroups now.
    fn look(&self) -> impl Fn(i32) -> bool + use<> {
        let pids = self.members.as_ref().map(Members::pids);
        move |pid| pids.as_ref().is_none_or(|pids| pids.contains(&pid))
    }

    fn attach_new(&mut self, is_chosen: &impl Fn(i32) -> bool) {
        let Chosen::All(_) = self.chosen else { return };
        self.refusals.clear();
        let is_of_kernel = |stat: Stat| stat.flags & StatFlags::PF_KTHREAD.bits() != 0;
        for process in all_processes_with_root(&self.procfs).into_iter().flatten().flatten() {
            if !self.processes.contains_key(&process.pid)
                && is_chosen(process.pid)
                && !process.stat().is_ok_and(is_of_kernel)
                && let Err(errno) = self.attach(process.pid)
                && errno != Errno::SRCH
            {
                self.refusals.insert(self.explain(errno));
            }
        }
    }

    /// Returns whether it is still to be counted.
    fn refresh(&mut self, pid: i32, Followed { start_time, series }: &mut Followed) -> bool {
        let stat = self.living(pid).filter(|stat| stat.starttime == *start_time);
        let Some(stat) = stat else { return false };
        self.counting.label(series, &[("pid", &pid.to_string()), ("command", &stat.comm)]);
        if self.heirs != Heirs::None {
            return true;
        }
        let threads = self.threads(pid);
        series.threads.retain(|id, _| threads.contains(id));
        self.open_threads(threads, series).is_ok()
    }

    fn read(&mut self) -> Status {
        // Who has ended is settled first, so that the reading has all that they did.
        let pids = self.processes.keys().copied();
        let gone = BTreeSet::from_iter(pids.filter(|&pid| self.living(pid).is_none()));
        let all = self.processes.values_mut().map(|followed| &mut followed.series);
        let mut status = self.counting.read("process", all);
        let is_chosen = self.look();
        for (pid, mut followed) in std::mem::take(&mut self.processes) {
            let has_just_ended = !gone.contains(&pid) && self.living(pid).is_none();
            if has_just_ended || is_chosen(pid) && self.refresh(pid, &mut followed) {
                self.processes.insert(pid, followed);
            } else {
                self.counting.end_series(followed.series);
            }
        }
        self.attach_new(&is_chosen);
        let note = |reason| format!("some processes are left out: {reason}");
        status.notes.extend(self.refusals.iter().map(note));
        status.notes.extend(self.note_of_missed_children());
        status
    }

    fn note_of_missed_children(&mut self) -> Option<String> {
        let Chosen::All(_) = self.chosen else { return None };
        let mut missed = std::mem::take(&mut self.missed);
        let parents = missed.parents(|pid| self.process(pid)?.stat().ok());
        self.missed = missed;
        let counted = parents.iter().filter(|stat| self.processes.contains_key(&stat.pid));
        let names = Vec::from_iter(counted.map(|stat| format!("{} ({})", stat.comm, stat.pid)));
        (!names.is_empty()).then(|| {
            format!(
                "children of {} have ended without a row; `stat -p` counts a process with its children",
                names.join(", ")
            )
        })
    }
}
