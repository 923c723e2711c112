//! Splits the change in a workload's CPU time between two windows, and tells it from their noise.

use super::thresholds::{LEAST_CHANGE, NOISE, NOTABLE_CHANGE, NOTABLE_LOSS_ON_CLOCK};
use super::time::{INTERRUPTS, IO, KERNEL, MEMORY, STEAL};
use super::usage::{Rates, Usage};
use super::waiting::PARTS;
use super::{CPU_TIME, WAIT};
use crate::derive::ratios::{Ratio, built_in};
use crate::model::CompactSort;
use serde::Serialize;
use std::collections::BTreeMap;

const WAITS: [(&str, &str); 9] = [
    (WAIT, "for a CPU"),
    (PARTS[0], "behind others"),
    (PARTS[1], "behind itself"),
    (PARTS[2], "under a CPU limit"),
    (IO, "for a disk"),
    (MEMORY, "for memory"),
    (KERNEL, "in the kernel"),
    (INTERRUPTS, "for interrupts"),
    (STEAL, "for the hypervisor"),
];
/// Of the pipeline's slots, and in a thousand instructions. Less of a move explains nothing.
const LEAST_SHARE_MOVED: f64 = 0.02;
const LEAST_MISSES_MOVED: f64 = 0.1;

#[derive(Serialize)]
pub struct Change {
    /// Each of these four is now divided by then.
    pub cpu_time: Option<f64>,
    pub instructions: Option<f64>,
    pub ipc: Option<f64>,
    pub frequency: Option<f64>,
    /// The names of all figures that moved by more than the noise.
    pub changed: Vec<String>,
    /// In thread-seconds a second.
    pub waits: BTreeMap<&'static str, Shift>,
    /// The top-down shares and miss rates that moved, the largest move of either kind first.
    pub ratios: Vec<NamedShift>,
    pub summary: String,
    pub findings: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Shift {
    pub then: f64,
    pub now: f64,
    /// The largest difference that chance would explain.
    pub noise: f64,
}

#[derive(Serialize)]
pub struct NamedShift {
    pub name: &'static str,
    #[serde(flatten)]
    pub shift: Shift,
}

impl Shift {
    fn ratio(self) -> Option<f64> {
        (self.then > 0.0).then(|| self.now / self.then)
    }

    fn difference(self) -> f64 {
        (self.now - self.then).abs()
    }

