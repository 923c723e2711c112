//! The host and uncore scopes: counters that see everything on their CPU.

use super::Environment;
use super::layout::Layout;
use super::subject::Subject;
use super::survey::GroupSurvey;
use crate::host::Host;
use crate::model::{HostBy, Rows, ScopeReport};
use crate::plan::series_labels;

pub struct SystemScope {
    pub layout: Layout,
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
        let mut subject = Subject::new(&layout, true, |group, cpu| {
            series_labels(layout.scope, by, host, &group.pmu, cpu)
        });
        subject.open(&layout, &*environment.kernel, None);
        SystemScope { survey: vec![GroupSurvey::default(); layout.groups.len()], layout, subject }
    }

    pub fn is_starved(&self) -> bool {
        self.survey.iter().any(|group| group.starved)
    }

    pub fn inherit(&mut self, old: SystemScope) {
        self.subject.inherit(old.subject, [&old.layout, &self.layout]);
    }

    pub fn close(&mut self) {
        self.subject.close(|_| true);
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
        subject.publish(&[], &mut rows);
        layout.report(survey, rows)
    }
}
