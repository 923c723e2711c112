//! Flags and subcommands.

use crate::host::CpuId;
use clap::{Args, Parser, Subcommand, ValueEnum};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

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
    /// Show the native codes behind event names
    Resolve(ResolveArgs),
    /// Describe the CPU, its PMUs and their counters
    Info {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub struct ResolveArgs {
    /// Names or codes, such as instructions, cycles:u, sched:sched_switch or r1c2
    #[arg(required = true, value_name = "EVENT")]
    pub events: Vec<String>,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Query {
    /// Answer for another CPU, such as GenuineIntel-6-55-4 or 0x00000000410fd0c0
    #[arg(long, value_name = "ID", value_parser = parse_cpu)]
    pub cpu: Option<CpuId>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Flags {
    /// The YAML config; without one, the default events are counted
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where to listen; may be repeated
    #[arg(long = "web.listen-address", global = true, value_name = "[HOST]:PORT")]
    #[arg(default_value = ":10910", value_parser = parse_address)]
    pub listen: Vec<ListenAddress>,
    /// The path of the metrics
    #[arg(long = "web.telemetry-path", global = true, value_name = "PATH")]
    #[arg(default_value = "/metrics", value_parser = crate::http::parse_telemetry_path)]
    pub telemetry_path: String,
    /// Leave out the process_* metrics
    #[arg(long = "web.disable-exporter-metrics", global = true)]
    pub disable_exporter_metrics: bool,
    /// The least severe level to log
    #[arg(long = "log.level", global = true, value_name = "LEVEL")]
    #[arg(default_value = "info", ignore_case = true)]
    pub log_level: LogLevel,
    /// The format of the log, which goes to stderr
    #[arg(long = "log.format", global = true, value_name = "FORMAT")]
    #[arg(default_value = "logfmt", ignore_case = true)]
    pub log_format: LogFormat,
    /// Where sysfs is mounted
    #[arg(long = "path.sysfs", global = true, value_name = "DIR", default_value = "/sys")]
    pub sysfs: PathBuf,
    /// Where procfs is mounted
    #[arg(long = "path.procfs", global = true, value_name = "DIR", default_value = "/proc")]
    pub procfs: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Logfmt,
    Json,
}

#[derive(Clone)]
pub struct ListenAddress {
    pub text: String,
    /// The first that binds is used.
    pub candidates: Vec<SocketAddr>,
}

fn parse_address(text: &str) -> Result<ListenAddress, String> {
    let malformed = |error: &dyn std::error::Error| format!("{error}; write :10910 or HOST:10910");
    let candidates = match text.strip_prefix(':').filter(|port| !port.contains(':')) {
        Some(port) => {
            let port: u16 = port.parse().map_err(|error| malformed(&error))?;
            vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
        }
        None => text.to_socket_addrs().map_err(|error| malformed(&error))?.collect(),
    };
    Ok(ListenAddress { text: text.to_owned(), candidates })
}

fn parse_cpu(text: &str) -> Result<CpuId, String> {
    let forms = "write VENDOR-FAMILY-MODEL[-STEPPING], as in GenuineIntel-6-55-4, or an Arm MIDR";
    text.parse().map_err(|()| forms.to_owned())
}
