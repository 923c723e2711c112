//! Holds a workload's replicas against each other, after Zhang et al., "CPI2" (EuroSys 2013).

use super::thresholds::*;
use super::words::known_as;
use super::{CPU_TIME, Diagnosis, Headline, Kind, Target};
use crate::derive::ratios::{Ratio, RatioUnit, built_in};
use crate::derive::{History, Interval, Row, ScopeInterval, Span};
use crate::model::{CompactSort, Labels};
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_NAMED: usize = 5;
/// Of replicas on one CPU model. Of two, neither is the odd one.
const LEAST_REPLICAS: usize = 3;
/// Of scrapes, for a correlation.
const LEAST_STEPS: usize = 8;

/// One row of an interval whose rows are replicas, with the labels `node` and `cpu_type`.
pub struct Replica<'a> {
    pub row: &'a Row,
    pub cause: Option<Headline>,
}

#[derive(Serialize)]
pub struct Replicas {
    /// Those that ran.
    pub count: usize,
    /// The worst first.
    pub held_back: Vec<HeldBack>,
    /// Those whose IPC stands out below that of the others on their CPU model, the lowest first.
    pub outliers: Vec<Outlier>,
    /// How many have such others to be compared with.
    pub compared: usize,
}

#[derive(Serialize)]
pub struct HeldBack {
    pub name: String,
    pub node: String,
    pub kind: Kind,
    pub share: f64,
    /// Of its row.
    #[serde(skip)]
    pub path: String,
}

#[derive(Serialize)]
pub struct Outlier {
    pub name: String,
    pub node: String,
    pub cpu_type: String,
    pub ipc: f64,
    /// The median on that CPU model.
    pub usual_ipc: f64,
    /// What else differs from the others.
    pub evidence: Vec<String>,
    /// Looked for on the node of the first outlier only.
    pub suspect: Option<Labels>,
    pub correlation: Option<f64>,
    /// The rows of the others.
    #[serde(skip)]
    pub peers: Vec<String>,
    #[serde(skip)]
    pub path: String,
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len().checked_sub(1)? / 2)? + values[values.len() / 2]) / 2.0)
}

/// Whether a value is further from the median of all than their scatter explains.
fn stands_out(all: &[f64]) -> Option<(f64, impl Fn(f64) -> bool + use<>)> {
    let usual = median(all.iter().copied())?;
    // As the standard deviation of a normal distribution, but the outliers do not widen it.
    let deviation = 1.4826 * median(all.iter().map(|value| (value - usual).abs()))?;
    let least = (OUTLIER_DEVIATIONS * deviation).max(LEAST_OUTLIER * usual);
    Some((usual, move |value: f64| (value - usual).abs() > least))
}

/// Its row's path has its node too.
fn name_of(row: &Row) -> String {
    let named = row.labels.only(|name| name != "cgroup");
    let has_name =
        ["pod", "workload", "unit", "vm", "machine"].iter().any(|n| named.get(n).is_some());
    if has_name { known_as(&named) } else { "the one".to_owned() }
}

fn label(row: &Row, name: &str) -> String {
    row.labels.get(name).unwrap_or_default().to_owned()
}

impl<'a> Replica<'a> {
    /// Those that wanted to work. The series of an ended one stay for a while.
    pub fn all(interval: &'a Interval) -> Vec<Replica<'a>> {
        let (diagnosis, scope) = (Diagnosis::new(interval, true), interval.cgroups());
        let replica = |row: &'a Row| {
            let has_run = Target::of_row(row, scope?, interval).wanted_time() != Some(0.0);
            has_run.then(|| Replica { row, cause: diagnosis.worst_cause(row) })
        };
        scope.iter().flat_map(|scope| &scope.rows).filter_map(replica).collect()
    }
}

