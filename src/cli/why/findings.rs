//! Says in sentences what held a workload back, and what could not be seen. Pure.

use super::stalls;
use super::target::Target;
use crate::derive::ratios::is_uneven;
use crate::derive::{Figures, Interval, display_name};
use crate::model::Labels;
use crate::model::text::mebibytes;
use serde::Serialize;
use std::collections::BTreeMap;

const CPU_TIME: &str = "task_clock_seconds";
const WAIT: &str = "run_queue_wait_seconds";
const WAIT_PARTS: [&str; 3] = [
    "run_queue_wait_others_seconds",
    "run_queue_wait_self_seconds",
    "run_queue_wait_throttled_seconds",
];
const SHARED: &str = "smt_shared_time_seconds";
const TRAFFIC: &str = "memory_traffic_bytes";
const OCCUPANCY: &str = "llc_occupancy_bytes";
const SLOTS: &str = "topdown_slots";
const BACKEND_BOUND: &str = "topdown_backend_bound_slots";

/// What is looked at, the events that it takes, and the entry of `events` that has them.
const SUBJECTS: [(&str, &[&str], &str); 7] = [
    (
        "waiting and throttling",
        &[WAIT, WAIT_PARTS[0], WAIT_PARTS[1], WAIT_PARTS[2], CPU_TIME],
        "set: contention",
    ),
    ("a shared core", &[SHARED, CPU_TIME], "set: contention"),
    ("IPC", &["cycles", "instructions"], "set: ipc"),
    ("cache misses", &["llc_misses", "instructions"], "set: cache"),
    ("top-down", &[SLOTS, BACKEND_BOUND], "set: topdown"),
    ("memory traffic", &[TRAFFIC], "set: resctrl"),
    ("cache occupancy", &[OCCUPANCY], "set: resctrl"),
];

/// The least shares that are worth a sentence. docs/cli.md has these too.
const NOTABLE_WAIT: f64 = 0.05;
const NOTABLE_SHARING: f64 = 0.2;
const NOTABLE_CHANGE: f64 = 0.1;
/// Of all cgroups' traffic or misses.
const SUSPECT_SHARE: f64 = 0.25;
/// In a thousand instructions.
const NOTABLE_MISSES: f64 = 1.0;
/// Of the wait, for a neighbour in the JSON.
const LEAST_LISTED: f64 = 0.01;
const MOST_NEIGHBOURS: usize = 3;

#[derive(Debug, Default, Serialize)]
pub struct Answer {
    pub target: String,
    pub seconds: f64,
    /// The wait, as a share of the wait and the CPU time together.
    pub wait_share: Option<f64>,
    pub behind: Vec<Neighbour>,
    pub findings: Vec<String>,
    pub not_seen: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Neighbour {
    pub labels: Labels,
    /// Of the target's wait.
    pub share: f64,
}

struct Inquiry<'a> {
    target: &'a Target<'a>,
    interval: &'a Interval,
    answer: Answer,
    is_held_back: bool,
    /// What a neighbour in the cache or on the memory bus could explain.
    suffers_from_memory: bool,
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// `has_past` says that the totals reach back before the interval.
pub fn explain(target: &Target, interval: &Interval, has_past: bool) -> Answer {
    let answer =
        Answer { target: target.name.clone(), seconds: interval.seconds, ..Answer::default() };
    let mut inquiry =
        Inquiry { target, interval, answer, is_held_back: false, suffers_from_memory: false };
    let mut activity =
        [CPU_TIME, WAIT, "cycles"].into_iter().filter_map(|name| target.rises.get(name)).peekable();
    if activity.peek().is_some() && activity.all(|rise| rise == 0.0) {
        inquiry.say("It did not run. It was idle or blocked, or it waited from start to end.");
        return inquiry.answer;
    }
    inquiry.waiting();
    inquiry.shared_core();
    inquiry.speed(has_past);
    inquiry.stalls();
    inquiry.far_reads();
    inquiry.memory();
    if !inquiry.is_held_back {
        inquiry.say(match inquiry.answer.findings.is_empty() {
            true => "Nothing is counted that could tell.",
            false => "Nothing that was counted holds it back.",
        });
    }
    inquiry.note_unseen();
    inquiry.answer
}

impl Inquiry<'_> {
    fn say(&mut self, sentence: impl Into<String>) {
        self.answer.findings.push(sentence.into());
    }

    fn rise(&self, event: &str) -> Option<f64> {
        self.target.rises.get(event)
    }

    fn ratio(&self, name: &str) -> Option<f64> {
        self.target.rises.ratio(name)
    }

