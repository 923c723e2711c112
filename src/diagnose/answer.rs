//! The answer of `why` and its route, as JSON and as text.

use super::finding::Kind;
use super::suspect::suspicion;
use super::thresholds::{LEAST_LISTED, NAMED_SHARE};
use super::verdict::{Cause, Verdict};
use super::{Case, remedy, unseen, words};
use crate::model::{CompactSort, Labels};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Answer {
    pub target: String,
    /// For people.
    pub name: String,
    /// The paths of its series.
    pub cgroups: Vec<String>,
    pub seconds: f64,
    pub verdict: Verdict,
    /// The verdict in one line, without the name.
    pub summary: String,
    pub causes: Vec<CauseJson>,
    pub next: Option<&'static str>,
    pub(super) wait_share: Option<f64>,
    pub(super) behind: Vec<Neighbour>,
    /// The causes' evidence, and then `notes`.
    pub findings: Vec<String>,
    pub notes: Vec<String>,
    pub not_seen: Vec<String>,
    #[serde(skip)]
    after_verdict: String,
}

#[derive(Serialize)]
pub struct CauseJson {
    pub kind: Kind,
    pub seconds: f64,
    pub share: f64,
    pub culprit: Option<Labels>,
    pub suspect: Option<Labels>,
    /// The first sentence gives the size.
    pub evidence: Vec<String>,
    pub remedy: String,
}

#[derive(Serialize)]
pub(super) struct Neighbour {
    labels: Labels,
    share: f64,
    #[serde(skip)]
    seconds: f64,
}

/// The answer without a target.
#[derive(Serialize)]
pub struct Ranking {
    pub seconds: f64,
    /// Those that are held back, the worst first.
    pub workloads: Vec<Answer>,
    /// How many workloads have each verdict.
    pub verdicts: BTreeMap<String, usize>,
    /// For each reason why a verdict is unknown, the first workload that has it.
    pub unknown: Vec<Answer>,
}

impl Answer {
    pub(super) fn of(case: &Case) -> Answer {
        let (target, findings) = (&case.target, case.findings());
        let (verdict, causes) = case.weigh(&findings);
        let evidence = Vec::from_iter(findings.iter().flat_map(|finding| &finding.evidence));
        let mut suspicion = suspicion(case, &evidence);
        let explained = Vec::from_iter(causes.iter().map(|cause @ &Cause { finding, .. }| {
            let mut evidence = words::of_cause(cause);
            let own = suspicion.take_if(|_| [Kind::Cache, Kind::Stalls].contains(&finding.kind));
            evidence.extend(own.map(|own| words::of_suspicion(own, case)));
            CauseJson {
                kind: finding.kind,
                seconds: cause.seconds,
                share: cause.share,
                culprit: finding.culprit.clone(),
                suspect: own.and_then(|(_, suspect)| Some(suspect?.0.labels.clone())),
                evidence,
                remedy: remedy::of_cause(finding, &target.labels),
            }
        }));
        let told = Vec::from_iter(explained.iter().flat_map(|cause| cause.evidence.clone()));

        let mut notes = Vec::from_iter(words::of_activity(case, verdict));
        if target.wanted_time() != Some(0.0) {
            notes.extend(findings.iter().flat_map(words::in_passing).filter(|n| !told.contains(n)));
            notes.dedup();
            notes.extend(words::of_memory(case));
            notes.extend(suspicion.map(|suspicion| words::of_suspicion(suspicion, case)));
        }

        let after_verdict = words::after_verdict(verdict, &causes);
        let word = verdict.to_string().replace('-', " ");
        let is_named = target.name.starts_with('/') && target.name != "/";
        let paths = target.rows.iter().map(|row| row.path());
        Answer {
            target: target.name.clone(),
            name: if is_named { words::known_as(&target.labels) } else { target.name.clone() },
            cgroups: paths.filter(|path| path.starts_with('/')).map(str::to_owned).collect(),
            seconds: case.interval.seconds,
            verdict,
            summary: word[..1].to_uppercase() + &word[1..] + &after_verdict,
            causes: explained,
            next: remedy::next_step(verdict),
            wait_share: case.waiting.as_ref().and_then(|_| target.rises.ratio("wait")),
            behind: behind(case),
            findings: [told, notes.clone()].concat(),
            notes,
            not_seen: unseen::sentences(case, &evidence),
            after_verdict,
        }
    }