impl Replicas {
    pub fn of(replicas: &[Replica], scope: &ScopeInterval) -> Replicas {
        let held_back = replicas.iter().filter_map(|Replica { row, cause }| {
            let &Headline { kind, share, .. } = cause.as_ref()?;
            let (name, node) = (name_of(row), label(row, "node"));
            Some(HeldBack { name, node, kind, share, path: row.path().into() })
        });
        let mut held_back = Vec::from_iter(held_back);
        held_back.order_by(|a, b| b.share.total_cmp(&a.share));

        let mut models = BTreeMap::<&str, Vec<&Row>>::new();
        for Replica { row, .. } in replicas {
            let is_busy = scope.figures(row).get("cycles") >= Some(LEAST_CYCLES * scope.seconds);
            if let Some(model) = row.labels.get("cpu_type").filter(|_| is_busy) {
                models.entry(model).or_default().push(row);
            }
        }
        models.retain(|_, rows| rows.len() >= LEAST_REPLICAS);
        let mut outliers = Vec::from_iter(models.values().flat_map(|rows| outliers(rows, scope)));
        outliers.order_by(|a, b| (a.ipc / a.usual_ipc).total_cmp(&(b.ipc / b.usual_ipc)));
        let compared = models.values().map(Vec::len).sum();
        Replicas { count: replicas.len(), held_back, outliers, compared }
    }

    pub fn lines(&self) -> Vec<String> {
        let Replicas { count, held_back, outliers, compared } = self;
        let mut kinds = Vec::from_iter(held_back.iter().map(|replica| replica.kind.to_string()));
        kinds.sort();
        kinds.dedup();
        let mut lines = vec![match held_back.len() {
            0 => format!("None of the {count} is held back."),
            all if all == *count => {
                format!(
                    "All {count} are held back ({}), so look at what they share.",
                    kinds.join(", ")
                )
            }
            some => {
                let named = held_back.iter().take(MOST_NAMED);
                let named = named.map(|one| format!("{} on {} ({})", one.name, one.node, one.kind));
                let more = if some > MOST_NAMED { ", and more" } else { "" };
                let verb = if some == 1 { "is" } else { "are" };
                format!(
                    "{some} of {count} {verb} held back: {}{more}.",
                    Vec::from_iter(named).join(", ")
                )
            }
        }];
        for outlier @ Outlier { name, node, ipc, usual_ipc, .. } in outliers.iter().take(MOST_NAMED)
        {
            let others = format!("the {} others on {}", outlier.peers.len(), outlier.cpu_type);
            lines.push(format!(
                "{name} on {node} has an IPC of {ipc:.2}, and {others} have {usual_ipc:.2}."
            ));
            lines.extend(outlier.evidence.iter().map(|sentence| format!("  {sentence}")));
        }
        lines.extend(match outliers.len() {
            0 if *compared > 0 => Some(format!(
                "No IPC stands out among the {compared} that are busy and share a CPU model."
            )),
            many @ 6.. => Some(format!("{} more have a low IPC.", many - MOST_NAMED)),
            _ => None,
        });
        lines
    }
}

fn outliers(rows: &[&Row], scope: &ScopeInterval) -> Vec<Outlier> {
    let figures = Vec::from_iter(rows.iter().map(|row| scope.figures(row)));
    let all = |ratio: &str| Vec::from_iter(figures.iter().filter_map(|own| own.ratio(ratio)));
    let Some((usual_ipc, is_odd)) = stands_out(&all("ipc")) else { return Vec::new() };
    let usual_cycles = median(figures.iter().filter_map(|own| own.get("cycles")));
    // With little load, caches are cold and the IPC is low by itself.
    let is_loaded = |n: &usize| figures[*n].get("cycles").map(|own| 2.0 * own) >= usual_cycles;
    let is_low =
        |n: &usize| figures[*n].ratio("ipc").is_some_and(|ipc| ipc < usual_ipc && is_odd(ipc));
    let low = Vec::from_iter((0..rows.len()).filter(is_low).filter(is_loaded));
    let telling = built_in::all().iter().filter(|ratio| !low.is_empty() && tells_of_speed(ratio));
    let telling = Vec::from_iter(telling.filter_map(|of| Some((of, stands_out(&all(&of.name))?))));
    let outlier = |&n: &usize| {
        let differs = telling.iter().filter_map(|(ratio, (usual, is_odd))| {
            let own = figures[n].ratio(&ratio.name).filter(|&own| is_odd(own))?;
            let [own, usual] = [own, *usual].map(|value| ratio.in_words(value));
            (own != usual).then(|| format!("{}: {own}, against {usual}.", ratio.title))
        });
        let others = rows.iter().filter(|row| row.path() != rows[n].path());
        Some(Outlier {
            name: name_of(rows[n]),
            node: label(rows[n], "node"),
            cpu_type: label(rows[n], "cpu_type"),
            ipc: figures[n].ratio("ipc")?,
            usual_ipc,
            evidence: differs.collect(),
            suspect: None,
            correlation: None,
            peers: others.map(|row| row.path().to_owned()).collect(),
            path: rows[n].path().to_owned(),
        })
    };
    low.iter().filter_map(outlier).collect()
}

