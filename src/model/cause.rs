//! Why something is not counted, and what the operator can do about it.

use super::text::mebibytes;
use super::{CpuList, Engine, Status};
use std::path::PathBuf;

pub const FULL_PMU: &str = "use an instance type or a hypervisor setting with the full PMU";

/// Whether an event is counted, and if it is not counted everywhere, why.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct State {
    pub status: Status,
    /// `None` only while the event is counting.
    pub cause: Option<Cause>,
}

impl State {
    pub const COUNTING: State = State { status: Status::Counting, cause: None };

    /// For what the catalogue finds: `reason` is in its own words.
    pub fn unsupported(reason: impl Into<String>) -> State {
        Cause::NotInCatalog(reason.into()).into()
    }

    /// The same status, with another reason.
    pub fn reworded(&self, reason: String) -> State {
        State { status: self.status, ..State::unsupported(reason) }
    }

    /// The cause and the remedy in one sentence. Empty while the event is counting.
    pub fn reason(&self) -> String {
        self.cause.as_ref().map(Cause::reason).unwrap_or_default()
    }
}

impl From<Cause> for State {
    fn from(cause: Cause) -> State {
        State { status: cause.status(), cause: Some(cause) }
    }
}

/// An error number, which prints with its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{}", std::io::Error::from_raw_os_error(*.0))]
pub struct OsError(pub i32);

