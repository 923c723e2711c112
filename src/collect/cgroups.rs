//! The cgroup scope: which cgroups are counted, left out or kept after their end.

use super::Environment;
use super::engine::Meter;
use super::layout::Layout;
use super::subject::Subject;
use super::survey::GroupSurvey;
use crate::cgroup::{Selection, Tree};
use crate::config::CgroupConfig;
use crate::model::*;
use crate::perf::{Errno, Reading};
use crate::workload;
use std::collections::{BTreeMap, BTreeSet};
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
    pub meter: Box<dyn Meter>,
    tracked: BTreeMap<PathBuf, Tracked>,
    ended: BTreeMap<PathBuf, Ended>,
    /// Selected, but not counted.
    dropped: BTreeSet<PathBuf>,
    /// Why the last of them was left out.
    drop_cause: Option<State>,
    logged_causes: BTreeSet<State>,
    last_size: RowsSize,
    /// Those of earlier plans' meters.
    earlier_mishaps: Mishaps,
}

/// What a scope leaves to the next plan that counts cgroups. It holds no counter.
pub struct CgroupTotals {
    layout: Layout,
    /// With the time at which each was last counted.
    subjects: Vec<(PathBuf, Instant, Subject)>,
    mishaps: Mishaps,
}

struct Tracked {
    inode: u64,
    subject: Subject,
    /// Some counters failed to open again, and are tried at each reading.
    is_incomplete: bool,
    /// Its last reading showed no activity, so another such would change nothing.
    was_idle: bool,
}

struct Ended {
    at: Instant,
    subject: Subject,
    /// Its last counts are yet to be read.
    is_open: bool,
}

impl Ended {
    /// The meter must have settled since the cgroup's end.
    fn finish(&mut self, layout: &Layout, survey: &mut [GroupSurvey]) {
        if std::mem::take(&mut self.is_open) {
            self.subject.read(layout, survey, &mut Reading::default());
            self.subject.close(|_| true);
        }
    }
}

impl CgroupScope {
    pub fn start(
        layout: Layout,
        meter: Box<dyn Meter>,
        root: PathBuf,
        config: &CgroupConfig,
        environment: &Environment,
    ) -> Self {
        let selection = Selection::of(config);
        let mut scope = CgroupScope {
            survey: vec![GroupSurvey::default(); layout.groups.len()],
            layout,
            config: config.clone(),
            tree: Tree::new(root, selection.depth()),
            selection,
            meter,
            tracked: BTreeMap::new(),
            ended: BTreeMap::new(),
            dropped: BTreeSet::new(),
            drop_cause: None,
            logged_causes: BTreeSet::new(),
            last_size: RowsSize::default(),
            earlier_mishaps: Mishaps::default(),
        };
        scope.follow_changes(environment);
        scope
    }

