//! Whether a core PMU can count the work of virtual machines, and tell it from the host's.

use super::Trial;
use crate::host::perf::{Errno, GroupKind, OpenError, Reading, general_event};
use crate::host::{CpuId, GuestSupport, intel};
use crate::model::{Attr, GuestFilter};

const ARM_INSTRUCTIONS: u64 = 0x08;
/// Far more than run between the reads of two counters of a group.
const ENOUGH_INSTRUCTIONS: u64 = 20_000;
/// Each reading makes the CPU run about a thousand instructions.
const MAX_READINGS: usize = 100;

/// The groups are too large, and so never count.
pub fn needs_exclude_guest(trial: &Trial) -> bool {
    let open =
        |guest_filter| trial.open(&[Attr { guest_filter, ..general_event(trial.pmu_type) }; 33]);
    matches!(open(GuestFilter::All), Err(OpenError { index: 0, errno: Errno::OPNOTSUPP }))
        && !matches!(open(GuestFilter::Host), Err(OpenError { index: 0, .. }))
}

/// Where the filter works, the guests' and the host's instructions add up to all, whether or not a
/// guest runs meanwhile. KVM drops AMD's bits for it in a virtual machine, so there each is all.
pub fn try_filter(trial: &Trial, id: &CpuId) -> GuestSupport {
    // AMD's code is the same as Intel's.
    let code = if matches!(id, CpuId::Arm { .. }) { ARM_INSTRUCTIONS } else { intel::INSTRUCTIONS };
    let attrs = [GuestFilter::All, GuestFilter::Guest, GuestFilter::Host]
        .map(|guest_filter| Attr { guest_filter, ..trial.raw(code) });
    let Ok(group) = trial.kernel.open(&attrs, trial.cpu, GroupKind::AllTasks) else {
        return GuestSupport::Full;
    };
    let mut reading = Reading::default();
    for _ in 0..MAX_READINGS {
        if group.read(&mut reading).is_ok()
            && let [all, guest, host] = reading.values[..]
            && all >= ENOUGH_INSTRUCTIONS
        {
            let is_ignored = guest + host > all + all / 2;
            return if is_ignored { GuestSupport::FilterIgnored } else { GuestSupport::Full };
        }
    }
    GuestSupport::Full
}
