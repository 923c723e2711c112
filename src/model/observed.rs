//! What is measured without the kernel's perf interface. In a plan, each has an [`Attr`] of a type that
//! no PMU has.

use super::Attr;
use strum::VariantArray;

const TYPE_SCHEDULER: u32 = u32::MAX;
const TYPE_RESCTRL: u32 = u32::MAX - 1;

/// In the order in which the BPF program keeps them.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum SchedulerTime {
    Wait,
    BehindSelf,
    BehindOthers,
    Throttled,
    SmtShared,
}

impl SchedulerTime {
    pub fn attr(self) -> Attr {
        Attr::new(TYPE_SCHEDULER, self as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, VariantArray)]
pub enum ResctrlEvent {
    Traffic,
    LocalTraffic,
    Occupancy,
}

impl ResctrlEvent {
    pub fn attr(self) -> Attr {
        Attr::new(TYPE_RESCTRL, self as u64)
    }

    pub fn of(attr: &Attr) -> Option<ResctrlEvent> {
        ResctrlEvent::VARIANTS.iter().copied().find(|event| event.attr() == *attr)
    }

    /// The kernel's name for it.
    pub fn file(self) -> &'static str {
        match self {
            ResctrlEvent::Traffic => "mbm_total_bytes",
            ResctrlEvent::LocalTraffic => "mbm_local_bytes",
            ResctrlEvent::Occupancy => "llc_occupancy",
        }
    }
}