    fn waiting(&mut self) {
        let (Some(wait), Some(ran)) = (self.rise(WAIT), self.rise(CPU_TIME)) else { return };
        let Some(wait_share) = self.ratio("wait") else { return };
        self.answer.wait_share = Some(wait_share);
        self.say(format!(
            "It waited for a CPU {} of the time: {wait:.2} s, against {ran:.2} s on one.",
            percent(wait_share)
        ));
        let [Some(others), Some(own), Some(throttled)] =
            WAIT_PARTS.map(|part| Some(self.rise(part).filter(|_| wait > 0.0)? / wait))
        else {
            return;
        };
        let within = self.find_neighbours(wait);
        let (others, own) = (others - within, own + within);
        self.is_held_back |= wait_share * (others + own + throttled) >= NOTABLE_WAIT;
        if wait_share >= NOTABLE_WAIT {
            let named =
                self.answer.behind.iter().take(MOST_NEIGHBOURS).filter(|n| n.share >= NOTABLE_WAIT);
            let mut parts = Vec::from_iter(
                named.map(|n| (n.share, format!("behind {}", display_name(&n.labels)))),
            );
            let unnamed = others - parts.iter().map(|part| part.0).sum::<f64>();
            parts.extend([
                (unnamed, "behind other cgroups".into()),
                (own, "behind its own tasks".into()),
                (throttled, "throttling by its own CPU limit or an ancestor's, for which no neighbour is to blame".into()),
                (1.0 - others - own - throttled, "for an idle CPU to wake up, or behind kernel threads".into()),
            ]);
            parts.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (share, what) in parts.into_iter().filter(|part| part.0 >= NOTABLE_WAIT) {
                self.say(format!("{} of that was {what}.", percent(share)));
            }
        }
        if throttled == 0.0 {
            self.say("It was not throttled.");
        }
    }

    /// Returns the share of the wait that was behind the target's other cgroups.
    fn find_neighbours(&mut self, wait: f64) -> f64 {
        let (mut within, mut shares) = (0.0, BTreeMap::<&Labels, f64>::new());
        for pair in
            self.interval.waits.iter().filter(|pair| self.target.series.contains(&*pair.cgroup))
        {
            let is_own = pair.behind.get("cgroup").is_some_and(|path| self.target.contains(path));
            *if is_own { &mut within } else { shares.entry(&pair.behind).or_default() } +=
                pair.seconds / wait;
        }
        let neighbours = shares
            .into_iter()
            .map(|(labels, share)| Neighbour { labels: labels.clone(), share: share.min(1.0) });
        self.answer.behind = neighbours.filter(|n| n.share >= LEAST_LISTED).collect();
        self.answer.behind.sort_by(|a, b| b.share.total_cmp(&a.share));
        within
    }

    fn shared_core(&mut self) {
        let Some(share) = self.ratio("smt_shared") else { return };
        let is_notable = share >= NOTABLE_SHARING;
        self.is_held_back |= is_notable;
        let effect = if is_notable { ", which lowers its IPC" } else { "" };
        self.say(format!(
            "For {} of its CPU time another cgroup ran on the core's other thread{effect}.",
            percent(share.min(1.0))
        ));
    }

    /// The ratio now, and before the interval if at least as much of `below` had been counted by then.
    fn now_and_before(&self, name: &str, below: &str) -> Option<(f64, Option<f64>)> {
        let Target { rises, earlier, .. } = self.target;
        let before = earlier.ratio(name).filter(|_| earlier.get(below) >= rises.get(below));
        Some((self.ratio(name)?, before))
    }

    fn speed(&mut self, has_past: bool) {
        if let Some((ipc, before)) = self.now_and_before("ipc", "cycles") {
            match before.filter(|_| has_past) {
                Some(before) if ipc < before * (1.0 - NOTABLE_CHANGE) => {
                    (self.is_held_back, self.suffers_from_memory) = (true, true);
                    self.say(format!(
                        "Its IPC has fallen to {ipc:.2}, from {before:.2} on average so far."
                    ));
                }
                Some(before) if ipc > before * (1.0 + NOTABLE_CHANGE) => {
                    self.say(format!(
                        "Its IPC has risen to {ipc:.2}, from {before:.2} on average so far."
                    ));
                }
                Some(_) => self.say(format!("Its IPC is unchanged, at {ipc:.2}.")),
                None => {
                    self.say(format!("Its IPC is {ipc:.2}."));
                    let cause = if has_past {
                        "too little was counted before"
                    } else {
                        "with --url it is compared with earlier counts"
                    };
                    self.answer.not_seen.push(format!("A change in IPC: {cause}."));
                }
            }
        }
        if let Some((misses, before)) = self.now_and_before("llc_mpki", "instructions") {
            let rose_from = before.filter(|before| {
                has_past && misses >= NOTABLE_MISSES && misses > before * (1.0 + NOTABLE_CHANGE)
            });
            self.is_held_back |= rose_from.is_some();
            self.suffers_from_memory |= rose_from.is_some();
            let change =
                rose_from.map(|before| format!(", up from {before:.1}")).unwrap_or_default();
            self.say(format!(
                "It misses the last-level cache {misses:.1} times in 1,000 instructions{change}."
            ));
        }
    }

