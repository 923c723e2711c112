//! The memory table of `docs/performance.md`. Every row is measured in the same way.

use crate::programs::Server;
use crate::report::{figure, verdict};
use crate::{HOST_CONFIG, ManyCgroups};

const SCRAPES: usize = 20;

/// In MiB.
struct Memory {
    resident: f64,
    peak: f64,
    bpf_maps: f64,
}

fn measure(server: Server, before_each_scrape: impl Fn()) -> Memory {
    for _ in 0..SCRAPES {
        before_each_scrape();
        server.scrape("gzip");
    }
    let [resident, peak] = ["VmRSS", "VmHWM"].map(|field| server.memory(field));
    Memory { resident, peak, bpf_maps: server.bpf_map_memory() }
}

fn with_cgroups(count: usize, engine: &'static str, per_cpu: bool) -> Memory {
    let cgroups = ManyCgroups::new(count, engine);
    let memory = measure(cgroups.exporter_with(per_cpu), || cgroups.run_in_each());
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
    add("250 cgroups", with_cgroups(250, "bpf", false), None);
    add("250 cgroups, perf engine", with_cgroups(250, "perf", false), None);
    add("2,000 cgroups, the default limit", with_cgroups(2000, "bpf", false), None);
    add("2,000 cgroups with per_cpu", with_cgroups(2000, "bpf", true), None);
    add("10,000 cgroups", with_cgroups(10_000, "bpf", false), Some(("64 MiB", 64.0)));
    table
}
