//! The cgroup scope: which cgroups are counted, left out or kept after their end.

use super::Environment;
use super::hotplug::CpuWatch;
use super::layout::Layout;
use super::subject::Subject;
use super::survey::GroupSurvey;
use crate::cgroup::{Selection, Tree};
use crate::config::CgroupConfig;
use crate::model::*;
use crate::perf::Errno;
use crate::workload;
use rustix::fs::{self, Mode as FileMode, OFlags};
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// As many ended cgroups are kept as `cgroups.limit`, and at least this many.
const MIN_ENDED_KEPT: usize = 1000;

pub struct CgroupScope {
    layout: Layout,
    survey: Vec<GroupSurvey>,
    config: CgroupConfig,
    selection: Selection,
    pub tree: Tree,
    cpu_watch: CpuWatch,
    tracked: BTreeMap<PathBuf, Tracked>,
    ended: BTreeMap<PathBuf, Ended>,
    /// Selected, but not counted.
    dropped: BTreeSet<PathBuf>,
    /// Why the last of them was left out.
    drop_cause: Option<State>,
    logged_causes: BTreeSet<State>,
}

struct Tracked {
    inode: u64,
    subject: Subject,
    /// Some counters failed to open again, and are tried at each reading.
    is_incomplete: bool,
}

struct Ended {
    at: Instant,
    subject: Subject,
}

impl CgroupScope {
    pub fn start(
        layout: Layout,
        root: PathBuf,
        config: &CgroupConfig,
        environment: &Environment,
    ) -> Self {
        let selection =
            Selection { include: config.include.clone(), exclude: config.exclude.clone() };
        let cpus = layout.groups.iter().flat_map(|group| group.cpus.iter()).collect();
        let mut scope = CgroupScope {
            survey: vec![GroupSurvey::default(); layout.groups.len()],
            layout,
            config: config.clone(),
            tree: Tree::new(root, selection.depth()),
            selection,
            cpu_watch: CpuWatch::new(&cpus, &*environment.kernel),
            tracked: BTreeMap::new(),
            ended: BTreeMap::new(),
            dropped: BTreeSet::new(),
            drop_cause: None,
            logged_causes: BTreeSet::new(),
        };
        scope.follow_changes(environment);
        scope
    }

    pub fn follow_changes(&mut self, environment: &Environment) {
        let changed = self.tree.take_changes();
        let affected: BTreeSet<_> = changed.iter().flat_map(|path| path.ancestors()).collect();
        for &path in &affected {
            let wanted = self.tree.inode(path).filter(|_| self.selection.selects(path, &self.tree));
            if wanted != self.tracked.get(path).map(|tracked| tracked.inode) {
                self.end(path);
            }
            if wanted.is_none() {
                self.dropped.remove(path);
            } else if !self.tracked.contains_key(path) {
                self.dropped.insert(path.to_owned());
            }
        }
        if !affected.is_empty() {
            self.admit_dropped(environment);
        }
    }

    /// Reads a cgroup once more and closes its counters, which would pin it in the kernel.
    fn end(&mut self, path: &Path) {
        let Some((path, Tracked { mut subject, .. })) = self.tracked.remove_entry(path) else {
            return;
        };
        subject.read(&self.layout, &mut self.survey);
        subject.close(|_| true);
        self.ended.insert(path, Ended { at: Instant::now(), subject });
        if self.ended.len() > self.config.limit.max(MIN_ENDED_KEPT) {
            let oldest =
                self.ended.iter().min_by_key(|(_, ended)| ended.at).map(|(path, _)| path.clone());
            self.ended.remove(&oldest.unwrap_or_default());
        }
    }

    fn admit_dropped(&mut self, environment: &Environment) {
        let mut refused = BTreeSet::new();
        while !self.dropped.is_empty() {
            if let Some(cause) = self.lack_of_room(environment) {
                self.note_drop(self.dropped.first().cloned().unwrap_or_default(), cause);
                break;
            }
            let path = self.dropped.pop_first().unwrap_or_default();
            if let Err(errno) = self.track(&path, environment) {
                self.note_drop(path.clone(), environment.circumstances.explain_cgroup(errno));
                refused.insert(path);
            }
        }
        self.dropped.extend(refused);
    }

    fn lack_of_room(&self, environment: &Environment) -> Option<State> {
        let limit = self.config.limit;
        if self.tracked.len() >= limit {
            let reason = format!("cgroups.limit, {limit}, is reached; raise it, or select fewer");
            return Some(State::new(Status::Failed, reason));
        }
        let is_short = environment.kernel.spare_descriptors() < self.layout.descriptors();
        is_short.then(|| environment.circumstances.explain_cgroup(Errno::MFILE))
    }

