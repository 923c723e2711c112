//! A scope's groups as the kernel has admitted them, and the status of its events.

use super::Environment;
use super::survey::GroupSurvey;
use crate::model::*;
use crate::perf::{Errno, OpenError};
use crate::plan::{Group, ScopePlan};
use std::sync::Arc;

pub struct Layout {
    pub scope: Scope,
    pub events: Vec<Arc<Event>>,
    pub groups: Vec<GroupLayout>,
    /// The names of the groups with hardware events. Core types share a name and its series.
    pub covered: Arc<[String]>,
    refusals: Vec<Option<State>>,
    placements: Vec<Arc<[Placement]>>,
}

pub struct GroupLayout {
    pub pmu: String,
    pub cpus: CpuList,
    pub attrs: Vec<Attr>,
    pub outputs: Vec<Output>,
    /// An index into [`Layout::covered`].
    pub coverage: Option<usize>,
}

/// An event as a weighted sum of a group's counters.
pub struct Output {
    pub event: usize,
    pub terms: Vec<(usize, i64)>,
}

impl Layout {
    /// Tries each group, and leaves out the events that the kernel refuses.
    pub fn admit(mut plan: ScopePlan, environment: &Environment) -> Layout {
        let mut groups = std::mem::take(&mut plan.groups);
        for group in &mut groups {
            while let Some((attr, state)) = first_refusal(group, environment) {
                let uses =
                    |encoding: &Encoding| encoding.terms.iter().any(|term| term.attr == attr);
                for member in group.members.extract_if(.., |member| uses(&member.encoding)) {
                    plan.refuse(member.event, state.clone());
                }
            }
        }
        groups.retain(|group| !group.members.is_empty());
        Layout::new(ScopePlan { groups, ..plan })
    }

    /// The scope when nothing in it can count. `state` is for the events that have no other cause.
    pub fn refused(self, state: Option<State>) -> Layout {
        let refusals = self.refusals.into_iter().map(|own| own.or(state.clone())).collect();
        Layout::new(ScopePlan {
            scope: self.scope,
            events: self.events,
            refusals,
            groups: Vec::new(),
        })
    }

    fn new(plan: ScopePlan) -> Layout {
        let mut covered = Vec::new();
        let mut placements = vec![Vec::new(); plan.events.len()];
        let mut groups = Vec::new();
        for group in plan.groups {
            let name = &plan.events[group.members[0].event].metric;
            let attrs = group.attrs();
            let counter = |term: &Term| attrs.iter().position(|attr| *attr == term.attr);
            let mut outputs = Vec::new();
            for member in &group.members {
                let terms = member.encoding.terms.iter();
                let terms = terms.filter_map(|term| Some((counter(term)?, term.weight))).collect();
                outputs.push(Output { event: member.event, terms });
                let pmu =
                    if member.is_hardware() { group.pmu.clone() } else { member.class.to_string() };
                let placed: &mut Vec<Placement> = &mut placements[member.event];
                if placed.iter().all(|placement| placement.pmu != pmu) {
                    placed.push(Placement {
                        pmu,
                        group: name.clone(),
                        encoding: member.encoding.clone(),
                    });
                }
            }
            let coverage = group.members.iter().any(|member| member.is_hardware()).then(|| {
                covered.iter().position(|known| known == name).unwrap_or_else(|| {
                    covered.push(name.clone());
                    covered.len() - 1
                })
            });
            groups.push(GroupLayout { pmu: group.pmu, cpus: group.cpus, attrs, outputs, coverage });
        }
        Layout {
            scope: plan.scope,
            events: plan.events,
            groups,
            covered: covered.into(),
            refusals: plan.refusals,
            placements: placements.into_iter().map(Arc::from).collect(),
        }
    }

    pub fn cpus(&self) -> CpuList {
        self.groups.iter().flat_map(|group| group.cpus.iter()).collect()
    }

    /// Why a group that was admitted does not open on some CPU.
    pub fn explain(&self, group: usize, errno: Errno, environment: &Environment) -> State {
        let class = self.events[self.groups[group].outputs[0].event].class();
        environment.circumstances.explain(errno, class)
    }

    /// What counting everything once takes.
    pub fn descriptors(&self) -> usize {
        self.groups.iter().map(|group| group.attrs.len() * group.cpus.iter().count()).sum()
    }

    /// `survey` has an entry for each group. An event that does not count gets no series.
    pub fn report(&self, survey: &[GroupSurvey], mut rows: Rows) -> ScopeReport {
        let mut counts = vec![false; self.events.len()];
        let mut problems = self.refusals.clone();
        for (group, survey) in self.groups.iter().zip(survey) {
            for output in &group.outputs {
                counts[output.event] |= survey.counts();
                problems[output.event] = problems[output.event].take().or_else(|| survey.problem());
            }
        }
        (0..counts.len()).filter(|&event| !counts[event]).for_each(|event| rows.hide(event));
        let events = problems.into_iter().enumerate().map(|(index, problem)| EventReport {
            event: self.events[index].clone(),
            placements: self.placements[index].clone(),
            state: match problem {
                None => State::COUNTING,
                Some(problem) if counts[index] => State::new(Status::Partial, problem.reason),
                Some(problem) => problem,
            },
        });
        ScopeReport {
            scope: self.scope,
            events: events.collect(),
            groups: self.covered.clone(),
            rows,
        }
    }
}

/// The first counter of `group` that does not open, and why.
fn first_refusal(group: &Group, environment: &Environment) -> Option<(Attr, State)> {
    let attrs = group.attrs();
    let cpu = group.cpus.iter().next().filter(|_| !attrs.is_empty())?;
    let OpenError { index, errno } = environment.kernel.open(&attrs, cpu, None).err()?;
    let attr = attrs[index];
    let opens_alone = || environment.kernel.open(&[attr], cpu, None).is_ok();
    if index > 0 && errno == Errno::INVAL && opens_alone() {
        let reason = format!(
            "its group needs {} counters, and the kernel has room for {index}; split the group",
            attrs.len()
        );
        return Some((attr, State::new(Status::Failed, reason)));
    }
    let member = group.members.iter().find(|m| m.encoding.terms.iter().any(|t| t.attr == attr))?;
    Some((attr, environment.circumstances.explain(errno, member.class)))
}