fn tells_of_speed(ratio: &Ratio) -> bool {
    ratio.name.ends_with("_mpki")
        || ratio.unit == RatioUnit::Hertz
        || ratio.name == "smt_shared"
        || ratio.is_topdown && ratio.part_of.is_none() && ratio.name != "retiring"
}

impl Outlier {
    /// Looks on its node for the neighbour whose use of the CPUs follows its cycles per instruction.
    pub fn find_suspect(&mut self, history: &History, name: &str, span: Span) {
        let (mut slowness, mut usage) = (Vec::new(), BTreeMap::<String, (Labels, Vec<f64>)>::new());
        for interval in history.steps(span).filter_map(|step| history.interval(step)) {
            let Ok(victim) = Target::find(name, &interval) else { continue };
            let is_busy = victim.rises.get("cycles") >= Some(LEAST_CYCLES * interval.seconds);
            let Some(ipc) = victim.rises.ratio("ipc").filter(|&ipc| is_busy && ipc > 0.0) else {
                continue;
            };
            let is_neighbour = |other: &Target| {
                other
                    .rows
                    .iter()
                    .all(|row| !victim.contains(row.path()) && !victim.is_inside(row.path()))
            };
            for other in Target::all(victim.cgroups, &interval).filter(is_neighbour) {
                let (_, cores) = usage.entry(other.name).or_insert((other.labels, Vec::new()));
                // One that had no series did not run.
                cores.resize(slowness.len(), 0.0);
                cores.push(other.rises.get(CPU_TIME).unwrap_or(0.0) / interval.seconds);
            }
            slowness.push(1.0 / ipc);
        }
        if slowness.len() < LEAST_STEPS {
            return self.evidence.push("It has too few samples to look for a suspect.".into());
        }
        let followers = usage.into_values().filter_map(|(labels, mut cores)| {
            cores.resize(slowness.len(), 0.0);
            let (correlation, swing) = correlate(&slowness, &cores);
            (swing >= LEAST_SWING && follows(correlation, slowness.len())).then_some((
                labels,
                correlation,
                swing,
            ))
        });
        let followers = Vec::from_iter(followers);
        let all: f64 = followers.iter().map(|follower| follower.2).sum();
        self.evidence.push(match followers.iter().find(|one| one.2 >= CULPRIT_SHARE * all) {
            Some((labels, correlation, _)) => {
                (self.suspect, self.correlation) = (Some(labels.clone()), Some(*correlation));
                format!(
                    "{} is a suspect: the more CPU time it uses, the lower that IPC is, with a correlation of {correlation:.2}. That is no proof.",
                    known_as(labels)
                )
            }
            None if followers.is_empty() => "No neighbour's use of the CPUs follows that IPC.".into(),
            None => format!("{} neighbours' use of the CPUs follows that IPC, and none stands out.", followers.len()),
        });
    }
}

/// Pearson's coefficient, and the standard deviation of the second.
fn correlate(a: &[f64], b: &[f64]) -> (f64, f64) {
    let count = a.len() as f64;
    let [a, b] = [a, b].map(|values| {
        let mean = values.iter().sum::<f64>() / count;
        Vec::from_iter(values.iter().map(|value| value - mean))
    });
    let product = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>() / count;
    let (spread, swing) = (product(&a, &a).sqrt(), product(&b, &b).sqrt());
    ((product(&a, &b) / spread / swing).clamp(-1.0, 1.0), swing)
}

/// With few samples, one of a node's many neighbours would follow by chance.
fn follows(correlation: f64, samples: usize) -> bool {
    let students_t = correlation * ((samples - 2) as f64 / (1.0 - correlation.powi(2))).sqrt();
    correlation >= LEAST_CORRELATION && students_t >= OUTLIER_DEVIATIONS
}