    fn stalls(&mut self) {
        let stalls = stalls::explain(|name| self.ratio(name));
        self.answer.findings.extend(stalls.sentences);
        self.is_held_back |= stalls.is_notable;
        self.suffers_from_memory |= stalls.could_be_memory;
        if let Some(event) = stalls.lacking_event {
            let cause = self.why_unseen(event, "set: topdown-l2");
            self.answer.not_seen.push(format!("The cause of its stalls: {cause}."));
        }
    }

    fn far_reads(&mut self) {
        if let Some(share) = self.ratio("remote_read").map(percent) {
            self.say(format!("Another NUMA node served {share} of its reads from memory."));
        }
        if let Some(loads) = self.ratio("contested_pki") {
            self.say(format!(
                "It loads a line that another core has modified {loads:.2} times in 1,000 instructions."
            ));
        }
    }

    fn use_of_memory(&self, rises: &Figures) -> Vec<String> {
        let each_second = |event| rises.get(event).map(|rise| rise / self.interval.seconds);
        let traffic = each_second(TRAFFIC)
            .map(|rate| format!("moves {} a second to and from memory", mebibytes(rate as usize)));
        let occupancy = rises
            .get(OCCUPANCY)
            .map(|bytes| format!("holds {} of the last-level cache", mebibytes(bytes as usize)));
        traffic.into_iter().chain(occupancy).collect()
    }

    fn memory(&mut self) {
        let own = self.use_of_memory(&self.target.rises);
        if !own.is_empty() {
            self.say(format!("It {}.", own.join(" and ")));
        }
        let measures = [(TRAFFIC, "memory traffic"), ("llc_misses", "last-level cache misses")];
        let measure =
            measures.into_iter().find_map(|(event, name)| Some((event, name, self.rise(event)?)));
        let Some((event, name, own)) = measure.filter(|_| self.suffers_from_memory) else { return };
        let is_neighbour = |path: &str| !self.target.contains(path) && !self.target.is_inside(path);
        let cgroups = self.target.cgroups;
        let neighbours = cgroups.rows.iter().filter(|row| is_neighbour(row.path()));
        let rises = |row: &crate::derive::Row| Figures::sum(&cgroups.events, [&row.rises]);
        let mut amounts = Vec::from_iter(
            neighbours.filter_map(|row| Some((row.path(), row, rises(row).get(event)?))),
        );
        // Of nested series that include each other, the innermost say most.
        let paths = Vec::from_iter(amounts.iter().map(|(path, ..)| std::path::Path::new(*path)));
        let has_inner =
            |path: &str| paths.iter().any(|inner| inner.starts_with(path) && *inner != path);
        amounts.retain(|(path, ..)| !self.interval.series_include_inner || !has_inner(path));
        let all = own + amounts.iter().map(|amount| amount.2).sum::<f64>();
        let heaviest = amounts.into_iter().max_by(|a, b| a.2.total_cmp(&b.2));
        match heaviest.filter(|&(.., amount)| amount > own && amount >= SUSPECT_SHARE * all) {
            Some((_, suspect, amount)) => {
                let share = format!("has {} of the counted cgroups' {name}", percent(amount / all));
                let evidence =
                    [vec![share], self.use_of_memory(&rises(suspect))].concat().join(", ");
                let suspect = display_name(&suspect.labels);
                self.say(format!("{suspect} is a suspect for the cache and the memory bus: it {evidence}. That is no proof."));
            }
            None => self.say(format!("No neighbour stands out by its {name}.")),
        }
    }

    /// `entry` is what the config needs for `event`.
    fn why_unseen(&self, event: &str, entry: &str) -> String {
        match self.target.cgroups.events.iter().find(|known| known.name == event) {
            Some(event) => {
                event.reason.clone().unwrap_or("it was not counted all that time".into())
            }
            None => format!("`{entry}` is not in the config"),
        }
    }

    /// Each cause is given once, with all that it hides.
    fn note_unseen(&mut self) {
        let mut causes = Vec::<(String, Vec<&str>)>::new();
        for (subject, events, entry) in SUBJECTS {
            let is_partial = |name: &&&str| self.target.rises.is_partial(name);
            let is_uneven = is_uneven(events.iter().map(|name| is_partial(&name)));
            let missing = events.iter().find(|event| self.rise(event).is_none());
            let Some(missing) = missing.or(events.iter().find(is_partial).filter(|_| is_uneven))
            else {
                continue;
            };
            let cause = self.why_unseen(missing, entry);
            match causes.iter_mut().find(|known| known.0 == cause) {
                Some((_, subjects)) => subjects.push(subject),
                None => causes.push((cause, vec![subject])),
            }
        }
        for (cause, subjects) in causes {
            let mut subjects = subjects.join(", ");
            subjects[..1].make_ascii_uppercase();
            self.answer.not_seen.push(format!("{subjects}: {cause}."));
        }
    }
}
