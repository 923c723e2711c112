//! The memory tables of `docs/performance.md`.

use crate::programs::{Server, binary};
use crate::report::{figure, verdict};
use crate::{CGROUP_EVENTS, HOST_CONFIG, ManyCgroups};
use std::collections::BTreeMap;
use test_support::*;

const SCRAPES: usize = 20;

/// In MiB.
struct Memory {
    resident: f64,
    peak: f64,
    bpf_maps: f64,
}

/// In MiB. Several descriptors can refer to one map.
fn bpf_maps(exporter: &Exporter) -> f64 {
    let pid = exporter.process.child.id();
    let id_and_bytes = |(fd, _)| {
        let info = std::fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).ok()?;
        let number = |key| info.lines().find_map(|l| l.strip_prefix(key)?.trim().parse().ok());
        number("map_id:").zip(number("memlock:"))
    };
    let maps: BTreeMap<u64, u64> =
        exporter.descriptors().into_iter().filter_map(id_and_bytes).collect();
    maps.values().sum::<u64>() as f64 / f64::from(1 << 20)
}

fn measure(server: Server, before_each_scrape: impl Fn()) -> Memory {
    for _ in 0..SCRAPES {
        before_each_scrape();
        server.scrape("gzip");
    }
    let [resident, peak] = ["VmRSS", "VmHWM"].map(|field| server.memory(field));
    Memory { resident, peak, bpf_maps: bpf_maps(&server.exporter) }
}

fn with_cgroups(count: usize, engine: &'static str) -> Memory {
    let cgroups = ManyCgroups::new(count, engine);
    let memory = measure(cgroups.exporter(), || cgroups.run_in_each());
    assert_eq!(memory.bpf_maps > 0.0, engine == "bpf", "the maps were not found in /proc");
    memory
}

pub fn table() -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::ASCII_MARKDOWN);
    table.set_header(["Setup", "Resident", "Peak", "BPF maps", "Target for resident, at most"]);
    let mut add = |setup: &str, memory: Memory, target: Option<(&str, f64)>| {
        let mib = |value: f64| if value > 0.0 { figure(value, "MiB") } else { "none".into() };
        let target = target.map(|(text, most)| verdict(text.into(), memory.resident <= most));
        let figures = [memory.resident, memory.peak, memory.bpf_maps].map(mib);
        table.add_row([setup.to_owned()].into_iter().chain(figures).chain(target));
    };
    add("the default config", measure(Server::ours(""), || ()), Some(("10 MiB", 10.0)));
    let theirs = measure(Server::node_exporter(), || ());
    let half = Some(("half of node_exporter", theirs.resident / 2.0));
    add("per-CPU events only", measure(Server::ours(HOST_CONFIG), || ()), half);
    add("node_exporter, the same events", theirs, None);
    add("250 cgroups", with_cgroups(250, "bpf"), None);
    add("250 cgroups, perf engine", with_cgroups(250, "perf"), None);
    add("10,000 cgroups", with_cgroups(10_000, "bpf"), Some(("64 MiB", 64.0)));
    table
}

/// With real names, and four clients that each stall on a reading of their own.
pub fn table_of_pods() -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::ASCII_MARKDOWN);
    table.set_header([
        "Containers",
        "Peak",
        "Charged, with a reload",
        "Estimate",
        "Target for the peak",
    ]);
    for (containers, keys) in [
        (250, "engine: perf"),
        (2000, "engine: bpf"),
        (2000, "engine: bpf, per_cpu: true"),
        (10_000, "engine: bpf"),
    ] {
        let (pods, cgroup) = (ManyPods::new(containers), MemoryCgroup::new(1024).unwrap());
        let command = || {
            let mut command = cgroup.command(&binary());
            command.arg("--path.container-logs").arg(pods.links.path());
            command
        };
        let exporter = Exporter::start_as(command(), &pods.config(CGROUP_EVENTS, keys));
        let stall = |_| {
            pods.run_in_each();
            let named =
                exporter.scrape().select("pmu_exporter_cgroups", &[("state", "tracked")])[0].1;
            assert_eq!(named, containers as f64);
            exporter.stalled_client("/metrics")
        };
        let _stalled: Vec<_> = (0..4).map(stall).collect();
        // This one waits for the first to be cut off, so the peak has all four.
        exporter.scrape();
        let peak = exporter.thread_status("VmHWM:")[0] as f64 / 1024.0;
        exporter.reload(&format!("host: {{by: host}}\n{}", pods.config(CGROUP_EVENTS, keys)));
        let charged = cgroup.peak_mib();
        let config = exporter.process.path("config.yaml");
        let checked = Outcome::of(command().args(["check", "--json", "--config"]).arg(config));
        let estimate =
            checked.json()["cost"]["memory_bytes"].as_f64().unwrap() / f64::from(1 << 20);
        let target = (containers == 10_000).then(|| verdict("40 MiB".into(), peak <= 40.0));
        let figures = [peak, charged, estimate].map(|value| figure(value, "MiB"));
        table.add_row([format!("{containers}, {keys}")].into_iter().chain(figures).chain(target));
    }
    table
}
