//! Whether counters that open also count. A hypervisor answers with 0 for what it withholds.
//!
//! The events here happen whenever a CPU runs, and a reading makes the CPU run. So the trials need
//! no workload.

use super::Trial;
use crate::host::perf::{Errno, GroupKind, MANY_TURNS, Reading, TURN};
use crate::host::{Pmu, Processor, amd, intel};

#[derive(PartialEq)]
enum Outcome {
    Counts,
    StaysAtZero,
    Refused,
    Unknown,
}

pub fn try_x86(trial: &Trial, processor: &Processor, pmu: &mut Pmu) {
    let Some(id) = &processor.id else { return };
    let mut codes = Vec::new();
    if id.is_amd() {
        codes.extend([amd::CYCLES, amd::INSTRUCTIONS, amd::BRANCHES]);
    } else if id.has_intel_events() {
        codes.extend([intel::CYCLES, intel::INSTRUCTIONS, intel::BRANCHES]);
        codes.extend([intel::FIXED_REF_CYCLES, intel::SLOTS]);
        codes.extend(processor.hypervisor.iter().flat_map(|_| intel::LOADS_AND_STORES));
    }
    // All trials share one allowance, so that pinned counters delay a reload only once.
    let mut turns = MANY_TURNS;
    if pmu.events.contains_key("slots") {
        let group = [intel::FIXED_SLOTS, 0x8000, 0x8100, 0x8200, 0x8300];
        let outcome = count(trial, &group, &mut turns);
        pmu.findings.lacks_metrics = matches!(outcome, Outcome::StaysAtZero | Outcome::Refused);
    }
    codes.retain(|&code| count(trial, &[code], &mut turns) == Outcome::StaysAtZero);
    pmu.findings.silent_codes = codes;
}

/// Judges a group by its members, or by its leader where it has no other.
fn count(trial: &Trial, codes: &[u64], turns: &mut usize) -> Outcome {
    let attrs: Vec<_> = codes.iter().map(|&code| trial.raw(code)).collect();
    let group = match trial.kernel.open(&attrs, trial.cpu, GroupKind::AllTasks) {
        Ok(group) => group,
        Err(error) if error.errno == Errno::INVAL => return Outcome::Refused,
        Err(_) => return Outcome::Unknown,
    };
    let (mut reading, mut first_running) = (Reading::default(), 0);
    while group.read(&mut reading).is_ok() {
        if reading.values.iter().skip(usize::from(codes.len() > 1)).any(|&value| value > 0) {
            return Outcome::Counts;
        }
        if first_running == 0 && reading.running > 0 {
            // It may have started this instant, so only the next reading can tell.
            first_running = reading.running;
        } else if reading.running > first_running {
            return Outcome::StaysAtZero;
        } else if *turns == 0 {
            break;
        } else {
            *turns -= 1;
            std::thread::sleep(TURN);
        }
    }
    Outcome::Unknown
}
