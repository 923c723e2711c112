//! A scope's groups as the kernel has admitted them, and the status of its events.

use super::Environment;
use super::survey::GroupSurvey;
use crate::model::*;
use crate::perf::Errno;
use crate::plan::Plan;
use std::sync::Arc;

pub struct Layout {
    pub scope: Scope,
    pub events: Vec<Arc<Event>>,
    /// For each event, what must be the same for a total to go on under another layout.
    pub identities: Vec<String>,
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
    /// It cannot truly stay at 0, since even reading a counter takes cycles and instructions.
    pub must_rise: bool,
}

impl Layout {
    /// The scope when nothing in it can count. `state` is for the events that have no other cause.
    pub fn refused(self, state: State) -> Layout {
        Layout {
            refusals: self.refusals.into_iter().map(|own| own.or(Some(state.clone()))).collect(),
            placements: vec![Arc::from([]); self.events.len()],
            groups: Vec::new(),
            covered: Arc::from([]),
            ..self
        }
    }

    pub fn new(scope: Scope, plan: Plan) -> Layout {
        let mut covered = Vec::new();
        let mut placements = vec![Vec::new(); plan.events.len()];
        let mut groups = Vec::new();
        for group in &plan.groups {
            let name = &plan.name_of(group).to_owned();
            let attrs = group.attrs();
            let counter = |term: &Term| attrs.iter().position(|attr| *attr == term.attr);
            let mut outputs = Vec::new();
            for member in &group.members {
                let terms = member.encoding.terms.iter();
                let terms = terms.filter_map(|term| Some((counter(term)?, term.weight))).collect();
                let event = &plan.events[member.event].event;
                let must_rise = ["cycles", "instructions"].contains(&event.name.as_str());
                outputs.push(Output { event: member.event, terms, must_rise });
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
            let coverage = group.is_hardware().then(|| {
                covered.iter().position(|known| known == name).unwrap_or_else(|| {
                    covered.push(name.clone());
                    covered.len() - 1
                })
            });
            let (pmu, cpus) = (group.pmu.clone(), group.cpus.clone());
            groups.push(GroupLayout { pmu, cpus, attrs, outputs, coverage });
        }
        Layout {
            scope,
            identities: plan
                .events
                .iter()
                .map(|p| format!("{} {:?}", p.event.metric, p.event.unit))
                .collect(),
            events: plan.events.iter().map(|planned| planned.event.clone()).collect(),
            groups,
            covered: covered.into(),
            refusals: plan.events.into_iter().map(|planned| planned.refusal).collect(),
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
                counts[output.event] |= survey.counts(output.event);
                problems[output.event] =
                    problems[output.event].take().or_else(|| survey.problem(output.event));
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
            since: Vec::new(),
        }
    }
}
