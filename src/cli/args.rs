//! The subcommands and their own arguments. `flags` has those that all of them take.

use crate::app::flags::Flags;
use crate::catalog::CpuType;
use crate::client::TlsFlags;
use crate::host::CpuId;
use crate::model::Component;
use crate::model::text::{did_you_mean, fold};
use crate::stored::PrometheusFlags;
use crate::stored::time::Moment;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use globset::{Glob, GlobMatcher};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use strum::VariantNames;

#[derive(Parser)]
#[command(version, about, propagate_version = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Count events and serve them (the default)
    Serve,
    /// List events
    Events(EventsArgs),
    /// Show the native codes behind event names, and the names behind codes
    Resolve(ResolveArgs),
    /// Describe the CPU, its PMUs and their counters
    Info {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Validate a config and print its plan and cost
    Check(CheckArgs),
    /// Try this host for real, and say what blocks counting and how to mend it
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Hold this host's counts against work whose counts are known
    Verify(VerifyArgs),
    /// Show counts and their ratios: live, or for one command
    Stat(StatArgs),
    /// Show the workloads of a host or a fleet on a full screen
    Top(TopArgs),
    /// Say what holds a workload back, or rank those that are held back
    Why(WhyArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Print the manual page, in roff
    Manual,
    /// Internal: the workload with which `doctor` times a switch
    #[command(hide = true)]
    SwitchProbe { cgroup: PathBuf, peer: Option<PathBuf> },
}

#[derive(Args)]
pub struct CheckArgs {
    /// Print the config that counts the events of cAdvisor's perf JSON
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pub from_cadvisor: Option<PathBuf>,
    /// Answer for other CPUs, such as spr,genoa,graviton3; several give one table
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = parse_named_cpu)]
    pub cpu: Vec<(String, CpuId)>,
    /// Assume that kernel.nmi_watchdog is 0, which frees a counter
    #[arg(long)]
    pub no_watchdog: bool,
    /// Do not time a switch on this host, and so open no counter
    #[arg(long)]
    pub no_measure: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl CheckArgs {
    /// For what takes one CPU at most.
    pub fn query(&self) -> Result<Query, String> {
        match &self.cpu[..] {
            [] | [_] => {
                Ok(Query { cpu: self.cpu.first().map(|cpu| cpu.1.clone()), json: self.json })
            }
            _ => Err("--from-cadvisor takes one --cpu".to_owned()),
        }
    }
}

#[derive(Args)]
pub struct VerifyArgs {
    /// Test only these events or sets, as in branch-misses,cache; may be repeated
    #[arg(short, long, value_name = "EVENTS")]
    pub event: Vec<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Save the counts with this host's CPUID, PMUs and kernel, for a bug report
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
}

#[derive(Args)]
pub struct StatArgs {
    #[command(flatten)]
    pub watch: WatchArgs,
    /// Stop after this many intervals
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Show only this, instead of what the config counts
    #[arg(long, ignore_case = true)]
    pub by: Option<StatBy>,
    /// How many of the busiest cgroups or processes to show
    #[arg(long, value_name = "N", default_value = "10")]
    pub top: usize,
    /// Count these processes, with all their threads and the children that they start
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["by", "cgroup", "url"], value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: Vec<i32>,
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
    /// Write the command's totals to this file, instead of stderr
    #[arg(short, long, value_name = "FILE", requires = "command")]
    pub output: Option<PathBuf>,
    /// Run this, count it and its children, and exit with its status
    #[arg(last = true, value_name = "COMMAND")]
    #[arg(conflicts_with_all = ["by", "cgroup", "count", "interval", "pid", "sort", "top", "url"])]
    pub command: Vec<OsString>,
}

/// What `stat` and `top` share.
#[derive(Args, Clone)]
pub struct WatchArgs {
    /// Count these events or sets, as in cycles,'{branches,branch-misses}',topdown; may be repeated
    #[arg(short, long, value_name = "EVENTS", conflicts_with = "server")]
    pub event: Vec<String>,
    /// Show only the cgroups that match, as in '/system.slice/*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub cgroup: Vec<String>,
    /// Put the rows with the most of this event or ratio first, as in wait [default: CPU time; in top, cause]
    #[arg(long, value_name = "NAME")]
    pub sort: Option<String>,
    /// The time between two readings
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_interval)]
    pub interval: Duration,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
