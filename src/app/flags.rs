//! The flags that every subcommand takes, and the reading of the files that they name.

use crate::app::error::Error;
use crate::catalog::Catalog;
use crate::config::{Config, ConfigFile};
use crate::export::logging::{LogFormat, LogLevel};
use crate::host::perf::Kernel;
use crate::host::probe::probe;
use crate::host::{CpuId, Host, Processor};
use crate::model::CpuList;
use crate::source::declared_events;
use clap::Args;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

#[derive(Args, Clone)]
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
    /// TLS and passwords, in the format of Prometheus's exporter-toolkit
    #[arg(long = "web.config.file", global = true, value_name = "FILE")]
    pub web_config: Option<PathBuf>,
    /// Leave out the process_* metrics
    #[arg(long = "web.disable-exporter-metrics", global = true)]
    pub disable_exporter_metrics: bool,
    /// The least severe level to log [default: info; warn for stat, error for doctor, top and why]
    #[arg(long = "log.level", global = true, value_name = "LEVEL")]
    #[arg(ignore_case = true)]
    pub log_level: Option<LogLevel>,
    /// The format of the log, which goes to stderr
    #[arg(long = "log.format", global = true, value_name = "FORMAT")]
    #[arg(default_value = "logfmt", ignore_case = true)]
    pub log_format: LogFormat,
    /// More events, in Linux perf's JSON, for a CPU that is newer than this release
    #[arg(long, global = true, value_name = "DIR")]
    pub event_dir: Option<PathBuf>,
    /// Where sysfs is mounted
    #[arg(long = "path.sysfs", global = true, value_name = "DIR", default_value = "/sys")]
    pub sysfs: PathBuf,
    /// Where procfs is mounted
    #[arg(long = "path.procfs", global = true, value_name = "DIR", default_value = "/proc")]
    pub procfs: PathBuf,
    /// The kubelet's links to container logs, whose names give the pod labels
    #[arg(long = "path.container-logs", global = true, value_name = "DIR")]
    #[arg(default_value = "/var/log/containers")]
    pub container_logs: PathBuf,
    /// Where resctrl is mounted
    #[arg(long = "path.resctrl", global = true, value_name = "DIR")]
    #[arg(default_value = "/sys/fs/resctrl")]
    pub resctrl: PathBuf,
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

impl Flags {
    pub fn host(&self) -> Result<Host, Error> {
        let host =
            Host::read(&self.sysfs, &self.procfs, Processor::detect()).map_err(Error::Usage)?;
        Ok(Host { resctrl: self.resctrl.clone(), ..host })
    }

    pub fn config(&self) -> Result<(ConfigFile, Config), Error> {
        let config_file =
            self.config.as_deref().map(ConfigFile::read).transpose().map_err(Error::Usage)?;
        let config_file = config_file.unwrap_or_default();
        let config = config_file.parse().map_err(Error::Usage)?;
        Ok((config_file, config))
    }

    /// For `cpu`, or else for the host.
    pub fn catalog(&self, cpu: Option<&CpuId>, host: &Host) -> Result<Catalog, Error> {
        let mut catalog =
            cpu.map_or_else(|| Catalog::of_host(host), |id| Catalog::of_cpu(id, host));
        catalog.declared = declared_events(cpu.is_none().then_some(host));
        if let Some(dir) = &self.event_dir {
            catalog
                .load_event_dir(dir)
                .map_err(|cause| Error::Usage(format!("--event-dir: {cause}")))?;
        }
        Ok(catalog)
    }

    /// For commands whose result does not say that the CPU is unknown.
    pub fn catalog_with_warning(&self, cpu: Option<&CpuId>, host: &Host) -> Result<Catalog, Error> {
        let catalog = self.catalog(cpu, host)?;
        catalog.unknown_cpu().inspect(|note| tracing::warn!("{note}"));
        Ok(catalog)
    }

    /// With what trials on the kernel find out.
    pub fn probed_host(
        &self,
        kernel: &dyn Kernel,
        allowed: Option<&CpuList>,
    ) -> Result<Host, Error> {
        Ok(probe(self.host()?, kernel, allowed))
    }
}
