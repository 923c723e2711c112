//! Carries the cgroups' totals from one plan to the next.

use super::CgroupScope;
use super::member::{Ended, Member};
use crate::collect::layout::Layout;
use crate::model::{Engine, Mishaps};
use crate::perf::Reading;
use crate::plan::SENTINELS;
use std::path::PathBuf;
use std::time::Instant;

/// What a scope leaves to the next plan that counts cgroups. It holds no counter.
pub struct CgroupTotals {
    layout: Layout,
    members: Vec<(PathBuf, Ended)>,
    mishaps: Mishaps,
}

impl CgroupScope {
    /// No fewer than it holds.
    pub fn descriptors(&self) -> usize {
        let copies = if self.meter.engine() == Engine::Perf { self.tracked.len() } else { 1 };
        copies * self.layout.descriptors() + SENTINELS * self.layout.cpus().iter().count()
    }

    pub fn close(&mut self) {
        self.tracked.values_mut().for_each(|tracked| tracked.member.subject.close(|_| true));
    }

    /// Reads each cgroup a last time, and under `next` right after, where that will go on from.
    pub fn read_beside(&mut self, mut next: Option<&mut CgroupScope>) {
        // The first round leaves the second little to take.
        for _ in 0..2 {
            self.meter.settle();
            next.iter_mut().for_each(|next| next.meter.settle());
        }
        let mut scratch = Reading::default();
        for (path, tracked) in &mut self.tracked {
            tracked.member.subject.read(&self.layout, &mut self.survey, &mut scratch);
            if let Some(next) = &mut next
                && let Some(heir) = next.tracked.get_mut(path)
            {
                heir.member.subject.read(&next.layout, &mut next.survey, &mut scratch);
            }
        }
        self.ended.values_mut().for_each(|ended| ended.finish(&self.layout, &mut self.survey));
    }

    pub fn into_totals(mut self) -> CgroupTotals {
        self.close();
        let mishaps = self.earlier_mishaps + self.meter.mishaps().unwrap_or_default();
        let living = |member| Ended { at: Instant::now(), member, is_open: false, lives_on: true };
        let tracked =
            self.tracked.into_iter().map(|(path, tracked)| (path, living(tracked.member)));
        CgroupTotals {
            layout: self.layout,
            members: self.ended.into_iter().chain(tracked).collect(),
            mishaps,
        }
    }

    /// Goes on from the totals of the same cgroups under an earlier plan.
    pub fn inherit(&mut self, old: CgroupTotals) {
        self.earlier_mishaps = old.mishaps;
        for (path, Ended { at, member: Member { plate, subject }, lives_on, .. }) in old.members {
            let layouts = [&old.layout, &self.layout];
            if let Some(tracked) = self.tracked.get_mut(&path) {
                tracked.member.subject.inherit(subject, layouts);
                (tracked.member.plate, tracked.was_idle) = (plate, false);
            } else {
                let mut member = Member { plate, ..self.new_member(&path) };
                member.subject.inherit(subject, layouts);
                let lives_on = lives_on && !self.ended.contains_key(&path);
                self.keep(path, Ended { at, member, is_open: false, lives_on });
            }
        }
    }
}