    fn note_drop(&mut self, path: PathBuf, cause: State) {
        if self.logged_causes.insert(cause.clone()) {
            tracing::warn!(
                first = text::path_text(&path),
                reason = cause.reason,
                "some cgroups are not counted"
            );
        }
        self.drop_cause = Some(cause);
    }

    /// A cgroup that comes back within the retention time continues its series.
    fn track(&mut self, path: &Path, environment: &Environment) -> Result<(), Errno> {
        let Some(inode) = self.tree.inode(path) else { return Ok(()) };
        let earlier = self.ended.remove(path).filter(|e| e.at.elapsed() < self.config.retention);
        let ended_at = earlier.as_ref().map(|ended| ended.at);
        let subject = earlier.map_or_else(|| self.new_subject(path), |ended| ended.subject);
        let mut tracked = Tracked { inode, subject, is_incomplete: false };
        let outcome = tracked.open(&self.tree.directory(path), &self.layout, environment);
        if outcome == Ok(true) {
            self.tracked.insert(path.to_owned(), tracked);
        } else if let Some(at) = ended_at {
            tracked.subject.close(|_| true);
            self.ended.insert(path.to_owned(), Ended { at, subject: tracked.subject });
        }
        outcome.map(drop)
    }

    fn new_subject(&self, path: &Path) -> Subject {
        let labels: Labels = workload::labels(path).into();
        Subject::new(&self.layout, |_, cpu| match self.config.per_cpu {
            true => labels.iter().cloned().chain([("cpu", cpu.to_string())]).collect(),
            false => labels.clone(),
        })
    }

    pub fn read(&mut self, environment: &Environment, errors: &mut u64) -> ScopeReport {
        self.admit_dropped(environment);
        self.survey.iter_mut().for_each(GroupSurvey::start_reading);
        let disturbed = self.cpu_watch.disturbed(&*environment.kernel);
        let mut rows = Vec::with_capacity(self.tracked.len() + self.ended.len());
        for (path, tracked) in &mut self.tracked {
            let stopped = tracked.subject.read(&self.layout, &mut self.survey);
            *errors += stopped;
            if stopped > 0 || !disturbed.is_empty() || tracked.is_incomplete {
                tracked.subject.close(|cpu| disturbed.contains(cpu));
                if let Err(errno) =
                    tracked.open(&self.tree.directory(path), &self.layout, environment)
                {
                    let cause = environment.circumstances.explain_cgroup(errno);
                    self.survey.iter_mut().for_each(|group| group.failure = Some(cause.clone()));
                }
            }
            rows.extend(tracked.subject.rows());
        }
        self.ended.retain(|_, ended| ended.at.elapsed() < self.config.retention);
        rows.extend(self.ended.values_mut().flat_map(|ended| ended.subject.rows()));

        if self.tracked.is_empty() && !self.dropped.is_empty() {
            for group in &mut self.survey {
                (group.is_closed, group.failure) = (true, self.drop_cause.clone());
            }
        }
        self.layout.report(&self.survey, rows)
    }

    pub fn report(&self) -> CgroupReport {
        let by_state = [
            (CgroupState::Tracked, self.tracked.len()),
            (CgroupState::Ended, self.ended.len()),
            (CgroupState::Dropped, self.dropped.len()),
        ];
        let engine = match self.config.engine {
            Engine::Auto | Engine::Perf => Engine::Perf,
        };
        CgroupReport { engine, by_state }
    }
}

impl Tracked {
    /// Opens what is closed. Returns false for a cgroup that has just gone, as the tree will learn.
    fn open(
        &mut self,
        directory: &Path,
        layout: &Layout,
        environment: &Environment,
    ) -> Result<bool, Errno> {
        let is_this = |stat: fs::Stat| stat.st_ino == self.inode;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = fs::open(directory, flags, FileMode::empty()).and_then(|fd| {
            // Opening on a cgroup that replaced this one would count it twice.
            fs::fstat(&fd).ok().filter(|stat| is_this(*stat)).ok_or(Errno::NOENT)?;
            let failures = self.subject.open(layout, &*environment.kernel, Some(fd.as_fd()));
            failures.first().map_or(Ok(true), |(_, errno)| Err(*errno))
        });
        self.is_incomplete = opened.is_err();
        match opened {
            Err(_) if !fs::stat(directory).is_ok_and(is_this) => Ok(false),
            opened => opened,
        }
    }
}