    pub fn add_note(&mut self, note: String) {
        self.findings.push(note.clone());
        self.notes.push(note);
    }

    /// If neighbours hold it back, those that the evidence names, each with the seconds behind it.
    pub fn in_front(&self) -> impl Iterator<Item = (&Labels, f64)> {
        let cause = self.causes.iter().find(|cause| cause.kind == Kind::Neighbour);
        let is_named = move |one: &&Neighbour| {
            let is_culprit = |all: &Labels| all.iter().all(|(n, v)| one.labels.get(n) == Some(v));
            cause.is_some_and(|cause| {
                one.seconds >= NAMED_SHARE * cause.seconds
                    || cause.culprit.as_ref().is_some_and(is_culprit)
            })
        };
        self.behind.iter().filter(is_named).map(|one| (&one.labels, one.seconds))
    }

    pub fn first_line(&self) -> String {
        format!("{}: {}{}", self.name, self.verdict, self.after_verdict)
    }

    /// The text below the first line.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for CauseJson { kind, evidence, remedy, .. } in &self.causes {
            lines.push(format!("{kind}:"));
            lines.extend(evidence.iter().map(|sentence| format!("  {sentence}")));
            lines.push(format!("  Remedy: {remedy}"));
        }
        lines.extend(self.notes.iter().cloned());
        lines.extend(self.next.map(|next| format!("Next: {next}")));
        // Beside a cause or sleep, what the CPU's counters would have told changes nothing.
        let may_hide_a_cause = matches!(self.verdict, Verdict::Running | Verdict::Unknown(_));
        if may_hide_a_cause && !self.not_seen.is_empty() {
            lines.push("Not seen:".into());
            lines.extend(self.not_seen.iter().map(|sentence| format!("  {sentence}")));
        }
        lines
    }
}

fn behind(case: &Case) -> Vec<Neighbour> {
    let Some(waiting) = case.waiting.as_ref().filter(|waiting| waiting.seconds > 0.0) else {
        return Vec::new();
    };
    let neighbours = waiting.parts.iter().flat_map(|parts| &parts.neighbours);
    let neighbour = |&(labels, seconds): &(&Labels, f64)| {
        let share = (seconds / waiting.seconds).min(1.0);
        (share >= LEAST_LISTED).then(|| Neighbour { labels: labels.clone(), share, seconds })
    };
    neighbours.filter_map(neighbour).collect()
}

impl Ranking {
    /// By the share, since seconds grow with the number of threads, and would put batches first.
    pub(super) fn of<'a>(
        cases: impl Iterator<Item = Case<'a>>,
        seconds: f64,
        most: usize,
    ) -> Ranking {
        let (mut held_back, mut unknown) = (Vec::new(), Vec::<Answer>::new());
        let mut verdicts = BTreeMap::new();
        for case in cases {
            let (verdict, worst) = case.judge();
            match (worst, verdict) {
                (Some(worst), _) => held_back.push((worst.share, case)),
                _ if case.target.has_ended() => continue,
                (_, Verdict::Unknown(_))
                    if unknown.iter().all(|other| other.verdict != verdict) =>
                {
                    unknown.push(Answer::of(&case));
                }
                _ => {}
            }
            *verdicts.entry(verdict.to_string()).or_default() += 1;
        }
        held_back.order_by(|a, b| b.0.total_cmp(&a.0));
        let workloads = held_back.iter().take(most).map(|(_, case)| Answer::of(case)).collect();
        Ranking { seconds, workloads, verdicts, unknown }
    }

    pub fn summary(&self) -> String {
        let (all, seconds) = (self.verdicts.values().sum::<usize>(), self.seconds);
        let counts = Vec::from_iter(self.verdicts.iter().map(|(word, n)| format!("{n} {word}")));
        let opening = match (self.workloads.len(), self.unknown.len()) {
            _ if all == 0 => return "No workload is counted; see `cgroups` in the config.".into(),
            (0, 0) => "Nothing is held back. ",
            _ => "",
        };
        format!("{opening}Workloads watched for {seconds:.1} s: {}.", counts.join(", "))
    }
}
