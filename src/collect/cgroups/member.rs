//! One selected cgroup, while it lives and for a time after.

use crate::collect::layout::Layout;
use crate::collect::subject::Subject;
use crate::collect::survey::GroupSurvey;
use crate::model::Rows;
use crate::perf::Reading;
use crate::workload::Nameplate;
use std::time::Instant;

pub struct Member {
    pub plate: Nameplate,
    pub subject: Subject,
}

pub struct Tracked {
    pub inode: u64,
    pub member: Member,
    /// Some counters failed to open again, and are tried at each reading.
    pub is_incomplete: bool,
    /// Its last reading showed no activity, so another such would change nothing.
    pub was_idle: bool,
}

pub struct Ended {
    pub at: Instant,
    pub member: Member,
    /// Its last counts are yet to be read.
    pub is_open: bool,
    /// It is no longer selected, but still works. Its total is kept, and would be stale if shown.
    pub lives_on: bool,
}

impl Member {
    pub fn is_shown(&self) -> bool {
        self.plate.labels().is_some()
    }

    pub fn publish(&mut self, rows: &mut Rows) {
        if let Some(labels) = self.plate.labels() {
            self.subject.publish(labels, rows);
        }
    }
}

impl Ended {
    pub fn is_shown(&self) -> bool {
        !self.lives_on && self.member.is_shown()
    }

    /// The meter must have settled since the cgroup's end.
    pub fn finish(&mut self, layout: &Layout, survey: &mut [GroupSurvey]) {
        if std::mem::take(&mut self.is_open) {
            self.member.subject.read(layout, survey, &mut Reading::default());
            self.member.subject.close(|_| true);
        }
    }
}
