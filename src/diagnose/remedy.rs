//! What to do next, in the terms of whatever runs the workload.

use super::finding::{Evidence, Finding, Kind};
use super::verdict::{Doubt, Verdict};
use super::words::known_as;
use crate::model::Labels;

/// What a workload's owner sets.
struct Settings {
    weight: &'static str,
    limit: &'static str,
    memory: &'static str,
    more_cpus: &'static str,
    whole_cores: &'static str,
}

const OF_POD: Settings = Settings {
    weight: "CPU request",
    limit: "CPU limit",
    memory: "memory limit",
    more_cpus: "a higher CPU request",
    whole_cores: "the static CPU manager and its full-pcpus-only",
};
const OF_UNIT: Settings = Settings {
    weight: "CPUWeight",
    limit: "CPUQuota",
    memory: "MemoryMax and MemoryHigh",
    more_cpus: "AllowedCPUs or CPUAffinity",
    whole_cores: "AllowedCPUs",
};
const OF_CONTAINER: Settings = Settings {
    weight: "--cpu-shares",
    limit: "--cpus limit",
    memory: "--memory limit",
    more_cpus: "--cpuset-cpus",
    whole_cores: "--cpuset-cpus",
};
const OF_CGROUP: Settings = Settings {
    weight: "cpu.weight",
    limit: "cpu.max limit",
    memory: "memory.max and memory.high",
    more_cpus: "cpuset.cpus or its affinity",
    whole_cores: "cpuset.cpus",
};

fn settings(labels: &Labels) -> Settings {
    let has = |name| labels.get(name).is_some();
    let ends = |end| labels.get("cgroup").is_some_and(|path| path.ends_with(end));
    if has("namespace") {
        OF_POD
    } else if has("container_id") {
        OF_CONTAINER
    } else if [".service", ".scope", ".slice"].into_iter().any(ends) {
        OF_UNIT
    } else {
        OF_CGROUP
    }
}

pub fn of_cause(finding: &Finding, workload: &Labels) -> String {
    let Settings { weight, limit, memory, more_cpus, whole_cores } = settings(workload);
    // Kubernetes gives a pod's cgroup no limit that its owner has not set.
    let or_above = if workload.get("namespace").is_some() { "" } else { ", or an ancestor's" };
    match finding.kind {
        Kind::Neighbour => {
            let who = finding.culprit.as_ref().map_or("its neighbours".into(), known_as);
            format!("Raise its {weight}, or limit or move {who}.")
        }
        Kind::OwnThreads => format!("Give it more CPUs, with {more_cpus}, or start fewer threads."),
        Kind::Throttled => {
            let container = finding.evidence.iter().find_map(|evidence| match evidence {
                Evidence::Limit(limit) => limit.labels.get("container"),
                _ => None,
            });
            match container {
                Some(name) => format!("Raise or remove the {limit} of its container {name}."),
                None => format!("Raise or remove its {limit}{or_above}."),
            }
        }
        Kind::Io => "Give it faster or less busy storage. `iostat -x` shows a busy disk; if none is, raise its I/O limit.".into(),
        Kind::Memory => format!("Raise its {memory}{or_above}, or free some of the host's memory."),
        Kind::Kernel => "See where its threads in state D block, in /proc/PID/task/*/stack.".into(),
        Kind::Interrupts => "Find the busy ones in /proc/interrupts and /proc/softirqs, and steer them to other CPUs.".into(),
        Kind::Steal => "Move the virtual machine to a quieter host, or give it dedicated CPUs.".into(),
        Kind::SharedCore => format!("Give it whole cores, with {whole_cores}."),
        Kind::Cache => "See if its own data has grown; if not, move it away from heavy users of memory.".into(),
        Kind::Stalls => "Find the code that stalls, with a profiler such as `perf record`.".into(),
    }
}

/// For a workload without a cause.
pub fn next_step(verdict: Verdict) -> Option<&'static str> {
    Some(match verdict {
        Verdict::HeldBack | Verdict::Unknown(Doubt::Ended) => return None,
        Verdict::Running => "`perf record -g -p PID` shows where its time goes.",
        Verdict::Asleep => {
            "Its traces, or BCC's `offcputime -p PID`, show the lock, socket, timer or asynchronous I/O that it sleeps on."
        }
        Verdict::Unknown(Doubt::UnexplainedWait) => "`perf sched timehist` shows what had the CPU.",
        Verdict::Unknown(Doubt::Interrupts) => {
            "If it is a busy server, look at its code. If not, /proc/softirqs shows what interrupts it."
        }
        Verdict::Unknown(Doubt::BriefWaits) => {
            "If a request takes milliseconds, look at what it calls. If less, `pmu-exporter top` shows who is in front."
        }
        Verdict::Unknown(Doubt::Unseen) => {
            "The server's metric `up` shows when its scrapes failed."
        }
        Verdict::Unknown(Doubt::SlowReplica) => {
            "Move it to another node. If its IPC stays low, it has other work than the rest."
        }
        Verdict::Unknown(_) => "Turn on what was not seen.",
    })
}
