//! Puts the findings into words, and into the JSON of `why` and its route.

use super::finding::{Evidence, Kind, Loss, Remedy, Stall, Wait};
use super::memory::{OCCUPANCY, Suspicion, TRAFFIC};
use super::thresholds::NOTABLE_LOSS;
use super::verdict::{Cause, Verdict};
use super::waiting::Waiting;
use super::{Case, WAIT, unseen};
use crate::derive::{Figures, cores, display_name};
use crate::model::Labels;
use crate::model::text::mebibytes;
use serde::Serialize;

#[derive(Serialize)]
pub struct Answer {
    pub target: String,
    pub seconds: f64,
    verdict: Verdict,
    causes: Vec<CauseJson>,
    pub(super) wait_share: Option<f64>,
    pub(super) behind: Vec<Neighbour>,
    pub findings: Vec<String>,
    pub not_seen: Vec<String>,
}

#[derive(Serialize)]
struct CauseJson {
    kind: Kind,
    seconds: f64,
    share: f64,
    culprit: Option<Labels>,
    remedy: &'static str,
}

#[derive(Serialize)]
pub(super) struct Neighbour {
    labels: Labels,
    share: f64,
}

impl Answer {
    pub(super) fn of(
        case: &Case,
        verdict: Verdict,
        causes: &[Cause],
        evidence: &[&Evidence],
        suspicion: Option<Suspicion>,
    ) -> Answer {
        let cause = |&Cause { finding, seconds, share }| {
            let (culprit, remedy) = (finding.culprit.cloned(), remedy(finding.remedy));
            CauseJson { kind: finding.kind, seconds, share, culprit, remedy }
        };
        let parts = case.waiting.iter().flat_map(|waiting| &waiting.parts);
        let behind = parts.flat_map(|parts| parts.neighbours.iter().copied());
        let rises = &case.target.rises;
        let activity = [case.target.wanted_time(), rises.get(WAIT), rises.get("cycles")];
        let not_seen = || unseen::sentences(case, evidence);
        let (sentences, not_seen) = match activity.into_iter().flatten().reduce(f64::max) {
            Some(0.0) if matches!(verdict, Verdict::Asleep) => (vec![SLEPT.to_owned()], Vec::new()),
            Some(0.0) => (vec![DID_NOT_RUN.to_owned()], not_seen()),
            _ => (sentences(case, causes, evidence, suspicion), not_seen()),
        };
        Answer {
            target: case.target.name.clone(),
            seconds: case.interval.seconds,
            verdict,
            causes: causes.iter().map(cause).collect(),
            wait_share: case.waiting.as_ref().map(|waiting| waiting.share),
            behind: behind
                .map(|(labels, share)| Neighbour { labels: labels.clone(), share })
                .collect(),
            findings: sentences,
            not_seen,
        }
    }
}

const SLEPT: &str = "It did not run, and it was neither blocked nor waiting for a CPU.";
const DID_NOT_RUN: &str = "It did not run. What was counted cannot tell if it wanted to.";

