//! The most memory that is charged to a program's cgroup, since that is what ends a pod. It includes
//! the kernel's memory for maps, watches and sockets. It lacks the program's code, which the page
//! cache already has, and which the kernel can take back.

use crate::programs::{binary, start_node_exporter, start_ours};
use crate::report::{figure, verdict};
use crate::{CGROUP_EVENTS, DEFAULT_EVENTS, HOST_CONFIG};
use test_support::*;

/// Far above every figure, so that the kernel reclaims nothing.
const LIMIT_MIB: usize = 1024;
const SCRAPES: usize = 50;

fn memory_cgroup() -> MemoryCgroup {
    MemoryCgroup::new(LIMIT_MIB).expect("the benchmark needs the memory controller")
}

pub fn table() -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::ASCII_MARKDOWN);
    table.set_header(["Setup", "Charged", "Estimate", "Target, at most"]);
    for (setup, config) in [
        ("the default config", Some("")),
        ("per-CPU events only", Some(HOST_CONFIG)),
        ("node_exporter, the same events", None),
    ] {
        table.add_row([setup.to_owned(), figure(while_scraped(config), "MiB")]);
    }
    for (containers, keys, target) in [
        (250, "engine: perf", None),
        (2000, "engine: bpf", Some(64.0)),
        (2000, "engine: bpf, per_cpu: true", None),
        (10_000, "engine: bpf", Some(128.0)),
    ] {
        let [charged, estimate] = with_pods(containers, CGROUP_EVENTS, keys);
        table.add_row([
            format!("{containers} containers, {keys}"),
            figure(charged, "MiB"),
            figure(estimate, "MiB"),
            target.map(|most| verdict(format!("{most} MiB"), charged <= most)).unwrap_or_default(),
        ]);
    }
    for containers in [250, 2000] {
        let [charged, estimate] =
            with_pods(containers, DEFAULT_EVENTS, "").map(|mib| figure(mib, "MiB"));
        table.add_row([format!("{containers} containers, the default events"), charged, estimate]);
    }
    table
}

/// In MiB. Without a config, it is node_exporter's.
fn while_scraped(config: Option<&str>) -> f64 {
    let cgroup = memory_cgroup();
    let command = |program: &_| cgroup.command(program);
    let exporter = match config {
        Some(config) => start_ours(&command, config),
        None => start_node_exporter(&command),
    };
    scrape_often(&exporter);
    cgroup.peak_mib()
}

fn scrape_often(exporter: &Exporter) {
    (0..SCRAPES).for_each(|_| drop(exporter.request("/metrics", &[("Accept-Encoding", "gzip")])));
}

/// What is charged and what `check` estimates, in MiB. The pods have real names. Clients each stall on
/// a reading of their own. While they do, status pages are open, `why` is asked, and the config is
/// reloaded.
fn with_pods(containers: usize, events: &str, keys: &str) -> [f64; 2] {
    let (pods, cgroup) = (ManyPods::new(containers), memory_cgroup());
    let command = || {
        let mut command = cgroup.command(&binary());
        command.arg("--path.container-logs").arg(pods.links.path());
        command
    };
    let exporter = Exporter::start_as(command(), &pods.config(events, keys));
    let stall = |path| {
        pods.run_in_each();
        assert_eq!(exporter.scrape().cgroups(), [containers as _, 0, 0]);
        exporter.stalled_client(path)
    };
    scrape_often(&exporter);
    pods.while_watched(&exporter, || {
        let _stalled = ["/metrics", "/api/v1/status", "/metrics", "/metrics"].map(stall);
        exporter.reload(&format!("host: {{by: host}}\n{}", pods.config(events, keys)));
        // This one waits for the first to be cut off, so the peak has all four.
        exporter.scrape();
    });
    let charged = cgroup.peak_mib();
    let config = exporter.process.path("config.yaml");
    let checked =
        Outcome::of(command().args(["check", "--json", "--no-measure", "--config"]).arg(config));
    [charged, checked.json()["cost"]["memory_bytes"].as_f64().unwrap() / f64::from(1 << 20)]
}