    fn is_real(self) -> bool {
        self.difference() > self.noise
    }
}

impl Change {
    pub fn between(then: &Usage, now: &Usage) -> Change {
        let shift = |figure: &dyn Fn(&Rates) -> Option<f64>, least: f64| {
            let ((then, old_error), (now, error)) =
                then.estimate(&figure).zip(now.estimate(&figure))?;
            let noise = (NOISE * old_error.hypot(error)).max(LEAST_CHANGE * then).max(least);
            Some(Shift { then, now, noise })
        };
        let rate = |event: &str, least| shift(&|rates| rates.get(event).copied(), least);
        let ratio = |name: &str, least| {
            let ratio = built_in::named(name)?;
            shift(&|rates| ratio.value(|n| rates.get(&ratio.formula.names[n]).copied()), least)
        };
        let factors = [
            ("cpu_time", rate(CPU_TIME, 0.0)),
            ("instructions", rate("instructions", 0.0)),
            ("ipc", ratio("ipc", 0.0)),
            ("frequency", ratio("frequency", 0.0)),
        ];
        let waits =
            WAITS.iter().filter_map(|wait| Some((wait.0, rate(wait.0, NOTABLE_LOSS_ON_CLOCK)?)));
        let waits = BTreeMap::from_iter(waits);
        let mut ratios = Vec::new();
        for is_topdown in [true, false] {
            let least = if is_topdown { LEAST_SHARE_MOVED } else { LEAST_MISSES_MOVED };
            let of_kind = built_in::all().iter().filter(|known| match is_topdown {
                // What retires is only the rest of the slots.
                true => {
                    known.is_topdown
                        && !known.formula_text.contains("retiring")
                        && known.part_of.as_deref() != Some("retiring")
                }
                false => known.name.ends_with("_mpki"),
            });
            let moved = of_kind.filter_map(|known| {
                let shift = ratio(&known.name, least).filter(|shift| shift.is_real())?;
                let is_notable = shift.difference() >= NOTABLE_CHANGE * shift.then;
                is_notable.then_some(NamedShift { name: &known.name, shift })
            });
            let mut moved = Vec::from_iter(moved);
            moved.order_by(|a, b| b.shift.difference().total_cmp(&a.shift.difference()));
            ratios.extend(moved);
        }
        let all = factors.iter().filter_map(|&(name, shift)| Some((name, shift?)));
        let all = all.chain(waits.iter().map(|(&name, &shift)| (name, shift)));
        let all = all.chain(ratios.iter().map(|moved| (moved.name, moved.shift)));
        let changed = Vec::from_iter(all.filter(|of| of.1.is_real()).map(|of| of.0.to_owned()));
        let factors = factors.map(|factor| factor.1);
        let [cpu_time, instructions, ipc, frequency] = factors.map(|shift| shift?.ratio());
        let findings = [of_factors(factors), of_ratios(&ratios), of_waits(&waits)].concat();
        let summary = summary(factors[0], changed.is_empty());
        Change { cpu_time, instructions, ipc, frequency, changed, waits, ratios, summary, findings }
    }
}

fn summary(cpu_time: Option<Shift>, is_all_same: bool) -> String {
    let Some(shift @ Shift { then, now, noise }) = cpu_time else {
        return "Its CPU time was not counted in both windows.".into();
    };
    let cores = format!("{now:.2} cores against {then:.2}");
    match (shift.is_real(), shift.ratio()) {
        (true, Some(ratio)) => format!("It uses {ratio:.2} times the CPU time: {cores}."),
        (true, None) => format!("It did not run then, and now uses {now:.2} cores."),
        (false, _) => {
            let subject = if is_all_same { "" } else { " in its CPU time" };
            format!("There is no change{subject}: {cores}, within a noise of {noise:.2}.")
        }
    }
}

/// The CPU time is the instructions, divided by the IPC and by the frequency.
fn of_factors([cpu_time, instructions, ipc, frequency]: [Option<Shift>; 4]) -> Vec<String> {
    let (Some(instructions), Some(ipc)) = (instructions, ipc) else {
        let is_changed = cpu_time.is_some_and(Shift::is_real);
        let said = "Without counts of instructions and cycles, more work cannot be told from slower work, nor from more traffic.";
        return Vec::from_iter(is_changed.then(|| said.to_owned()));
    };
    let mut sentences = Vec::new();
    let mut same = Vec::new();
    match instructions.ratio().filter(|_| instructions.is_real()) {
        Some(ratio) => sentences.push(format!(
            "It runs {ratio:.2} times the instructions. That may be {} traffic as well as other code.",
            if ratio > 1.0 { "more" } else { "less" }
        )),
        None => same.push("instructions"),
    }
    for (title, shift, unit, suffix) in
        [("IPC", Some(ipc), 1.0, ""), ("frequency", frequency, 1e9, " GHz")]
    {
        match shift {
            Some(shift) if shift.is_real() && shift.now > 0.0 => sentences.push(format!(
                "Its {title} went from {:.2} to {:.2}{suffix}, which takes {:.2} times the CPU time.",
                shift.then / unit,
                shift.now / unit,
                shift.then / shift.now
            )),
            Some(_) => same.push(title),
            None => {}
        }
    }
    if !same.is_empty() && (!sentences.is_empty() || cpu_time.is_some_and(Shift::is_real)) {
        sentences.push(format!("Within the noise: its {}.", same.join(", its ")));
    }
    sentences
}

/// The largest move of either kind.
fn of_ratios(moved: &[NamedShift]) -> Vec<String> {
    let known = moved.iter().filter_map(|moved| Some((built_in::named(moved.name)?, moved.shift)));
    let mut known = Vec::from_iter(known);
    known.dedup_by_key(|(ratio, _)| ratio.is_topdown);
    let sentence = |(ratio, Shift { then, now, .. }): (&Ratio, Shift)| {
        format!("{} went from {} to {}.", ratio.title, ratio.in_words(then), ratio.in_words(now))
    };
    known.into_iter().map(sentence).collect()
}

fn of_waits(waits: &BTreeMap<&str, Shift>) -> Vec<String> {
    let is_changed = |event: &&str| waits.get(event).is_some_and(|shift| shift.is_real());
    let sentence = |&(event, what): &(&str, &str)| {
        let Shift { then, now, .. } = waits.get(event).filter(|_| is_changed(&event))?;
        // The whole would repeat its parts.
        (event != WAIT || !PARTS.iter().any(is_changed))
            .then(|| format!("Its wait {what} went from {then:.2} to {now:.2} s in a second."))
    };
    let mut sentences = Vec::from_iter(WAITS.iter().filter_map(sentence));
    sentences
        .extend((sentences.is_empty() && !waits.is_empty()).then(|| "No wait has changed.".into()));
    sentences
}
