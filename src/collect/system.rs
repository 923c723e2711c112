//! The host and uncore scopes: counters that see everything on their CPU.

use super::Environment;
use super::layout::{GroupLayout, Layout};
use super::subject::Subject;
use super::survey::GroupSurvey;
use crate::host::Host;
use crate::model::{HostBy, Labels, Rows, Scope, ScopeReport};

pub struct SystemScope {
    layout: Layout,
    subject: Subject,
    survey: Vec<GroupSurvey>,
}

impl SystemScope {
    pub fn start(
        layout: Layout,
        by: HostBy,
        host: &Host,
        environment: &Environment,
    ) -> SystemScope {
        let mut subject =
            Subject::new(&layout, true, |group, cpu| labels(layout.scope, by, host, group, cpu));
        subject.open(&layout, &*environment.kernel, None);
        SystemScope { survey: vec![GroupSurvey::default(); layout.groups.len()], layout, subject }
    }

    pub fn read(&mut self, environment: &Environment, errors: &mut u64) -> ScopeReport {
        let SystemScope { layout, subject, survey } = self;
        survey.iter_mut().for_each(GroupSurvey::start_reading);
        *errors += subject.read(layout, survey, &mut Default::default());

        for (group, errno) in subject.open(layout, &*environment.kernel, None) {
            survey[group].note_failure(layout.explain(group, errno, environment));
        }
        let mut closed = vec![0; survey.len()];
        subject.closed().for_each(|(group, _)| closed[group] += 1);
        for ((survey, group), closed) in survey.iter_mut().zip(&layout.groups).zip(closed) {
            if closed == group.cpus.iter().count() {
                survey.note_closed();
            }
        }
        let mut rows = Rows::default();
        subject.publish(&mut rows);
        layout.report(survey, rows)
    }
}

fn labels(scope: Scope, by: HostBy, host: &Host, group: &GroupLayout, number: u32) -> Labels {
    let cpu = host.cpu(number);
    let package = ("package", cpu.package.to_string());
    if scope == Scope::Uncore {
        return [("pmu", group.pmu.clone()), package].into();
    }
    let place = match by {
        HostBy::Cpu => vec![("cpu", number.to_string())],
        HostBy::Core => vec![package, ("core", cpu.core.to_string())],
        HostBy::Package => vec![package],
        HostBy::Host => vec![],
    };
    place.into_iter().chain(host.core_type(number).map(|name| ("core_type", name.into()))).collect()
}
