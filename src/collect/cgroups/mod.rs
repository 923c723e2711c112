//! The cgroup scope: which cgroups are counted, left out or kept after their end.

mod handover;
mod member;

pub use handover::CgroupTotals;

use super::Environment;
use super::engine::Meter;
use super::layout::Layout;
use super::subject::Subject;
use super::survey::GroupSurvey;
use crate::cgroup::{Names, Selection, Tree};
use crate::config::CgroupConfig;
use crate::model::*;
use crate::perf::{Errno, Reading};
use member::{Ended, Member, Tracked};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

/// As many ended cgroups are kept as `cgroups.limit`, and at least this many.
const MIN_ENDED_KEPT: usize = 1000;

pub struct CgroupScope {
    pub layout: Layout,
    survey: Vec<GroupSurvey>,
    config: CgroupConfig,
    selection: Selection,
    pub tree: Tree,
    names: Names,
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

impl CgroupScope {
    pub fn start(
        layout: Layout,
        meter: Box<dyn Meter>,
        root: PathBuf,
        names: Names,
        config: &CgroupConfig,
        environment: &Environment,
    ) -> Self {
        let selection = Selection::of(config);
        let mut scope = CgroupScope {
            survey: vec![GroupSurvey::default(); layout.groups.len()],
            layout,
            config: config.clone(),
            tree: Tree::new(root, selection.depth()),
            names,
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
        let sandboxes = self.names.follow(&changed, &self.tree);
        self.reselect(&changed, sandboxes.as_deref().unwrap_or_default(), environment);
        // The links of a pod that ends may be gone by the next reading.
        if sandboxes.is_some() {
            self.update_names();
        }
        self.meter.attend();
    }

    fn update_names(&mut self) {
        let tracked = self.tracked.iter_mut().map(|(path, t)| (path, &mut t.member.plate));
        let ended = self.ended.iter_mut().map(|(path, ended)| (path, &mut ended.member.plate));
        let now = Instant::now();
        for (path, plate) in tracked.chain(ended) {
            self.names.update(plate, path, now);
        }
    }

    /// `changed` have come or gone, and `sandboxes` have turned out to be one, or not to be.
    fn reselect(
        &mut self,
        changed: &BTreeSet<PathBuf>,
        sandboxes: &[PathBuf],
        environment: &Environment,
    ) {
        let ancestors = changed.iter().flat_map(|path| path.ancestors());
        let affected: BTreeSet<_> =
            ancestors.chain(sandboxes.iter().map(PathBuf::as_path)).collect();
        let mut has_settled = false;
        for &path in &affected {
            let wanted = self
                .tree
                .inode(path)
                .filter(|_| self.selection.selects(path, &self.tree, &self.names.pods));
            if wanted != self.tracked.get(path).map(|tracked| tracked.inode) {
                // A cgroup that lives on has lost or regained its place to one below it, and must
                // not get that one's counts.
                let lives_on = !changed.contains(path) && !self.dropped.contains(path);
                if wanted.is_none() && self.names.pods.is_sandbox(path) {
                    self.tracked.remove(path);
                }
                if lives_on && !std::mem::replace(&mut has_settled, true) {
                    self.meter.settle();
                }
                self.end(path, lives_on);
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

    /// Once settled, a cgroup is read a last time and closed, since counters would pin it.
    fn end(&mut self, path: &Path, lives_on: bool) {
        let Some((path, Tracked { member, .. })) = self.tracked.remove_entry(path) else {
            return;
        };
        let mut ended = Ended { at: Instant::now(), member, is_open: true, lives_on };
        if lives_on || !self.meter.lags() {
            ended.finish(&self.layout, &mut self.survey);
        }
        self.keep(path, ended);
    }

    fn keep(&mut self, path: PathBuf, ended: Ended) {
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
        let ended_at = earlier.as_ref().map(|ended| (ended.at, ended.lives_on));
        let mut member = earlier.map_or_else(|| self.new_member(path), |ended| ended.member);
        let directory = self.tree.directory(path);
        let outcome =
            self.meter.open(&directory, inode, &mut member.subject, &self.layout, environment);
        if outcome == Ok(true) {
            self.tracked.insert(
                path.to_owned(),
                Tracked { inode, member, is_incomplete: false, was_idle: false },
            );
        } else if let Some((at, lives_on)) = ended_at {
            member.subject.close(|_| true);
            self.ended.insert(path.to_owned(), Ended { at, member, is_open: false, lives_on });
        }
        outcome.map(drop)
    }

    fn new_member(&self, path: &Path) -> Member {
        let labels = |_: &_, cpu: u32| match self.config.per_cpu {
            true => Labels::from([("cpu", cpu.to_string())]),
            false => Labels::default(),
        };
        Member {
            plate: self.names.pods.nameplate(path, Instant::now()),
            subject: Subject::new(&self.layout, self.meter.counts_by_cpu(), labels),
        }
    }

    pub fn read(&mut self, environment: &Environment, errors: &mut u64) -> ScopeReport {
        if let Some(sandboxes) = self.names.refresh() {
            self.reselect(&BTreeSet::new(), &sandboxes, environment);
        }
        self.admit_dropped(environment);
        if self.names.has_seen_pods() {
            self.update_names();
        }
        self.survey.iter_mut().for_each(GroupSurvey::start_reading);
        let disturbed =
            self.meter.start_reading(&self.layout, environment, &mut self.survey, errors);
        let (mut rows, mut scratch) = (Rows::sized_like(self.last_size), Reading::default());
        for (path, tracked) in &mut self.tracked {
            let subject = &mut tracked.member.subject;
            let is_idle = !self.meter.may_have_run(tracked.inode);
            let stopped = match std::mem::replace(&mut tracked.was_idle, is_idle) && is_idle {
                true => 0,
                false => subject.read(&self.layout, &mut self.survey, &mut scratch),
            };
            *errors += stopped;
            if stopped > 0 || !disturbed.is_empty() || tracked.is_incomplete {
                subject.close(|cpu| disturbed.contains(cpu));
                let directory = self.tree.directory(path);
                let outcome =
                    self.meter.open(&directory, tracked.inode, subject, &self.layout, environment);
                tracked.is_incomplete = outcome.is_err();
                if let Err(errno) = outcome {
                    let cause = environment.circumstances.explain_cgroup(errno);
                    self.survey.iter_mut().for_each(|group| group.failure = Some(cause.clone()));
                }
            }
            tracked.member.publish(&mut rows);
        }
        self.ended.retain(|_, ended| ended.at.elapsed() < self.config.retention);
        for ended in self.ended.values_mut() {
            ended.finish(&self.layout, &mut self.survey);
            if ended.is_shown() {
                ended.member.publish(&mut rows);
            }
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

    pub fn report(&self) -> CgroupReport {
        let shown = self.tracked.values().filter(|tracked| tracked.member.is_shown()).count();
        let by_state = [
            (CgroupState::Tracked, shown),
            (CgroupState::Waiting, self.tracked.len() - shown),
            (CgroupState::Ended, self.ended.values().filter(|ended| ended.is_shown()).count()),
            (CgroupState::Dropped, self.dropped.len()),
        ];
        let mishaps = self.meter.mishaps().map(|own| self.earlier_mishaps + own);
        CgroupReport { engine: self.meter.engine(), mishaps, by_state }
    }
}
