//! Counts each native event in each run. The work repeats itself, so one counter at a time will do,
//! and a formula of any size can be tested beside an exporter that holds the others.

use super::Test;
use super::answers::Run;
use crate::catalog::is_metric;
use crate::host::perf::{ErrorContext, GroupKind, Kernel};
use crate::host::work::{self, Counted, Prepared};
use crate::model::{Attr, Cause, CompactSort, Encoding, Mode, OsError, Term};
use serde::Serialize;
use std::collections::BTreeMap;

/// The middle count is taken. One more run before them warms the caches and the predictors.
const ATTEMPTS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
struct Key {
    pmu: String,
    run: Run,
    #[serde(rename = "type")]
    kind: u32,
    /// In hexadecimal, with `config1` after a colon.
    config: String,
}

impl Key {
    fn new(pmu: &str, run: Run, attr: &Attr) -> Key {
        let config = match attr.config {
            [config, 0, ..] => format!("{config:#x}"),
            [config, config1, ..] => format!("{config:#x}:{config1:#x}"),
        };
        Key { pmu: pmu.to_owned(), run, kind: attr.kind, config }
    }
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
#[serde(untagged)]
enum Count {
    Counted { count: u64, ticks: u64 },
    Failed { error: String },
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
struct Sample {
    #[serde(flatten)]
    key: Key,
    #[serde(flatten)]
    count: Count,
}

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
pub struct Samples(Vec<Sample>);

/// Is told how many samples are done, how many there are, and for which event the next is.
pub type Progress<'a> = &'a (dyn Fn(usize, usize, &str) + Sync);

/// A counter, after its leader if it needs one, and the first test that wants it.
type Wanted<'a> = BTreeMap<Key, (Vec<Attr>, &'a Test)>;

fn wanted(tests: &[Test]) -> Wanted<'_> {
    let mut wanted = Wanted::new();
    for (test, method) in tests.iter().filter_map(|test| Some((test, test.method.as_ref().ok()?))) {
        for (encoding, run) in
            method.encodings().flat_map(|e| method.answer.runs.map(|run| (e, run)))
        {
            for Term { attr, .. } in &encoding.terms {
                let leader = encoding.leader.filter(|_| is_metric(attr.config[0]));
                let attrs =
                    leader.into_iter().chain([*attr]).map(|a| Attr { mode: Mode::User, ..a });
                wanted.entry(Key::new(&test.pmu, run, attr)).or_insert((attrs.collect(), test));
            }
        }
    }
    wanted
}

impl Samples {
    pub fn take(
        tests: &[Test],
        kernel: &dyn Kernel,
        errors: &ErrorContext,
        progress: Progress,
    ) -> Samples {
        let (wanted, mut samples) = (Vec::from_iter(wanted(tests)), Vec::new());
        // A run's memory is set up once, and freed before the next.
        for of_run in wanted.chunk_by(|(a, _), (b, _)| (&a.pmu, a.run) == (&b.pmu, b.run)) {
            let (done, (Key { run, .. }, (_, first))) = (samples.len(), &of_run[0]);
            let counts = work::on_one_of(&first.cpus, |cpu| {
                let mut prepared = None;
                let count = |(index, (_, (attrs, test))): (usize, &(Key, (Vec<Attr>, &Test)))| {
                    let group = kernel.open(attrs, cpu, GroupKind::Trial);
                    let group =
                        group.map_err(|error| errors.explain(error.errno, test.class).reason())?;
                    progress(done + index, wanted.len(), &test.event);
                    let prepared = prepared.get_or_insert_with(|| run.work.prepare(run.steps));
                    let no_memory = |errno: &mut _| {
                        format!("its work cannot be set up ({})", OsError::from(*errno))
                    };
                    middle_count(prepared.as_mut().map_err(no_memory)?, |work| work.count(&*group))
                };
                Vec::from_iter(of_run.iter().enumerate().map(count))
            });
            let nowhere =
                || vec![Err("this process may run on none of its CPUs".to_owned()); of_run.len()];
            for ((key, _), count) in of_run.iter().zip(counts.unwrap_or_else(nowhere)) {
                samples.push(Sample::new(key.clone(), count));
            }
        }
        Samples(samples)
    }

    /// For a machine that is not here.
    #[cfg(test)]
    pub(super) fn made_up(tests: &[Test], count: impl Fn(Run, &Attr) -> u64) -> Samples {
        let sample = |(key, (attrs, _)): (Key, (Vec<Attr>, _))| {
            let count = count(key.run, attrs.last().unwrap());
            Sample::new(key, Ok(Counted { count, nanoseconds: 1, ticks: 1 }))
        };
        Samples(wanted(tests).into_iter().map(sample).collect())
    }

    /// The event's count in a run, and the ticks of that run.
    pub(super) fn evaluate(
        &self,
        pmu: &str,
        run: Run,
        encoding: &Encoding,
    ) -> Result<(f64, f64), String> {
        let of_term = |term: &Term| {
            let key = Key::new(pmu, run, &term.attr);
            match self.0.iter().find(|sample| sample.key == key).map(|sample| &sample.count) {
                Some(Count::Counted { count, ticks }) => Ok((*count as f64, *ticks as f64)),
                Some(Count::Failed { error }) => Err(error.clone()),
                None => Err(format!("{} was not sampled", term.native)),
            }
        };
        let terms = encoding.terms.iter().map(of_term).collect::<Result<Vec<_>, _>>()?;
        Ok((encoding.evaluate(|term| terms[term].0), terms.first().map_or(0.0, |term| term.1)))
    }
}

impl Sample {
    fn new(key: Key, count: Result<Counted, String>) -> Sample {
        let counted = |Counted { count, ticks, .. }| Count::Counted { count, ticks };
        Sample { key, count: count.map_or_else(|error| Count::Failed { error }, counted) }
    }
}

/// With the fewest ticks of any attempt, since other tasks add to those and not to the count.
fn middle_count(
    work: &mut Prepared,
    count: impl Fn(&mut Prepared) -> Option<Counted>,
) -> Result<Counted, String> {
    work.run();
    let mut counts = Vec::from_iter((0..ATTEMPTS).filter_map(|_| count(work)));
    counts.order_by_key(|counted| counted.count);
    let ticks = counts.iter().map(|counted| counted.ticks).min();
    ticks
        .map(|ticks| Counted { ticks, ..counts[counts.len() / 2] })
        .ok_or_else(|| Cause::CountersHeld.reason())
}
