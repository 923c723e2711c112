//! What the kernel's Intel driver knows of this CPU. It opens almost any code, so each trial asks
//! for something that a driver with the knowledge must refuse.

use super::Trial;
use crate::host::perf::{Errno, GroupKind, OpenError};
use crate::host::{Pmu, intel};
use crate::model::Attr;

pub fn try_intel(trial: &Trial, pmu: &mut Pmu) {
    // While no counter is open, the driver sets up buffers on every CPU for each that it opens.
    let _keeps_buffers =
        trial.kernel.open(&[trial.raw(intel::INSTRUCTIONS)], trial.cpu, GroupKind::AllTasks);
    let findings = &mut pmu.findings;

    let any_thread = trial.open(&[trial.raw(intel::CYCLES | intel::ANY_THREAD)]);
    findings.refuses_any_thread = matches!(any_thread, Err(OpenError { errno: Errno::INVAL, .. }));

    // One fixed counter cannot hold two events.
    let fits_twice = |code: &u64| trial.open(&[trial.raw(*code); 2]).is_ok();
    findings.unknown_fixed_codes = intel::FIXED_CODES.into_iter().filter(fits_twice).collect();

    // None of these registers has 64 bits that may be set.
    let takes_any_value = |&code: &u64| {
        trial.open(&[Attr { config: [code, u64::MAX, 0, 0, 0], ..trial.raw(code) }]).is_ok()
    };
    findings.codes_without_config1 =
        intel::CODES_WITH_CONFIG1.into_iter().filter(takes_any_value).collect();
}
