//! Puts the findings into words.

use super::finding::{Evidence, Finding, Kind, Limit, Stall, Trend};
use super::suspect::{OCCUPANCY, Suspicion, TRAFFIC};
use super::thresholds::STALL;
use super::verdict::{Cause, Doubt, Verdict};
use super::waiting::Waiting;
use super::{CPU_TIME, Case};
use crate::derive::{Figures, cores, display_name};
use crate::model::Labels;
use crate::model::text::mebibytes;

/// What people call a workload or a neighbour.
pub fn known_as(labels: &Labels) -> String {
    let get = |name| labels.get(name);
    let is_unnamed = ["pod", "unit", "vm", "machine"].iter().all(|name| get(name).is_none());
    match (get("namespace").zip(get("workload")), get("machine").zip(get("unit"))) {
        (Some((namespace, workload)), _) if is_unnamed => format!("{namespace}/{workload}"),
        (_, Some((guest, unit))) => format!("{unit} in {guest}"),
        _ if get("cgroup") == Some("/") => "processes in the root cgroup".to_owned(),
        _ => match get("container_id").filter(|_| is_unnamed) {
            Some(id) => format!("container {id:.12}"),
            None => display_name(labels),
        },
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// What follows the verdict's own word in the first line.
pub fn after_verdict(verdict: Verdict, causes: &[Cause]) -> String {
    let said = match verdict {
        Verdict::HeldBack => {
            let by = Vec::from_iter(causes.iter().map(|cause| obstacle(cause.finding)));
            return format!(" by {}.", by.join(", and by "));
        }
        Verdict::Running => "It gets the CPU time that it asks for, so look at its code",
        Verdict::Asleep => "This host is not the cause, so look at what it calls",
        Verdict::Unknown(Doubt::Ended) => "It has ended",
        Verdict::Unknown(Doubt::NoWaits) => "Its waits for a CPU were not counted",
        Verdict::Unknown(Doubt::UndividedWait) => "It waits for a CPU, but for whom is not counted",
        Verdict::Unknown(Doubt::UnexplainedWait) => {
            "It waits for a CPU that no workload has: kernel threads do, or it is slow to wake"
        }
        Verdict::Unknown(Doubt::BriefWaits) => {
            "It mostly sleeps. Its many waits for a CPU are brief, and matter only if its requests are too"
        }
        Verdict::Unknown(Doubt::NoBlockedTime) => {
            "It may be asleep or blocked, which is not counted"
        }
        Verdict::Unknown(Doubt::Interrupts) => {
            "Interrupts take much of its time, but no more than its own packets could"
        }
        Verdict::Unknown(Doubt::Unseen) => {
            "Nothing held it back while it was seen, but most of the window has no samples"
        }
        Verdict::Unknown(Doubt::SlowReplica) => {
            "It gets CPU time, but does less with it than its other replicas do"
        }
        Verdict::Unknown(Doubt::SlowWork) => {
            "It gets CPU time, but may run more slowly, and there is no earlier IPC to compare"
        }
    };
    format!(". {said}.")
}

fn obstacle(finding: &Finding) -> String {
    let is_unknown = |evidence: &Evidence| matches!(evidence, Evidence::BehindUnknown(_));
    let named = match (finding.kind, &finding.culprit) {
        (Kind::Neighbour, Some(culprit)) => return format!("a neighbour: {}", known_as(culprit)),
        (Kind::Neighbour, _) if finding.evidence.iter().any(is_unknown) => "neighbours",
        (Kind::Neighbour, _) => "several neighbours",
        (Kind::OwnThreads, _) => "its own threads",
        (Kind::Throttled, _) => "a CPU limit",
        (Kind::Io, _) => "the disk",
        (Kind::Memory, _) => "a lack of memory",
        (Kind::Kernel, _) => "waits in the kernel",
        (Kind::Interrupts, _) => "interrupts",
        (Kind::Steal, _) => "the hypervisor",
        (Kind::SharedCore, _) => "a shared core",
        (Kind::Cache, _) => "cache misses",
        (Kind::Stalls, _) => "stalls in its own code",
    };
    named.to_owned()
}

/// Its size, and then the evidence.
pub fn of_cause(&Cause { finding, seconds, share }: &Cause) -> Vec<String> {
    let what = match finding.kind {
        Kind::Neighbour => "It waited for a CPU behind other workloads",
        Kind::OwnThreads => "Its threads waited for a CPU behind each other",
        Kind::Throttled => "It was throttled",
        Kind::Io => "It was blocked on a disk or a network file system",
        Kind::Memory => "It was held up for lack of memory",
        Kind::Kernel => "It was blocked in the kernel, as on a lock,",
        Kind::Interrupts => "Interrupt handlers had its CPU",
        Kind::Steal => "The hypervisor had its CPU",
        Kind::SharedCore | Kind::Cache => "Its lower IPC kept it on a CPU",
        Kind::Stalls => "Its pipeline stalled",
    };
    let share = percent(share);
    let size =
        format!("{what} for {seconds:.2} s, {share} of the time in which it wanted to work.");
    std::iter::once(size).chain(finding.evidence.iter().flat_map(of_evidence)).collect()
}

/// What is worth knowing of a finding that is no cause. A wait that does not matter names nobody.
pub fn in_passing(finding: &Finding) -> Vec<String> {
    let is_told = |evidence: &&Evidence| {
        use Evidence::*;
        matches!(
            evidence,
            NotThrottled | Interrupted(_) | SharedCore(_) | Ipc(_) | Misses(_) | Stall(_)
        )
    };
    finding.evidence.iter().filter(is_told).flat_map(of_evidence).collect()
}

pub fn of_activity(case: &Case, verdict: Verdict) -> Option<String> {
    let (rises, watched) = (&case.target.rises, case.interval.seconds);
    let activity = [case.target.wanted_time(), rises.get(super::WAIT), rises.get("cycles")];
    if activity.into_iter().flatten().reduce(f64::max) == Some(0.0) {
        return Some(
            match verdict {
                Verdict::Asleep => {
                    "It did not run, and it was neither blocked nor waiting for a CPU."
                }
                _ => "It did not run. What was counted cannot tell if it wanted to.",
            }
            .to_owned(),
        );
    }
    let ran = format!("In {watched:.1} s its threads ran for {:.2} s", rises.get(CPU_TIME)?);
    let lost = case.target.wanted_time()? - rises.get(CPU_TIME)?;
    Some(match (verdict, &case.waiting) {
        (Verdict::Running | Verdict::Asleep, _) => {
            format!("{ran}, and waited for {lost:.2} s, in ways too small or too brief to matter.")
        }
        (
            Verdict::Unknown(Doubt::BriefWaits),
            Some(Waiting { seconds, single: Some(waits), .. }),
        ) => {
            let mean = 1e3 * seconds / waits.all;
            format!(
                "{ran}, and waited for a CPU {:.0} times, for {mean:.2} ms on average.",
                waits.all
            )
        }
        (_, Some(waiting)) => format!("{ran}, and waited for a CPU for {:.2} s.", waiting.seconds),
        (_, None) => ran + ".",
    })
}

fn of_evidence(evidence: &Evidence) -> Vec<String> {
    let is_notable = evidence.is_of_slow_work();
    vec![match evidence {
        Evidence::Behind(labels, share) => {
            format!("{} of that was behind {}.", percent(*share), known_as(labels))
        }
        Evidence::Crowd { size: 1, largest } => {
            format!("One more neighbour had {} of it.", percent(*largest))
        }
        Evidence::Crowd { size, largest } => {
            format!("{size} small neighbours had up to {} of it each.", percent(*largest))
        }
        Evidence::BehindUnknown(share) => {
            format!("For {} of it, who was in front is not known.", percent(*share))
        }
        Evidence::LongWaits(count) => {
            format!("{count:.0} of its single waits took over {} ms.", STALL * 1e3)
        }
        Evidence::NotThrottled => "It was not throttled.".into(),
        Evidence::Limit(limit) => of_limit(limit),
        Evidence::WaitUnderLimit(seconds) => format!(
            "It also queued for a CPU for {seconds:.2} s, which the limit would otherwise have taken."
        ),
        Evidence::Rereading(seconds) => format!(
            "It reads evicted pages again, so that includes its {seconds:.2} s of waiting for a disk."
        ),
        Evidence::MayBeMemory => "A lack of memory is not counted, and would look the same.".into(),
        Evidence::Interrupted(share) => {
            format!("Interrupt handlers had its CPU for {} of its time.", percent(*share))
        }
        Evidence::SharedCore(Trend { now, before }) => format!(
            "For {} of its CPU time another cgroup ran on the core's other thread{}.",
            percent(now.min(1.0)),
            match before.filter(|_| is_notable) {
                Some(before) => format!(", up from {}", percent(before)),
                None if is_notable => ", which lowers its IPC".into(),
                None => String::new(),
            }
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

fn of_limit(limit: &Limit) -> String {
    let who = limit.labels.get("container").map_or("It".into(), |name| format!("Container {name}"));
    let (cores, used) = (cores(limit.cores), limit.used);
    match limit.is_reached() {
        true => format!("{who} runs at its limit of {cores}."),
        false => format!(
            "{who} used {used:.2} on average, and stops at its limit of {cores}: in bursts, or since others share that limit."
        ),
    }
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
pub fn of_memory(case: &Case) -> impl Iterator<Item = String> {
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

pub fn of_suspicion((event, suspect): Suspicion, case: &Case) -> String {
    let measure = if event == TRAFFIC { "memory traffic" } else { "last-level cache misses" };
    let Some((row, share)) = suspect else {
        return format!("No neighbour stands out by its {measure}.");
    };
    let share = format!("has {} of the counted cgroups' {measure}", percent(share));
    let signs = [vec![share], use_of_memory(&case.target.cgroups.figures(row), case)].concat();
    let (name, signs) = (known_as(&row.labels), signs.join(", "));
    format!("{name} is a suspect for the cache and the memory bus: it {signs}. That is no proof.")
}
