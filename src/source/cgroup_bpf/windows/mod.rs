//! Divides what a CPU's counters have gained between the windows among those that ran there. Pure.
//!
//! That gain is known exactly, and so is each owner's time in it. An owner's sample says what it does
//! in such time. The estimates are then made to add up to the gain, and the least certain move most.

use crate::host::perf::bpf::{Charges, IDLE, OVERFLOW, TIME_WORDS, Turns, UNREAD, window_word};
use crate::model::Sums;
use foldhash::HashMap;
use std::ops::Range;

/// A sample of fewer turns stands only for a time that is at most [`MOST_TIMES_SAMPLED`] times theirs.
const ENOUGH_TURNS: f64 = 4.0;
const MOST_TIMES_SAMPLED: f64 = 20.0;
/// The turns of one window are alike, so a sample is worth as much as the windows that it fills. An owner
/// that switches has about half of each.
const HALF_A_WINDOW_NS: f64 = 25_000.0;
/// What an estimate is worth, in windows, that has no sample of its own CPU and kind of turn.
const GUESS: f64 = 0.25;
/// By so much all estimates of a CPU may be off together, as where a reading disturbs what follows it.
const COMMON_ERROR: f64 = 0.05;
/// An estimate grows by no more than this factor. What then is left over is nobody's.
const MOST_GROWTH: f64 = 8.0;

/// Where things lie in the rows of [`Charges::windows`].
pub struct WindowLayout {
    /// Those with hardware events.
    pub groups: Vec<Range<usize>>,
    /// Of a charge's counts, after which the words of the windows come.
    pub width: usize,
}

/// One owner's unread turns of one kind.
struct Stretch<'a> {
    owner: u64,
    nanoseconds: f64,
    sample: Option<&'a [u64]>,
    is_own_kind: bool,
    /// The number of independent measurements in the sample.
    evidence: f64,
}

/// One's part of a count, before the parts are made to add up.
#[derive(Clone, Copy)]
struct Claim {
    expected: f64,
    /// What it might be off by, were it measured once.
    doubt: f64,
    evidence: f64,
}

impl WindowLayout {
    pub fn settle(&self, rows: &Sums<(u64, u32)>, charges: &mut Charges) {
        // CPUs of one type have the same first group.
        let type_of = |cpu| {
            let gain = rows.get(&(UNREAD, cpu))?;
            self.groups.iter().position(|words| gain[words.start] > 0)
        };
        let mut of_all_cpus = Sums::new(self.width + window_word::COUNT);
        for ((id, cpu), row) in rows.iter().filter(|((id, _), _)| !Charges::is_owner(*id)) {
            of_all_cpus.add((id, type_of(cpu)), 0, row);
        }
        let mut by_cpu = HashMap::<u32, Vec<Stretch>>::default();
        for ((owner, cpu), row) in rows.iter().filter(|((id, _), _)| Charges::is_owner(*id)) {
            let here = |turns: Turns| rows.get(&(turns.sample_of(owner), cpu));
            let anywhere = |turns: Turns| of_all_cpus.get(&(turns.sample_of(owner), type_of(cpu)));
            for (word, own, other) in [
                (window_word::UNREAD_SHORT, Turns::Short, Turns::Long),
                (window_word::UNREAD_LONG, Turns::Long, Turns::Short),
            ] {
                if let time @ 1.. = row[self.width + word] {
                    let samples = [here(own), anywhere(own), anywhere(other)];
                    by_cpu.entry(cpu).or_default().push(self.stretch(owner, time as f64, samples));
                }
            }
        }
        for (cpu, stretches) in by_cpu {
            let Some(gain) = rows.get(&(UNREAD, cpu)) else { continue };
            let readings = rows.get(&(Turns::Short.sample_of(UNREAD), cpu));
            // The last is for what nobody gets.
            let mut shares = vec![vec![0; self.width]; stretches.len() + 1];
            for words in self.groups.iter().filter(|words| gain[words.start] > 0) {
                self.divide_group(words, (gain, readings), &stretches, &mut shares);
            }
            let (mut unmeasured, nothing) = (vec![0; self.width], vec![0; self.width]);
            for (stretch, share) in stretches.iter().zip(&shares) {
                let time = usize::from(stretch.sample.is_some());
                unmeasured.fill(0);
                self.groups.iter().for_each(|g| unmeasured[g.start + time] = share[g.start + time]);
                if stretch.sample.is_some() || stretch.owner == IDLE {
                    charges.add_estimate(stretch.owner, cpu, share, &unmeasured);
                } else {
                    charges.add_estimate(stretch.owner, cpu, &nothing, &unmeasured);
                    charges.add_estimate(OVERFLOW, cpu, share, &nothing);
                }
            }
            charges.add_estimate(OVERFLOW, cpu, &shares[stretches.len()], &nothing);
        }
    }

