//! The work outside the counted cgroups, under the `perf` engine: a count for all tasks, less the
//! cgroups' counts. The first has the idle task's share too, so this holds only for the software
//! events that the idle task never causes.

use crate::host::perf::{Errno, GroupKind, Reading};
use crate::model::{Attr, CpuList, Labels, TYPE_SOFTWARE};
use crate::source::Environment;
use crate::source::counter::{Delta, OpenGroup};
use crate::source::layout::{Output, ScopeLayout};
use crate::store::{Subject, Writer};

/// The software events of page faults, of other faults and of migrations.
const NEVER_IDLE: [u64; 6] = [2, 4, 5, 6, 7, 8];

#[derive(Default)]
pub struct Remainder {
    /// The layout's software group, and those of its counters that are opened here.
    group: usize,
    counters: Vec<usize>,
    pub attrs: Vec<Attr>,
    cpus: Vec<(u32, Option<OpenGroup>)>,
    flushed: Delta,
    /// A counter has failed to open on a CPU that is online, so the total lacks something for good.
    is_lost: bool,
}

impl Remainder {
    pub fn open(layout: &ScopeLayout, environment: &Environment) -> Remainder {
        let mut remainder = Remainder::closed(layout);
        remainder.reopen(&CpuList::default(), environment);
        remainder
    }

    pub fn closed(layout: &ScopeLayout) -> Remainder {
        let mut groups = layout.groups.iter().enumerate();
        let software = groups.rfind(|(_, group)| !group.is_hardware());
        let Some((index, group)) = software.filter(|(_, group)| group.cpus == layout.cpus) else {
            return Remainder::default();
        };
        let is_never_idle = |a: &Attr| a.kind == TYPE_SOFTWARE && NEVER_IDLE.contains(&a.config[0]);
        let wanted = group.attrs.iter().copied().enumerate().filter(|(_, a)| is_never_idle(a));
        let (counters, attrs): (_, Vec<_>) = wanted.unzip();
        let cpus = group.cpus.iter().filter(|_| !attrs.is_empty()).map(|cpu| (cpu, None)).collect();
        Remainder { group: index, counters, attrs, cpus, ..Default::default() }
    }

    /// The events that it has all counters of.
    pub fn outputs<'a>(&self, layout: &'a ScopeLayout) -> impl Iterator<Item = &'a Output> {
        let outputs = layout.groups.get(self.group).into_iter().flat_map(|group| &group.outputs);
        outputs.filter(|output| output.counters.iter().all(|n| self.counters.contains(n)))
    }

    /// Opens what is closed, and anew on the `changed` CPUs.
    pub fn reopen(&mut self, changed: &CpuList, environment: &Environment) {
        for (cpu, counter) in &mut self.cpus {
            counter.take_if(|_| changed.contains(*cpu));
            if counter.is_none() {
                match environment.kernel.open(&self.attrs, *cpu, GroupKind::AllTasks) {
                    Ok(group) => *counter = Some(OpenGroup::new(group)),
                    Err(error) => self.is_lost |= error.errno != Errno::NODEV,
                }
            }
        }
    }

    pub fn flush(&mut self) {
        let mut scratch = Reading::default();
        for (_, counter) in &mut self.cpus {
            counter.take_if(|counter| counter.read(&mut self.flushed, &mut scratch).is_err());
        }
    }

    pub fn discard(&mut self) {
        self.flushed.clear();
    }

    /// `outermost` has the counts of the cgroups that are inside no other counted one, by group.
    pub fn write<'a>(
        &mut self,
        outermost: impl Iterator<Item = (usize, &'a Delta)>,
        layout: &ScopeLayout,
        store: &mut Writer,
    ) {
        let mut in_cgroups = Delta::default();
        outermost
            .filter(|(group, _)| *group == self.group)
            .for_each(|(_, d)| in_cgroups.add_delta(d));
        let mut row = store.row(Subject::Unattributed, &Labels::default());
        let own = |counter: usize| self.counters.iter().position(|&n| n == counter);
        let of_all = |counter| own(counter).map_or(0, |own| self.flushed.value(own));
        for output in self.outputs(layout) {
            let rest = output.count(|counter| of_all(counter) - in_cgroups.value(counter));
            row.add(output.event, rest, !self.is_lost);
        }
        self.flushed.clear();
    }
}
