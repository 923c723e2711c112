//! The programs that are compared. Each runs in a cgroup of its own, whose `cpu.stat` gives its cost.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use test_support::*;

pub const NODE_EXPORTER: &str = "prometheus-node-exporter";

pub fn binary() -> PathBuf {
    release_binary().unwrap_or(env!("CARGO_BIN_EXE_pmu-exporter").into())
}

pub fn rig(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rigs").join(name)
}

pub fn cpu_milliseconds(cgroup: &Cgroup) -> f64 {
    cgroup.stat("cpu.stat", "usage_usec") / 1000.0
}

/// `command` puts a program into the cgroup that is measured.
pub fn start_ours(command: &dyn Fn(&Path) -> Command, config: &str) -> Exporter {
    let mut command = command(&binary());
    command.arg("--web.disable-exporter-metrics");
    Exporter::start_as(command, config)
}

pub fn start_node_exporter(command: &dyn Fn(&Path) -> Command) -> Exporter {
    let mut command = command(&find_program(NODE_EXPORTER).unwrap());
    command.args(["--collector.disable-defaults", "--collector.perf"]);
    command.args(["--web.disable-exporter-metrics", "--web.listen-address=127.0.0.1:0"]);
    let mut process = Process::start(command, "");
    Exporter { address: process.logged_address("Listening on"), process }
}

pub struct Server {
    exporter: Exporter,
    /// Keeps its connection open, as Prometheus does.
    agent: ureq::Agent,
    cgroup: Cgroup,
}

impl Server {
    fn new(start: impl FnOnce(&dyn Fn(&Path) -> Command) -> Exporter) -> Server {
        let cgroup = Cgroup::new();
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        Server { exporter: start(&|program| command_in(&cgroup, program)), agent, cgroup }
    }

    pub fn ours(config: &str) -> Server {
        Server::new(|command| start_ours(command, config))
    }

    pub fn node_exporter() -> Server {
        Server::new(start_node_exporter)
    }

    pub fn count_series(&self, prefix: &str) -> usize {
        self.exporter.get("/metrics").1.lines().filter(|line| line.starts_with(prefix)).count()
    }

    /// What it gives as its own nanoseconds in each switch of `work`, and what `work` returns.
    pub fn published_per_switch(&self, work: impl FnOnce() -> f64) -> [f64; 2] {
        let mut outcome = 0.0;
        let rise = self.exporter.measure(|| outcome = work());
        let own = |name| rise.value(&format!("pmu_exporter_{name}_total"), &[]);
        [1e9 * own("switch_overhead_seconds") / own("switches"), outcome]
    }

    fn scrape(&self, encoding: &str) {
        let request = self.agent.get(format!("http://{}/metrics", self.exporter.address));
        let mut response = request.header("Accept-Encoding", encoding).call().unwrap();
        assert_eq!(response.headers().contains_key("Content-Encoding"), encoding == "gzip");
        std::io::copy(&mut response.body_mut().as_reader(), &mut std::io::sink()).unwrap();
    }

    /// In milliseconds, with whatever `between` makes the server do.
    pub fn cpu_per_scrape(&self, scrapes: u32, encoding: &str, between: impl Fn()) -> f64 {
        self.scrape(encoding);
        let before = cpu_milliseconds(&self.cgroup);
        for _ in 0..scrapes {
            between();
            self.scrape(encoding);
        }
        // What a server does after its last byte counts too.
        std::thread::sleep(Duration::from_millis(20));
        (cpu_milliseconds(&self.cgroup) - before) / f64::from(scrapes)
    }

    /// The number of open file descriptors, without sockets.
    pub fn descriptors(&self) -> f64 {
        let all = fs::read_dir(format!("/proc/{}/fd", self.exporter.process.child.id())).unwrap();
        let targets = all.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
        targets.filter(|target| !target.to_string_lossy().starts_with("socket:")).count() as f64
    }
}

pub struct PerfStat {
    _process: Process,
    output: tempfile::NamedTempFile,
    lines_per_interval: usize,
    cgroup: Cgroup,
}

impl PerfStat {
    /// Debian's build has no `--bpf-counters`.
    pub fn with_bpf() -> PathBuf {
        Outcome::of(&mut command(rig("perf-bpf"))).succeeded().stdout.trim().into()
    }

    /// Returns once it has printed its first interval.
    pub fn start(
        with_bpf: Option<&Path>,
        events: &str,
        watched: &[Cgroup],
        interval_ms: u32,
    ) -> PerfStat {
        let (cgroup, output) = (Cgroup::new(), tempfile::NamedTempFile::new().unwrap());
        let paths: Vec<_> = watched.iter().map(|cgroup| &cgroup.path[1..]).collect();
        let mut command = command_in(&cgroup, with_bpf.unwrap_or("perf".as_ref()));
        command.args(["stat", "-a", "-x,", "-I", &interval_ms.to_string(), "-e", events]);
        command.args(with_bpf.map(|_| "--bpf-counters"));
        command.args(["--for-each-cgroup", &paths.join(","), "-o"]).arg(output.path());
        let lines_per_interval = watched.len() * events.split(',').count();
        let perf =
            PerfStat { _process: Process::start(command, ""), output, lines_per_interval, cgroup };
        perf.wait_until_after(1);
        perf
    }

    fn wait_until_after(&self, intervals: usize) {
        wait_for("perf stat to print", || {
            let text = fs::read(&self.output).unwrap();
            let lines = text.iter().filter(|&&byte| byte == b'\n').count();
            std::thread::sleep(Duration::from_millis(30));
            (lines >= intervals * self.lines_per_interval).then_some(())
        });
    }

    /// In milliseconds.
    pub fn cpu_per_interval(self, intervals: usize) -> f64 {
        let before = cpu_milliseconds(&self.cgroup);
        self.wait_until_after(1 + intervals);
        (cpu_milliseconds(&self.cgroup) - before) / intervals as f64
    }
}