impl From<rustix::io::Errno> for OsError {
    fn from(errno: rustix::io::Errno) -> OsError {
        OsError(errno.raw_os_error())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    NotInCatalog(String),
    /// CPUID, sysfs or a trial shows that the kernel would open the event and count it wrongly.
    #[error("{limit}")]
    PmuLimit { limit: String, remedy: &'static str },
    #[error("tracefs is not mounted")]
    NoTracefs,
    #[error("this user may not read {}", .0.display())]
    TracefsDenied(PathBuf),

    #[error("{}", match .hypervisor {
        Some(name) => format!("this virtual machine ({name}) has no PMU"),
        None => "the kernel found no PMU".to_owned(),
    })]
    NoPmu { hypervisor: Option<String> },
    #[error("this kernel lacks {0}")]
    KernelLacks(&'static str),
    #[error("this PMU or kernel cannot count it (perf_event_open: {0})")]
    Rejected(OsError),
    #[error("another program holds the PMU (perf_event_open: {0})")]
    PmuBusy(OsError),
    #[error("the kernel refused the counter (perf_event_open: {0})")]
    OpenFailed(OsError),
    #[error("{denial} (perf_event_open: {error}){}", if *.lacks_pmu { ", and the kernel has no PMU" } else { "" })]
    Denied { denial: Denial, error: OsError, lacks_pmu: bool },
    #[error("the descriptor limit of {0} is used up")]
    DescriptorLimit(u64),

    #[error("`cpus` lists no online CPU on which it can be opened")]
    NoListedCpu,
    #[error("`cpus` leaves out some of CPUs {cpus}, on which {pmu} counts")]
    UnlistedCpus { pmu: String, cpus: CpuList },
    #[error("its CPUs are offline")]
    CpusOffline,

    /// The planner or the kernel says that these counters do not fit on the PMU at once.
    #[error("{shortage}")]
    TooFewCounters { shortage: String, remedy: String },
    #[error(
        "the kernel gives its group no counters, since the NMI watchdog or another program holds them"
    )]
    CountersHeld,
    #[error(
        "under the perf engine it does not fit beside the cgroups' counters, and taking turns with \
         them would bias the host's count"
    )]
    HostBesideCgroups,
    #[error(
        "under the perf engine a cgroup takes turns on the counters with selected cgroups inside \
         it, which would bias its count"
    )]
    NestedCgroups,
    #[error(
        "the counter opens but stays at 0 on a CPU that runs, as on a virtual PMU that counts nothing"
    )]
    StaysAtZero,
    /// Of a native event, as are the next two.
    #[error("{0} has not counted on this host yet, and no trial could show that it can")]
    NotSeenToCount(String),
    #[error("{0} has stopped counting, as it may when a virtual machine moves to another host")]
    StoppedCounting(String),
    #[error("{native} opens, but stays at 0 in work that must cause it; {blame}")]
    Silent { native: String, blame: String, remedy: String },
    #[error("{pmu} counts on CPUs {cpus}, by its cpumask, and this host lacks some of them")]
    CpumaskHasUnknownCpus { pmu: String, cpus: CpuList },

    #[error("no cgroup hierarchy with perf_event is mounted")]
    NoCgroupHierarchy,
    #[error("cannot open cgroups.root, {}: {error}", .root.display())]
    CgroupRootMissing { root: PathBuf, error: OsError },
    #[error(
        "cgroups.root, {}, is not in the hierarchy that the {engine} engine counts{}",
        .root.display(),
        .hierarchy.iter().map(|at| format!(", which is at {}", at.display())).collect::<String>()
    )]
    CgroupRootOutside { root: PathBuf, engine: Engine, hierarchy: Option<PathBuf> },
    #[error("the cgroup has no perf_event controller (perf_event_open: {0})")]
    NoPerfEventController(OsError),
    #[error("cgroups.limit, {0}, is reached")]
    CgroupLimit(usize),
    #[error("the limit on the exporter's memory, {}, has room for about {cgroups} cgroups", mebibytes(*bytes))]
    MemoryLimit { bytes: usize, cgroups: usize },
    #[error("the cgroups inside one workload have {0} series, running or ended")]
    WorkloadLimit(usize),

    #[error("this host has no core with two threads")]
    NoSmt,
    #[error("a counted CPU shares its core with one that `cpus` leaves out, or with several")]
    UncountedSibling,
    #[error("only the bpf engine sees the scheduler")]
    NeedsBpfEngine,
    #[error("this kernel does not record when a task is queued, or in which cgroup's queue")]
    NoSchedInfo,
    #[error("this kernel does not mark the tasks that lack memory, since PSI is off")]
    NoPressure,
    #[error(
        "this kernel does not time its interrupts, and either its BTF does not say where its samples of them are, or a counted CPU is in nohz_full"
    )]
    NoInterruptTime,
    #[error("no hypervisor tells this kernel's scheduler of stolen time")]
    NoStealTime,
    #[error("it is a default only beside other events, and none is counted per cgroup")]
    OnlyBesideCounts,
    #[error("it is only a default, and with it the exporter may need {} of memory", mebibytes(*.0))]
    DefaultNeedsMemory(usize),
    #[error("it is counted only per cgroup")]
    OnlyPerCgroup,
    /// In the words of a source's own module.
    #[error("{problem}")]
    OfSource { status: Status, problem: String, remedy: &'static str },

    #[error("BPF sees only cgroup v2, and {} is not that", .0.display())]
    BpfNeedsCgroupV2(PathBuf),
    #[error("cgroups.root, {}, is in cgroup v1, and BPF sees only v2", .0.display())]
    BpfNeedsOtherRoot(PathBuf),
    #[error("BPF sees only cgroup v2, and the workloads have cgroups only in {}", .0.display())]
    WorkloadsOnlyInV1(PathBuf),
    #[error("BPF takes {} groups and {} counters, and the config has {groups} and {counters}", most[0], most[1])]
    BpfGroupLimit { most: [usize; 2], groups: usize, counters: usize },
    #[error("the BPF program does not load ({0})")]
    BpfDenied(String),
    #[error("the kernel's lockdown is at confidentiality, which keeps BPF from reading its memory")]
    BpfLockedDown,
    #[error("the BPF program does not load ({0})")]
    BpfOutOfMemory(String),
    #[error("with the BPF program, the exporter needs {} of memory", mebibytes(*.0))]
    BpfNeedsMemory(usize),
    #[error("the BPF program does not load ({0})")]
    BpfUnsupported(String),
    #[error("the BPF map cannot be read ({0})")]
    BpfMapUnreadable(OsError),
}

/// What keeps this process from opening a counter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Denial {
    #[error("kernel.perf_event_paranoid is {0}, at which CAP_PERFMON is not enough")]
    NeedsSysAdmin(i32),
    #[error(
        "this process lacks CAP_PERFMON and kernel.perf_event_paranoid is {}",
        .0.map_or("unreadable".to_owned(), |level| level.to_string())
    )]
    NeedsPerfmon(Option<i32>),
    #[error("a seccomp profile refuses the call")]
    Seccomp,
    #[error("a security module, user namespace or other sandbox refuses the call")]
    Sandbox,
}

impl Cause {
    /// The remedy where there is nothing to count.
    pub const NO_LOSS: &str = "nothing needs to be done";

