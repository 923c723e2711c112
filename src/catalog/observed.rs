//! Events that are no counter of the kernel's perf interface. The BPF program takes some from the
//! scheduler, and resctrl has the others. They are counted only per cgroup.

use super::Catalog;
use crate::model::text::same_name;
use crate::model::*;

pub struct Observed {
    pub name: &'static str,
    pub meaning: &'static str,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub enum Origin {
    Scheduler(SchedulerTime),
    Resctrl(ResctrlEvent),
}

pub const ALL: [Observed; 8] = [
    Observed {
        name: "run-queue-wait",
        meaning: "Time in which tasks were runnable and not running",
        origin: Origin::Scheduler(SchedulerTime::Wait),
    },
    Observed {
        name: "run-queue-wait-self",
        meaning: "The wait for a CPU that other tasks of the same cgroup had",
        origin: Origin::Scheduler(SchedulerTime::BehindSelf),
    },
    Observed {
        name: "run-queue-wait-others",
        meaning: "The wait for a CPU that tasks of other cgroups had",
        origin: Origin::Scheduler(SchedulerTime::BehindOthers),
    },
    Observed {
        name: "run-queue-wait-throttled",
        meaning: "The wait while the cgroup's own CPU limit, or an ancestor's, held it back",
        origin: Origin::Scheduler(SchedulerTime::Throttled),
    },
    Observed {
        name: "smt-shared-time",
        meaning: "Time on a CPU while another cgroup ran on the core's other thread",
        origin: Origin::Scheduler(SchedulerTime::SmtShared),
    },
    Observed {
        name: "memory-traffic-bytes",
        meaning: "Bytes between the last-level cache and memory, by resctrl",
        origin: Origin::Resctrl(ResctrlEvent::Traffic),
    },
    Observed {
        name: "memory-local-traffic-bytes",
        meaning: "Bytes between the last-level cache and its own node's memory, by resctrl",
        origin: Origin::Resctrl(ResctrlEvent::LocalTraffic),
    },
    Observed {
        name: "llc-occupancy-bytes",
        meaning: "Bytes that the cgroup has in the last-level caches, by resctrl",
        origin: Origin::Resctrl(ResctrlEvent::Occupancy),
    },
];

pub fn find(name: &str) -> Option<&'static Observed> {
    ALL.iter().find(|event| same_name(event.name, name))
}

impl Observed {
    pub fn resolve(&self, catalog: &Catalog) -> (Unit, Target) {
        let (unit, class, term, refusal) = match self.origin {
            Origin::Scheduler(time) => {
                let has_no_smt = catalog.siblings.as_ref().is_some_and(|all| all.is_empty());
                let refusal =
                    (time == SchedulerTime::SmtShared && has_no_smt).then_some(Cause::NoSmt);
                (Unit::NANOSECONDS, PmuClass::Scheduler, Term::new(self.name, time.attr()), refusal)
            }
            Origin::Resctrl(event) => {
                let refusal = catalog.resctrl.as_ref().and_then(|resctrl| resctrl.why_not(event));
                (Unit::BYTES, PmuClass::Resctrl, Term::new(event.file(), event.attr()), refusal)
            }
        };
        let encoding = refusal.map_or(Ok(Encoding::single(term)), |cause| Err(cause.into()));
        (unit, Target { pmu: class.to_string(), class, cpus: None, encoding, is_misused: false })
    }
}
