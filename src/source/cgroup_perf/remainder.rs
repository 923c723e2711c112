//! The work outside the counted cgroups, under the `perf` engine: a count for all tasks, less the
//! cgroups' counts. The first has the idle task's share too, so this holds only for the software
//! events that the idle task never causes.

use crate::host::perf::{Errno, GroupKind, Reading};
use crate::model::{Attr, CpuList, Labels};
use crate::source::Environment;
use crate::source::cost::is_never_idle;
use crate::source::counter::{Delta, OpenGroup};
use crate::source::layout::ScopeLayout;
use crate::store::{Subject, Writer};

#[derive(Default)]
pub struct Remainder {
    /// The layout's software group, and those of its counters that are opened here.
    group: usize,
    counters: Vec<usize>,
    attrs: Vec<Attr>,
    cpus: Vec<(u32, Option<OpenGroup>)>,
    flushed: Delta,
    /// A counter has failed to open on a CPU that is online, so the total lacks something for good.
    is_lost: bool,
}

impl Remainder {
    pub fn open(layout: &ScopeLayout, environment: &Environment) -> Remainder {
        let mut groups = layout.groups.iter().enumerate();
        let software = groups.rfind(|(_, group)| !group.is_hardware());
        let Some((index, group)) = software.filter(|(_, group)| group.cpus == layout.cpus) else {
            return Remainder::default();
        };
        let wanted =
            group.attrs.iter().copied().enumerate().filter(|(_, attr)| is_never_idle(attr));
        let (counters, attrs): (_, Vec<_>) = wanted.unzip();
        let cpus = group.cpus.iter().filter(|_| !attrs.is_empty()).map(|cpu| (cpu, None)).collect();
        let mut remainder = Remainder { group: index, counters, attrs, cpus, ..Default::default() };
        remainder.reopen(&CpuList::default(), environment);
        remainder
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
        for output in &layout.groups[self.group].outputs {
            let own = |counter: usize| self.counters.iter().position(|&n| n == counter);
            if output.counters.iter().all(|&counter| own(counter).is_some()) {
                let of_all = |counter| own(counter).map_or(0, |own| self.flushed.value(own));
                let rest = output.count(|counter| of_all(counter) - in_cgroups.value(counter));
                row.add(output.event, rest, !self.is_lost);
            }
        }
        self.flushed.clear();
    }
}
