//! Runs the exporter and its peers in turn on the same events, and prints medians and
//! ratios. `cargo bench [-- PART...]`, as root; see `docs/performance.md`.

mod commands;
mod guest;
mod memory;
mod programs;
mod report;
mod time;
mod workloads;

use programs::{NODE_EXPORTER, PerfStat, Server};
use report::{Table, Target, medians};
use std::time::{Duration, Instant};
use test_support::*;

/// The software events that node_exporter's perf collector counts.
const HOST_CONFIG: &str = "cgroups: {enabled: false}
events: [page-faults, context-switches, cpu-migrations, minor-faults, major-faults]";
const CGROUP_EVENTS: &str = "task-clock,page-faults,context-switches,cpu-migrations";
/// Those of a cgroup on a host without a PMU.
const DEFAULT_EVENTS: &str = "{set: time},page-faults,context-switches,cpu-migrations";

fn main() {
    if std::env::args().any(|arg| arg == guest::INSIDE) {
        return guest::measure_inside();
    }
    if std::env::args().any(|arg| arg == guest::SETS_INSIDE) {
        return guest::measure_sets_inside();
    }
    assert!(is_root(), "the benchmarks need root");
    for (program, package) in [("perf", "linux-perf"), (NODE_EXPORTER, NODE_EXPORTER)] {
        assert!(has_program(program), "install Debian's {package}");
    }
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let parts = [
        ("host", host as fn(&mut Table)),
        ("cgroups", cgroups),
        ("switch", switch),
        ("guest", guest::switch),
        ("brief", brief),
        ("time", time::set_time),
        ("guest-time", guest::set_time),
    ];
    let tables = [
        ("memory", memory::table as fn() -> comfy_table::Table),
        ("workloads", workloads::table),
        ("commands", commands::table),
    ];
    let names = Vec::from_iter(parts.iter().map(|part| part.0).chain(tables.map(|table| table.0)));
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name);
    let mut table = None;
    for (name, part) in parts.into_iter().filter(|part| is_wanted(part.0)) {
        eprintln!("measuring: {name}");
        part(table.get_or_insert_with(Table::new));
    }
    table.inspect(|table| println!("{table}\n"));
    for (name, table) in tables.into_iter().filter(|table| is_wanted(table.0)) {
        eprintln!("measuring: {name}");
        println!("{}\n", table());
    }
}

fn host(table: &mut Table) {
    let ours = Server::ours(HOST_CONFIG);
    let theirs = Server::node_exporter();
    let series = 5 * cpus().len();
    assert_eq!([ours.count_series("pmu_host_"), theirs.count_series("node_perf_")], [series; 2]);
    for encoding in ["identity", "gzip"] {
        let cost = |server: &Server| server.cpu_per_scrape(300, encoding, || ());
        let [ours, theirs] = medians(9, || [&ours, &theirs].map(cost));
        table.compare(
            &format!("CPU per scrape, per-CPU events, {encoding}"),
            "ms",
            ours,
            ("node_exporter", theirs),
            Target::Ratio(0.6),
        );
    }
}

/// A parent with `count` children, named by their number.
struct ManyCgroups {
    children: Vec<Cgroup>,
    parent: Cgroup,
}

impl ManyCgroups {
    fn new(count: usize, engine: &'static str) -> ManyCgroups {
        let parent = Cgroup::counted_by(engine);
        ManyCgroups { children: (0..count).map(|n| parent.child(n.to_string())).collect(), parent }
    }

    fn exporter(&self) -> Server {
        let server = self.counting(CGROUP_EVENTS);
        assert_eq!(server.count_series("pmu_cgroup_"), 4 * self.children.len());
        server
    }

    fn counting(&self, events: &str) -> Server {
        let limit = format!("limit: {}", self.children.len().max(2000));
        let config = self.parent.config_selecting("['PATH/*']", events, &limit);
        let server = Server::ours(&format!("host: {{enabled: false}}\n{config}"));
        self.run_in_each();
        assert_eq!(server.count_series("pmu_cgroup_task_clock"), self.children.len());
        server
    }

    fn nanoseconds_per_switch(&self) -> f64 {
        let pair = [&self.children[0], &self.children[self.children.len() - 1]];
        let once =
            || finish(start_spin("pingpong", 30_000, cpus()[0], &pair)).trim().parse().unwrap();
        medians(5, || [once()])[0]
    }

    fn run_in_each(&self) {
        spin("hop", self.children.len() as u64, cpus()[0], &self.parent);
    }
}