    /// `near` is an event that comes near, and does count.
    pub fn silent(native: String, hypervisor: Option<&str>, near: Option<&str>) -> Cause {
        let remedy = match near {
            Some(near) => {
                format!("list {near}, which is another event but counts here, or {FULL_PMU}")
            }
            None => FULL_PMU.to_owned(),
        };
        Cause::Silent { native, blame: Cause::blame_on(hypervisor), remedy }
    }

    /// An Arm guest cannot tell that it is one, and an x86 hypervisor can hide.
    pub fn blame_on(hypervisor: Option<&str>) -> String {
        match hypervisor {
            Some(name) => format!("the hypervisor ({name}) is the likely cause"),
            None => "in a virtual machine, the hypervisor is the likely cause".to_owned(),
        }
    }

    pub fn status(&self) -> Status {
        use Cause::*;
        match self {
            NotInCatalog(_) | NoTracefs | NoPmu { .. } | KernelLacks(_) | Rejected(_) => {
                Status::Unsupported
            }
            PmuLimit { .. } | BpfNeedsCgroupV2(_) | BpfUnsupported(_) => Status::Unsupported,
            BpfNeedsOtherRoot(_) | WorkloadsOnlyInV1(_) => Status::Unsupported,
            Silent { .. } => Status::Unsupported,
            NotSeenToCount(_) | StoppedCounting(_) => Status::Unproven,
            BpfLockedDown => Status::Denied,
            NoSmt | UncountedSibling | NeedsBpfEngine | NoSchedInfo | OnlyPerCgroup => {
                Status::Unsupported
            }
            NoPressure | NoInterruptTime | NoStealTime => Status::Unsupported,
            OnlyBesideCounts | DefaultNeedsMemory(_) => Status::Unsupported,
            TracefsDenied(_) | Denied { .. } | BpfDenied(_) => Status::Denied,
            OfSource { status, .. } => *status,
            TooFewCounters { .. } | CountersHeld | HostBesideCgroups | NestedCgroups => {
                Status::Starved
            }
            _ => Status::Failed,
        }
    }