fn remedy(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::MoreWeight => {
            "Raise its CPU request or CPUWeight, or limit or move its neighbours."
        }
        Remedy::MoreCpus => "Let it run on more CPUs, or have it start fewer threads.",
        Remedy::HigherLimit => "Raise or remove the CPU limit or CPUQuota on it or on an ancestor.",
        Remedy::FasterDisk => "Have it read or sync less, or give it faster or less busy storage.",
        Remedy::MoreMemory => {
            "Raise the memory limit or MemoryMax on it or on an ancestor, or free the host's memory."
        }
        Remedy::KernelStacks => {
            "See where its threads in state D block, in /proc/PID/task/*/stack."
        }
        Remedy::MoveInterrupts => {
            "Find the busy ones in /proc/interrupts and /proc/softirqs, and steer them to other CPUs."
        }
        Remedy::OtherHost => {
            "Move the virtual machine to a quieter host, or give it dedicated CPUs."
        }
        Remedy::WholeCores => "Give it whole cores, with the static CPU manager or AllowedCPUs.",
        Remedy::OwnCache => {
            "See if its own data has grown; if not, move it away from heavy users of memory."
        }
        Remedy::Profile => "Find the code that stalls, with a profiler such as perf record.",
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn sentences(
    case: &Case,
    causes: &[Cause],
    evidence: &[&Evidence],
    suspicion: Option<Suspicion>,
) -> Vec<String> {
    let mut said = of_time(case, evidence);
    said.extend(evidence.iter().flat_map(|evidence| of_evidence(evidence)));
    said.extend(of_memory(case));
    said.extend(suspicion.map(|suspicion| of_suspicion(suspicion, case)));
    let waits = case.waiting.as_ref().is_some_and(|w| w.share * w.explained() >= NOTABLE_LOSS);
    let loses_time = waits || !causes.is_empty() || case.has_unexplained_wait();
    if said.is_empty() {
        said.push("Nothing is counted that could tell.".into());
    } else if !loses_time && !evidence.iter().any(|evidence| evidence.is_of_slow_work()) {
        said.push("Nothing that was counted holds it back.".into());
    }
    said
}

/// The wait for a CPU and the other losses, the longest first.
fn of_time(case: &Case, evidence: &[&Evidence]) -> Vec<String> {
    let losses = evidence.iter().filter_map(|evidence| match evidence {
        Evidence::Lost { to, seconds, share } => {
            Some((*seconds, vec![of_loss(to, *seconds, *share)]))
        }
        _ => None,
    });
    let wait = case.waiting.iter().map(|waiting| (waiting.seconds, of_wait(waiting, evidence)));
    let mut all = Vec::from_iter(wait.chain(losses));
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter().flat_map(|(_, sentences)| sentences).collect()
}

fn of_loss(loss: &Loss, seconds: f64, share: f64) -> String {
    let what = match loss {
        Loss::Io => "It was blocked on a disk or a network file system",
        Loss::Memory => "It was held up for lack of memory",
        Loss::Kernel => "It was blocked in the kernel, as on a lock,",
        Loss::Interrupts => "Interrupt handlers had its CPU",
        Loss::Steal => "The hypervisor had its CPU",
    };
    format!("{what} for {} of the time in which it wanted to work: {seconds:.2} s.", percent(share))
}

/// The whole wait, and then its parts, the largest first.
fn of_wait(waiting: &Waiting, evidence: &[&Evidence]) -> Vec<String> {
    let (Waiting { seconds, cpu_time, .. }, share) = (waiting, percent(waiting.share));
    let whole = format!(
        "It waited for a CPU {share} of the time: {seconds:.2} s, against {cpu_time:.2} s on one."
    );
    let mut parts = Vec::from_iter(evidence.iter().filter_map(|evidence| match evidence {
        Evidence::Waited(share, wait) => Some((*share, wait)),
        _ => None,
    }));
    parts.extend(waiting.parts.as_ref().map(|_| (1.0 - waiting.explained(), &Wait::Unexplained)));
    parts.retain(|(share, _)| share.min(waiting.share) >= NOTABLE_LOSS);
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let parts = parts.into_iter().map(|(share, wait)| {
        let what = match wait {
            Wait::Behind(labels) => &format!("behind {}", display_name(labels)),
            Wait::BehindUnnamed => "behind other cgroups",
            Wait::BehindItself => "behind its own tasks",
            Wait::Throttled(Some(limit)) => &format!(
                "throttling at its limit of {}, for which no neighbour is to blame",
                cores(*limit)
            ),
            Wait::Throttled(None) => {
                "throttling by its own CPU limit or an ancestor's, for which no neighbour is to blame"
            }
            Wait::Unexplained => "for an idle CPU to wake up, or behind kernel threads",
        };
        format!("{} of that was {what}.", percent(share))
    });
    std::iter::once(whole).chain(parts).collect()
}

fn of_evidence(evidence: &Evidence) -> Vec<String> {
    let is_notable = evidence.is_of_slow_work();
    vec![match evidence {
        Evidence::Waited(..) | Evidence::Lost { .. } => return Vec::new(),
        Evidence::NotThrottled => "It was not throttled.".into(),
        Evidence::SharedCore(share) => format!(
            "For {} of its CPU time another cgroup ran on the core's other thread{}.",
            percent(share.min(1.0)),
            if is_notable { ", which lowers its IPC" } else { "" }
        ),
        Evidence::Ipc(ipc) => match (ipc.now, ipc.fell_from().or(ipc.rose_from())) {
            (now, Some(before)) => {
                let change = if now < before { "fallen" } else { "risen" };
                format!("Its IPC has {change} to {now:.2}, from {before:.2} on average so far.")
            }
            (now, None) if ipc.before.is_some() => format!("Its IPC is unchanged, at {now:.2}."),
            (now, None) => format!("Its IPC is {now:.2}."),
        },
        Evidence::Misses(misses) => {
            let rise =
                misses.before.filter(|_| is_notable).map(|old| format!(", up from {old:.1}"));
            let (now, rise) = (misses.now, rise.unwrap_or_default());
            format!("It misses the last-level cache {now:.1} times in 1,000 instructions{rise}.")
        }
        Evidence::Stall(stall) if is_notable => return of_stall(stall),
        Evidence::Stall(Stall { whole: (_, share), .. }) => {
            format!("No kind of stall takes more than {} of its pipeline slots.", percent(*share))
        }
    }]
}

fn of_stall(&Stall { whole: (name, share), part, is_main_part, .. }: &Stall) -> Vec<String> {
    let text = meaning(name);
    // What level 1 only supposes gives way to what level 2 has counted.
    let text = part.and(text.split([':', ',']).next()).unwrap_or(text);
    let amount = if is_main_part { "The larger part" } else { "The smaller part" };
    let part = part.map(|(name, share)| {
        format!("{amount} of that, {} of its slots, was {}.", percent(share), meaning(name))
    });
    let whole = format!("{} of its pipeline slots were {text}.", percent(share));
    std::iter::once(whole).chain(part).collect()
}

/// What the slots of a top-down ratio were.
fn meaning(ratio: &str) -> &str {
    match ratio {
        "backend_bound" => "backend bound: waiting for memory or for execution units",
        "frontend_bound" => "frontend bound: waiting for instructions to be fetched",
        "bad_speculation" => "lost to bad speculation, mostly on mispredicted branches",
        "smt_contention" => "taken by the core's other thread",
        "memory_bound" => "memory bound: waiting for a cache or for memory",
        "core_bound" => {
            "core bound: waiting for execution units, or for other instructions' results"
        }
        "fetch_latency" => "fetch latency: the front end stood still, as after a cache or TLB miss",
        "fetch_bandwidth" => "fetch bandwidth: the front end decoded too little in each cycle",
        "branch_mispredict" => "lost to mispredicted branches",
        "machine_clears" => "lost to machine clears, as after a conflict in memory ordering",
        other => other,
    }
}

/// These figures are told as they are. No rule judges them.
fn of_memory(case: &Case) -> impl Iterator<Item = String> {
    let rises = &case.target.rises;
    let remote = rises.ratio("remote_read").map(percent);
    let remote =
        remote.map(|share| format!("Another NUMA node served {share} of its reads from memory."));
    let contested = rises.ratio("contested_pki").map(|loads| {
        format!(
            "It loads a line that another core has modified {loads:.2} times in 1,000 instructions."
        )
    });
    let own = Some(use_of_memory(rises, case).join(" and ")).filter(|own| !own.is_empty());
    [remote, contested, own.map(|own| format!("It {own}."))].into_iter().flatten()
}

fn use_of_memory(rises: &Figures, case: &Case) -> Vec<String> {
    let size = |event, seconds: f64| Some(mebibytes((rises.get(event)? / seconds) as usize));
    let traffic = size(TRAFFIC, case.interval.seconds);
    let traffic = traffic.map(|rate| format!("moves {rate} a second to and from memory"));
    let held = size(OCCUPANCY, 1.0).map(|size| format!("holds {size} of the last-level cache"));
    traffic.into_iter().chain(held).collect()
}

fn of_suspicion((event, suspect): Suspicion, case: &Case) -> String {
    let measure = if event == TRAFFIC { "memory traffic" } else { "last-level cache misses" };
    let Some((row, share)) = suspect else {
        return format!("No neighbour stands out by its {measure}.");
    };
    let share = format!("has {} of the counted cgroups' {measure}", percent(share));
    let signs = [vec![share], use_of_memory(&case.target.cgroups.figures(row), case)].concat();
    let (name, signs) = (display_name(&row.labels), signs.join(", "));
    format!("{name} is a suspect for the cache and the memory bus: it {signs}. That is no proof.")
}