    /// Takes the first of `samples` that is large enough. The last is of the other kind of turn.
    fn stretch<'a>(
        &self,
        owner: u64,
        nanoseconds: f64,
        samples: [Option<&'a [u64]>; 3],
    ) -> Stretch<'a> {
        let turns_and_length = |sample: &[u64]| {
            let word = |word: usize| sample[self.width + word] as f64;
            (word(window_word::TURNS), ratio(word(window_word::TIME), word(window_word::WEIGHT)))
        };
        let is_enough = |sample: &&[u64]| {
            let (turns, length) = turns_and_length(sample);
            length > 0.0
                && (turns >= ENOUGH_TURNS || nanoseconds <= MOST_TIMES_SAMPLED * turns * length)
        };
        let [here, anywhere, of_other_kind] = samples.map(|sample| sample.filter(is_enough));
        let (turns, length) = here.map_or((0.0, 0.0), turns_and_length);
        Stretch {
            owner,
            nanoseconds,
            sample: here.or(anywhere).or(of_other_kind),
            is_own_kind: here.or(anywhere).is_some(),
            evidence: (turns * (length / HALF_A_WINDOW_NS).min(1.0)).max(GUESS),
        }
    }

    /// Writes the group's words of `shares`.
    fn divide_group(
        &self,
        words: &Range<usize>,
        (gain, readings): (&[u64], Option<&[u64]>),
        stretches: &[Stretch],
        shares: &mut [Vec<u64>],
    ) {
        let (enabled, running) = (words.start, words.start + 1);
        let all_running = gain[running].min(gain[enabled]);
        let counting = |row: &[u64]| ratio(row[running] as f64, row[enabled] as f64).min(1.0);
        let mut write = |word: usize, total, parts: &[f64]| {
            shares.iter_mut().zip(round_to(total, parts)).for_each(|(share, n)| share[word] = n);
        };

        // Where CPUs of two types are pooled, a sample tells how much of the time was on this group's.
        let of_all = |row: &[u64]| self.groups.iter().map(|g| row[g.start] as f64).sum();
        let presence = |row: &[u64]| ratio(row[enabled] as f64, of_all(row));
        let times = stretches.iter().map(|s| s.nanoseconds * presence(s.sample.unwrap_or(gain)));
        let times = in_proportion(gain[enabled] as f64, times.collect());
        write(enabled, gain[enabled], &times);

        let counted = stretches.iter().zip(&times);
        let counted =
            Vec::from_iter(counted.map(|(s, time)| time * counting(s.sample.unwrap_or(gain))));
        let correction = ratio(all_running as f64, counted.iter().sum());
        if all_running == gain[enabled] {
            write(running, all_running, &times);
        } else {
            write(running, all_running, &in_proportion(all_running as f64, counted));
        }

        let busy: f64 = stretches.iter().filter(|s| s.owner != IDLE).map(|s| s.nanoseconds).sum();
        for word in words.start + TIME_WORDS..words.end {
            let weight = |row: &[u64]| row[self.width + window_word::WEIGHT] as f64;
            let of_reading =
                readings.map_or(0.0, |r| ratio(r[word] as f64, weight(r) * counting(r)));
            let rate = |sample: &[u64]| {
                let own = sample[word] as f64 - weight(sample) * counting(sample) * of_reading;
                correction * own.max(0.0) / sample[self.width + window_word::TIME] as f64
            };
            let claim = |stretch: &Stretch| {
                let is_busy = stretch.owner != IDLE;
                let usual =
                    if is_busy { gain[word] as f64 * stretch.nanoseconds / busy } else { 0.0 };
                let expected = stretch.sample.map_or(usual, |s| rate(s) * stretch.nanoseconds);
                let doubt = if stretch.is_own_kind { expected } else { expected.max(usual) };
                Claim { expected, doubt, evidence: stretch.evidence }
            };
            let claims = Vec::from_iter(stretches.iter().map(claim));
            write(word, gain[word], &reconcile(gain[word] as f64, &claims));
        }
    }
}

fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 { numerator / denominator } else { 0.0 }
}

fn in_proportion(total: f64, mut parts: Vec<f64>) -> Vec<f64> {
    let factor = ratio(total, parts.iter().sum());
    parts.iter_mut().for_each(|part| *part *= factor);
    parts
}

/// Moves each claim by its covariance with their sum, until that is `total` or they may grow no more.
fn reconcile(total: f64, claims: &[Claim]) -> Vec<f64> {
    let sum: f64 = claims.iter().map(|claim| claim.expected).sum();
    let covariance =
        |c: &Claim| c.doubt.powi(2) / c.evidence + COMMON_ERROR.powi(2) * c.expected * sum;
    let moves = in_proportion(total - sum, claims.iter().map(covariance).collect());
    let moved = claims.iter().zip(moves).map(|(claim, by)| (claim.expected + by).max(0.0));
    let parts = in_proportion(total, moved.collect());
    parts.into_iter().zip(claims).map(|(part, c)| part.min(MOST_GROWTH * c.doubt)).collect()
}

/// Whole numbers near `parts`, and then what they leave of `total`.
fn round_to(total: u64, parts: &[f64]) -> impl Iterator<Item = u64> {
    let (mut sum, mut given) = (0.0, 0);
    let ends = parts.iter().map(move |part| {
        sum += part;
        (sum.round() as u64).min(total)
    });
    ends.chain([total]).map(move |end| end - std::mem::replace(&mut given, end))
}

#[cfg(test)]
mod tests;