    pub fn remedy(&self) -> &str {
        use Cause::*;
        match self {
            NotInCatalog(_) | Rejected(_) => "count another event on this host",
            PmuLimit { remedy, .. } | OfSource { remedy, .. } => remedy,
            NoTracefs => "mount it with `mount -t tracefs tracefs /sys/kernel/tracing`",
            TracefsDenied(_) => "run as root, or mount tracefs with a gid that this user has",
            NoPmu { hypervisor: Some(_) } => {
                "enable the hypervisor's virtual PMU, or use an instance type that has one"
            }
            NoPmu { hypervisor: None } => "in a virtual machine, enable the virtual PMU",
            KernelLacks(_) => "boot a kernel that has it",
            PmuBusy(_) => "stop that program",
            OpenFailed(_) | BpfMapUnreadable(_) => "see the kernel's log",
            Denied { denial: Denial::NeedsSysAdmin(_), .. } => {
                "grant CAP_SYS_ADMIN (Helm: --set sysAdmin=true), or set it to 2 and grant CAP_PERFMON"
            }
            Denied { denial: Denial::NeedsPerfmon(_), .. } => {
                "grant CAP_PERFMON (before Linux 5.8 CAP_SYS_ADMIN; Helm: --set sysAdmin=true), or \
                 set it to 0"
            }
            Denied { denial: Denial::Seccomp, .. } => {
                "allow perf_event_open in it; a runtime's default profile wants CAP_PERFMON, and \
                 CRI-O's before 1.35.1 also CAP_SYS_ADMIN (Helm: --set sysAdmin=true)"
            }
            Denied { denial: Denial::Sandbox, .. } => {
                "allow perf_event_open there (for SELinux, Helm: --set seLinuxType=spc_t), with \
                 CAP_PERFMON in the host's user namespace"
            }
            DescriptorLimit(_) => {
                "raise the hard limit (LimitNOFILE, ulimit -Hn), or count fewer events, CPUs or cgroups"
            }
            NoListedCpu | UnlistedCpus { .. } => "add the CPUs to `cpus`",
            CpusOffline => "bring one of them online",
            TooFewCounters { remedy, .. } | Silent { remedy, .. } => remedy,
            NotSeenToCount(_) => {
                "its 0 may well be true, and its series starts with its first count"
            }
            StoppedCounting(_) => "its series comes back with its next count",
            CpumaskHasUnknownCpus { .. } => "bring them online, or check --path.sysfs",
            CountersHeld => "free some, or split the group",
            HostBesideCgroups => "use the bpf engine, or count it in one scope only",
            NestedCgroups => "use the bpf engine, count fewer events, or exclude one of the two",
            StaysAtZero => "run `pmu-exporter doctor`",
            NoCgroupHierarchy => "mount cgroup2, or set `cgroups: {enabled: false}`",
            CgroupRootMissing { .. } => "create or mount that directory, or correct cgroups.root",
            CgroupRootOutside { .. } => "correct cgroups.root, or leave it out",
            NoPerfEventController(_) => {
                "on a new cgroup v2 mount, enable any controller in the root's cgroup.subtree_control"
            }
            CgroupLimit(_) => "raise it, or select fewer",
            WorkloadLimit(_) => {
                "the work of the rest is in the series above them; for more, raise cgroups.limit"
            }
            MemoryLimit { .. } => {
                "raise it, select fewer cgroups, count fewer events, or turn cgroups.per_cpu off"
            }
            NoSmt => Cause::NO_LOSS,
            UncountedSibling => "list both threads of each core in `cpus`",
            NeedsBpfEngine => {
                "set cgroups.engine to bpf; `pmu-exporter doctor` says what keeps it from loading"
            }
            NoSchedInfo => "use a kernel with CONFIG_SCHED_INFO and CONFIG_FAIR_GROUP_SCHED",
            NoPressure => "boot with psi=1",
            NoInterruptTime => {
                "list interrupt-time by name to have the exporter time them, at a small cost to each interrupt"
            }
            NoStealTime => {
                "in a virtual machine, use a kernel with CONFIG_PARAVIRT_TIME_ACCOUNTING"
            }
            OnlyBesideCounts => "list it by name",
            OnlyPerCgroup => "list it for the cgroups",
            BpfNeedsCgroupV2(_) => "mount cgroup2",
            BpfNeedsOtherRoot(_) => "leave cgroups.root out, or name a directory of cgroup v2",
            WorkloadsOnlyInV1(_) => "boot with cgroup v2 alone, or update the container runtime",
            BpfGroupLimit { .. } => "count fewer events per cgroup",
            BpfDenied(_) => {
                "grant CAP_BPF and CAP_PERFMON, and allow bpf in any seccomp profile or security module"
            }
            BpfLockedDown => "boot with lockdown=integrity, if your policy allows that",
            BpfOutOfMemory(_) | BpfNeedsMemory(_) | DefaultNeedsMemory(_) => {
                "raise the limit on memory"
            }
            BpfUnsupported(_) => "it needs Linux 5.11 or later, with /sys/kernel/btf/vmlinux",
        }
    }

    /// The cause and the remedy in one sentence.
    pub fn reason(&self) -> String {
        match self {
            // The catalogue's text brings its own advice, such as a name that is near.
            Cause::NotInCatalog(text) => text.clone(),
            _ => format!("{self}; {}", self.remedy()),
        }
    }

    /// Why the `perf` engine counts no waits. After a fallback, that is what has stopped BPF.
    pub fn of_missing_waits(fallback: Option<&Cause>) -> Cause {
        fallback.cloned().unwrap_or(Cause::NeedsBpfEngine)
    }

    /// Whether a sound host often has it, and loses little by it.
    pub fn is_harmless(&self) -> bool {
        use Cause::*;
        matches!(self, NoSmt | NoInterruptTime | NoStealTime | OnlyBesideCounts)
    }

    /// Whether it is about where the cgroups are.
    pub fn is_of_hierarchy(&self) -> bool {
        use Cause::*;
        matches!(self, NoCgroupHierarchy | CgroupRootMissing { .. } | CgroupRootOutside { .. })
    }

    /// Whether it stops the BPF engine, and not the other one.
    pub fn is_of_bpf(&self) -> bool {
        use Cause::*;
        matches!(
            self,
            BpfNeedsCgroupV2(_)
                | BpfNeedsOtherRoot(_)
                | WorkloadsOnlyInV1(_)
                | BpfGroupLimit { .. }
                | BpfDenied(_)
                | BpfLockedDown
                | BpfOutOfMemory(_)
                | BpfNeedsMemory(_)
                | BpfUnsupported(_)
                | BpfMapUnreadable(_)
        )
    }
}