#[command(mut_arg("cgroup", |cgroup| cgroup.conflicts_with("prometheus")))]
pub struct TopArgs {
    #[command(flatten)]
    pub watch: WatchArgs,
    #[command(flatten)]
    pub stored: PrometheusFlags,
    /// The length of the window [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "prometheus", conflicts_with = "url", value_parser = parse_interval)]
    pub duration: Option<Duration>,
}

#[derive(Args)]
pub struct WhyArgs {
    /// [NAMESPACE/]POD[/CONTAINER] or [NAMESPACE/]WORKLOAD; a unit, VM, machine, job or uid; the
    /// start of a container's id; [pid:]PID; or a cgroup's path, or its last part. Without one,
    /// the workloads that are held back are ranked
    pub target: Option<String>,
    /// How long to watch [default: 5s], or the window of --prometheus [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_interval)]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub remote: RemoteArgs,
    #[command(flatten)]
    pub stored: PrometheusFlags,
    /// Say what has changed since the window that ends at this time
    #[arg(long, value_name = "TIME", requires_all = ["prometheus", "target"], conflicts_with = "url")]
    #[arg(value_parser = Moment::parse, allow_hyphen_values = true)]
    pub compare: Option<Moment>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone)]
pub struct RemoteArgs {
    /// Read the exporter at HOST:PORT or http[s]://[USER:PASSWORD@]HOST:PORT, and open no counter
    #[arg(long, group = "server")]
    pub url: Option<String>,
    #[command(flatten)]
    pub tls: TlsFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum StatBy {
    Cpu,
    Core,
    L3,
    #[value(name = "numa_node", alias = "numa-node")]
    #[strum(serialize = "numa_node")]
    NumaNode,
    Package,
    Host,
    Cgroup,
    Process,
}

#[derive(Args)]
pub struct EventsArgs {
    /// Part of a name, alias, description or topic, or a glob such as 'L2*MISS'
    #[arg(value_parser = parse_pattern)]
    pub pattern: Option<GlobMatcher>,
    /// List the CPU's own events instead of the portable ones
    #[arg(long)]
    pub native: bool,
    /// List only what opens on this host, or exists on the CPU of --cpu
    #[arg(long)]
    pub available: bool,
    /// List only this component's events; tracepoints and native uncore events need this
    #[arg(long, value_name = "NAME", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Component::VARIANTS).try_map(|name| name.parse::<Component>()))]
    pub component: Option<Component>,
    /// List a native event's unit masks, one by one
    #[arg(long, value_name = "EVENT", conflicts_with = "component")]
    pub umasks: Option<String>,
    /// List every combination of a native event's unit masks that libpfm4's tables allow
    #[arg(long, value_name = "EVENT", conflicts_with_all = ["umasks", "component", "pattern"])]
    pub combinations: Option<String>,
    /// Start after this event
    #[arg(long, value_name = "NAME|CODE")]
    pub after: Option<String>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct ResolveArgs {
    /// Names or codes, such as cycles:u, PAPI_L2_TCM, MEM_LOAD_RETIRED.L3_MISS or r1c2
    #[arg(required = true, value_name = "EVENT")]
    pub events: Vec<String>,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Query {
    /// Answer for another CPU, such as zen4, GenuineIntel-6-55-4 or 0x00000000410fd0c0
    #[arg(long, value_name = "ID", value_parser = parse_cpu)]
    pub cpu: Option<CpuId>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let range = Duration::from_millis(1)..=Duration::from_hours(24);
    Some(interval).filter(|i| range.contains(i)).ok_or("an interval is from 1ms to 24h".into())
}

fn parse_cpu(text: &str) -> Result<CpuId, String> {
    text.parse().ok().or_else(|| CpuType::named(text).map(CpuType::example)).ok_or_else(|| {
        format!(
            "write VENDOR-FAMILY-MODEL[-STEPPING], as in GenuineIntel-6-55-4, an Arm MIDR, \
             or a CPU type that `info` lists{}",
            did_you_mean(text, CpuType::names())
        )
    })
}

fn parse_named_cpu(text: &str) -> Result<(String, CpuId), String> {
    Ok((text.trim().to_owned(), parse_cpu(text.trim())?))
}

/// Matches names as [`fold`] spells them.
pub fn parse_pattern(text: &str) -> Result<GlobMatcher, globset::Error> {
    let glob =
        if text.contains(['*', '?', '[', '{']) { fold(text) } else { format!("*{}*", fold(text)) };
    Ok(Glob::new(&glob)?.compile_matcher())
}
