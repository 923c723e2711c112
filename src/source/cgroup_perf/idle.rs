//! The kernel counts the idle task for the root cgroup. This takes its time out of that one's clocks.

use crate::catalog::{CPU_CLOCK, TASK_CLOCK};
use crate::model::TYPE_SOFTWARE;
use crate::source::counter::Delta;
use crate::source::layout::GroupLayout;
use foldhash::HashMap;
use std::path::Path;

/// The id of a hierarchy's own root, which the `/` of a cgroup namespace is not.
pub const ROOT_CGROUP: u64 = 1;

/// For how many nanoseconds each online CPU has been idle, to the last whole tick.
pub fn idle_times(procfs: &Path) -> HashMap<u32, u64> {
    let tick = 1_000_000_000 / procfs::ticks_per_second();
    let of_cpu = |line: &str| {
        let mut words = line.split_whitespace();
        let cpu = words.next()?.strip_prefix("cpu")?.parse().ok()?;
        let idle_and_iowait = words.skip(3).take(2).map(|word| word.parse::<u64>().ok());
        Some((cpu, tick * idle_and_iowait.sum::<Option<u64>>()?))
    };
    let text = std::fs::read_to_string(procfs.join("stat")).unwrap_or_default();
    text.lines().filter_map(of_cpu).collect()
}

/// The clocks of one group on one CPU.
pub struct IdleClocks {
    counters: Vec<usize>,
    /// Their group has hardware events, and so may run for only a part of the time.
    may_pause: bool,
    /// The CPU's idle time, as far as it has been taken out.
    taken_out: u64,
}

impl IdleClocks {
    /// `idle` is the CPU's idle time when the group is opened.
    pub fn among(group: &GroupLayout, idle: u64) -> Option<IdleClocks> {
        let (attrs, may_pause) = (&group.attrs, group.is_hardware());
        let is_clock = |&n: &usize| {
            attrs[n].kind == TYPE_SOFTWARE && [CPU_CLOCK, TASK_CLOCK].contains(&attrs[n].config[0])
        };
        let counters = Vec::from_iter((0..attrs.len()).filter(is_clock));
        (!counters.is_empty()).then_some(IdleClocks { counters, may_pause, taken_out: idle })
    }

    /// A tick can be longer than all of `gain`, and the rest of it then waits.
    pub fn take_out(&mut self, idle: u64, gain: &mut Delta) {
        let (whole, share) = match self.may_pause && gain.running < gain.enabled {
            true => (gain.enabled, gain.running as f64 / gain.enabled as f64),
            false => (gain.value(self.counters[0]) as u64, 1.0),
        };
        let time = idle.saturating_sub(self.taken_out).min(whole);
        self.taken_out += time;
        let clocks = gain.values.iter_mut().enumerate().filter(|(n, _)| self.counters.contains(n));
        clocks.for_each(|(_, clock)| *clock = clock.saturating_sub((time as f64 * share) as u64));
    }
}