    pub fn follow_changes(&mut self, environment: &Environment) {
        let changed = self.tree.take_changes();
        let affected: BTreeSet<_> = changed.iter().flat_map(|path| path.ancestors()).collect();
        let mut has_settled = false;
        for &path in &affected {
            let wanted = self.tree.inode(path).filter(|_| self.selection.selects(path, &self.tree));
            if wanted != self.tracked.get(path).map(|tracked| tracked.inode) {
                // A cgroup that lives on has lost or regained its place to one below it, and must
                // not get that one's counts.
                let lives_on = !changed.contains(path) && !self.dropped.contains(path);
                if lives_on && !std::mem::replace(&mut has_settled, true) {
                    self.meter.settle();
                }
                self.end(path, lives_on || !self.meter.lags());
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
        self.meter.attend();
    }

    /// Once settled, a cgroup is read a last time and closed, since counters would pin it.
    fn end(&mut self, path: &Path, is_settled: bool) {
        let Some((path, Tracked { subject, .. })) = self.tracked.remove_entry(path) else {
            return;
        };
        let mut ended = Ended { at: Instant::now(), subject, is_open: true };
        if is_settled {
            ended.finish(&self.layout, &mut self.survey);
        }
        self.ended.insert(path, ended);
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
        self.meter.lack_of_room(&self.layout, environment)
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
        let mut earlier =
            self.ended.remove(path).filter(|e| e.at.elapsed() < self.config.retention);
        if let Some(ended) = earlier.as_mut().filter(|ended| ended.is_open) {
            self.meter.settle();
            ended.finish(&self.layout, &mut self.survey);
        }
        let ended_at = earlier.as_ref().map(|ended| ended.at);
        let mut subject = earlier.map_or_else(|| self.new_subject(path), |ended| ended.subject);
        let directory = self.tree.directory(path);
        let outcome = self.meter.open(&directory, inode, &mut subject, &self.layout, environment);
        if outcome == Ok(true) {
            self.tracked.insert(
                path.to_owned(),
                Tracked { inode, subject, is_incomplete: false, was_idle: false },
            );
        } else if let Some(at) = ended_at {
            subject.close(|_| true);
            self.ended.insert(path.to_owned(), Ended { at, subject, is_open: false });
        }
        outcome.map(drop)
    }

    fn new_subject(&self, path: &Path) -> Subject {
        let labels: Labels = workload::labels(path).into();
        Subject::new(&self.layout, self.meter.counts_by_cpu(), |_, cpu| match self.config.per_cpu {
            true => labels.iter().cloned().chain([("cpu", cpu.to_string())]).collect(),
            false => labels.clone(),
        })
    }

    pub fn read(&mut self, environment: &Environment, errors: &mut u64) -> ScopeReport {
        self.admit_dropped(environment);
        self.survey.iter_mut().for_each(GroupSurvey::start_reading);
        let disturbed =
            self.meter.start_reading(&self.layout, environment, &mut self.survey, errors);
        let (mut rows, mut scratch) = (Rows::sized_like(self.last_size), Reading::default());
        for (path, tracked) in &mut self.tracked {
            let is_idle = !self.meter.may_have_run(tracked.inode);
            let stopped = match std::mem::replace(&mut tracked.was_idle, is_idle) && is_idle {
                true => 0,
                false => tracked.subject.read(&self.layout, &mut self.survey, &mut scratch),
            };
            *errors += stopped;
            if stopped > 0 || !disturbed.is_empty() || tracked.is_incomplete {
                tracked.subject.close(|cpu| disturbed.contains(cpu));
                let (directory, Tracked { inode, subject, .. }) =
                    (self.tree.directory(path), &mut *tracked);
                let outcome =
                    self.meter.open(&directory, *inode, subject, &self.layout, environment);
                tracked.is_incomplete = outcome.is_err();
                if let Err(errno) = outcome {
                    let cause = environment.circumstances.explain_cgroup(errno);
                    self.survey.iter_mut().for_each(|group| group.failure = Some(cause.clone()));
                }
            }
            tracked.subject.publish(&mut rows);
        }
        self.ended.retain(|_, ended| ended.at.elapsed() < self.config.retention);
        for ended in self.ended.values_mut() {
            ended.finish(&self.layout, &mut self.survey);
            ended.subject.publish(&mut rows);
        }

        if self.tracked.is_empty() && !self.dropped.is_empty() {
            for group in &mut self.survey {
                (group.is_closed, group.failure) = (true, self.drop_cause.clone());
            }
        }
        self.last_size = rows.size();
        self.layout.report(&self.survey, rows)
    }

    pub fn is_starved(&self) -> bool {
        self.survey.iter().any(|group| group.starved)
    }

    /// No fewer than it holds.
    pub fn descriptors(&self) -> usize {
        let copies = if self.meter.engine() == Engine::Perf { self.tracked.len() } else { 1 };
        copies * self.layout.descriptors() + 2 * self.layout.cpus().iter().count()
    }

    pub fn close(&mut self) {
        self.tracked.values_mut().for_each(|tracked| tracked.subject.close(|_| true));
    }

    pub fn into_totals(self) -> CgroupTotals {
        let mishaps = self.earlier_mishaps + self.meter.mishaps().unwrap_or_default();
        let tracked = self.tracked.into_iter().map(|(path, t)| (path, Instant::now(), t.subject));
        let ended = self.ended.into_iter().map(|(path, ended)| (path, ended.at, ended.subject));
        let mut subjects: Vec<_> = tracked.chain(ended).collect();
        subjects.iter_mut().for_each(|(_, _, subject)| subject.close(|_| true));
        CgroupTotals { layout: self.layout, subjects, mishaps }
    }

    /// Goes on from the totals of the same cgroups under an earlier plan.
    pub fn inherit(&mut self, old: CgroupTotals) {
        self.earlier_mishaps = old.mishaps;
        for (path, at, subject) in old.subjects {
            let layouts = [&old.layout, &self.layout];
            if let Some(tracked) = self.tracked.get_mut(&path) {
                tracked.subject.inherit(subject, layouts);
                tracked.was_idle = false;
            } else {
                let mut heir = self.new_subject(&path);
                heir.inherit(subject, layouts);
                self.ended.insert(path, Ended { at, subject: heir, is_open: false });
            }
        }
    }

    pub fn report(&self) -> CgroupReport {
        let by_state = [
            (CgroupState::Tracked, self.tracked.len()),
            (CgroupState::Ended, self.ended.len()),
            (CgroupState::Dropped, self.dropped.len()),
        ];
        let mishaps = self.meter.mishaps().map(|own| self.earlier_mishaps + own);
        CgroupReport { engine: self.meter.engine(), mishaps, by_state }
    }
}