fn cgroups(table: &mut Table) {
    let [one, small, large] = [1, 1000, 10_000].map(|count| ManyCgroups::new(count, "bpf"));
    let (mut descriptors, with_bpf) = ([0.0; 2], PerfStat::with_bpf());
    let [idle, busy, zipped, large_idle, large_busy, perf_stat, perf_bpf] = medians(5, || {
        let server = small.exporter();
        let idle = server.cpu_per_scrape(100, "identity", || ());
        let busy = server.cpu_per_scrape(20, "identity", || small.run_in_each());
        let zipped = server.cpu_per_scrape(100, "gzip", || ());
        drop(server);
        let server = large.exporter();
        let large_idle = server.cpu_per_scrape(20, "identity", || ());
        let large_busy = server.cpu_per_scrape(4, "identity", || large.run_in_each());
        descriptors[0] = server.descriptors();
        drop(server);
        let [perf_stat, perf_bpf] = [None, Some(&*with_bpf)].map(|with_bpf| {
            PerfStat::start(with_bpf, CGROUP_EVENTS, &small.children, 300).cpu_per_interval(5)
        });
        [idle, busy, zipped, large_idle, large_busy, perf_stat, perf_bpf]
    });
    descriptors[1] = one.exporter().descriptors();
    for (how, cost, target) in [
        ("idle", idle, Target::Ratio(1.0 / 8.0)),
        ("all ran", busy, Target::Ratio(1.0 / 8.0)),
        ("idle, gzip", zipped, Target::None),
    ] {
        table.compare(
            &format!("CPU per scrape, 1,000 cgroups, {how}"),
            "ms",
            cost,
            ("perf's BPF counters", perf_bpf),
            target,
        );
    }
    let work = "CPU per scrape, 1,000 cgroups, all ran";
    table.compare(work, "ms", busy, ("perf stat", perf_stat), Target::Ratio(1.0 / 30.0));
    for (how, large, small) in [("idle", large_idle, idle), ("all ran", large_busy, busy)] {
        table.compare(
            &format!("CPU per scrape, 10,000 cgroups, {how}"),
            "ms",
            large,
            ("ours at 1,000", small),
            Target::Ratio(12.0),
        );
    }
    table.compare(
        "descriptors, 10,000 cgroups",
        "",
        descriptors[0],
        ("ours at 1", descriptors[1]),
        Target::Ratio(1.0),
    );
}

fn switch(table: &mut Table) {
    let [bpf, perf] = ["bpf", "perf"].map(|engine| ManyCgroups::new(1000, engine));
    let nanoseconds = ManyCgroups::nanoseconds_per_switch;
    let [bare, by_bpf, by_perf, by_perf_stat] = medians(9, || {
        let bare = nanoseconds(&bpf);
        // Each watcher lives to the end of its statement.
        let by_bpf = (bpf.exporter(), nanoseconds(&bpf)).1 - bare;
        let by_perf = (perf.exporter(), nanoseconds(&perf)).1 - bare;
        let by_perf_stat =
            (PerfStat::start(None, CGROUP_EVENTS, &bpf.children, 3000), nanoseconds(&bpf)).1 - bare;
        [bare, by_bpf, by_perf, by_perf_stat]
    });
    let what = format!("added to a switch of {bare:.0} ns, 1,000 cgroups");
    table.compare(&what, "ns", by_bpf, ("perf stat", by_perf_stat), Target::Ratio(0.25));
    table.compare(
        "the same under the perf engine",
        "ns",
        by_perf,
        ("perf stat", by_perf_stat),
        Target::None,
    );
}

fn brief(table: &mut Table) {
    const FAULTS: u64 = 2000;
    const LIVES: u64 = 50;
    let parent = Cgroup::counted_by("bpf");
    let config = parent.config_selecting("[PATH]", "page-faults", "");
    let exporter = Exporter::start_as(command(programs::binary()), &config);
    let rise = exporter.measure(|| {
        for life in 0..LIVES {
            let (born, child) = (Instant::now(), parent.child(life.to_string()));
            spin("faults", FAULTS, cpus()[0], &child);
            std::thread::sleep(Duration::from_millis(20).saturating_sub(born.elapsed()));
        }
    });
    let error = rise.value("pmu_cgroup_page_faults_total", &[]) / (LIVES * FAULTS) as f64 - 1.0;
    table.bound("error in the parent of cgroups that live 20 ms", "%", 100.0 * error.abs(), 2.0);
}
