//! What sets the BPF engine apart, and how an engine is chosen.

use crate::nothing_lost::while_stopped;
use crate::support::*;
use std::collections::BTreeSet;
use std::process::Command;

const FAULTS: &str = "pmu_cgroup_page_faults_total";
const MAP_FULL: &str = "pmu_exporter_bpf_map_full_total";
/// With one event, a CPU's table holds 1,628 cgroups and the shared map 4,096.
const ROOM: f64 = 5724.0;
const HOPS: u64 = 7000;

fn engine_of(scrape: &Scrape) -> Vec<&str> {
    scrape.label_values("pmu_exporter_engine_info", "engine")
}

#[test]
fn auto_picks_bpf_which_shares_the_hosts_counters() {
    need_root!();
    let parent = Cgroup::new();
    let _children: Vec<_> = (0..200).map(|n| parent.child(n.to_string())).collect();
    let config =
        format!("host: {{events: [cs, faults]}}\n{}", parent.config("faults, migrations, cs", ""));
    let exporter = Exporter::start(&config);
    let scrape = exporter.scrape();
    assert_eq!((engine_of(&scrape), scrape.cgroups()), (vec!["bpf"], [201, 0, 0]));
    // Three events, and two counters that watch the CPU.
    assert_eq!(exporter.open_counters(), 5 * scrape.select("pmu_cpu_info", &[]).len());
}

#[test]
fn both_engines_publish_the_same_series() {
    need_root!();
    let parent = Cgroup::new();
    let _service = parent.child("a.service");
    let [bpf, perf] = ["bpf", "perf"].map(|engine| {
        let config =
            parent.config("faults, task-clock, cycles", "per_cpu: true").replace("auto", engine);
        let text = Exporter::start(&config).get("/metrics").1;
        let lines = text.lines().filter(|line| !line.contains("pmu_exporter_"));
        // Only BPF can tell the idle task's time from the remainder's.
        let lines =
            lines.filter(|line| !line.contains("pmu_unattributed_") || line.contains("faults"));
        let lines = lines.filter(|line| !line.starts_with("# HELP pmu_cgroup_"));
        BTreeSet::from_iter(lines.map(|line| line.rsplit_once(' ').unwrap().0.to_owned()))
    });
    assert!(
        bpf == perf && bpf.iter().any(|series| series.starts_with(FAULTS)),
        "{bpf:#?}\n{perf:#?}"
    );
}

#[test]
fn a_cgroup_is_counted_from_its_first_instant() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let exporter = Exporter::start(&parent.config("faults", ""));
    let child = while_stopped(&exporter, || {
        let child = parent.child("child");
        spin("faults", 10_000, cpus()[0], &child);
        child
    });
    assert_within(1.0, 10_000.0, exporter.scrape().value(FAULTS, &child.label()), "its faults");
}

#[test]
fn entries_of_dead_cgroups_are_reclaimed_without_a_scrape() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let exporter = Exporter::start(&parent.config_selecting("[PATH]", "faults", ""));
    let rise = exporter.measure(|| spin("hop", HOPS, cpus()[0], &parent));
    assert_within(1.0, 10.0 * HOPS as f64, rise.value(FAULTS, &parent.label()), "the parent");
    assert_eq!(rise.value(MAP_FULL, &[]), 0.0);
}

#[test]
fn a_full_map_is_published_and_counting_goes_on() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let exporter = Exporter::start(&parent.config_selecting("[PATH]", "faults", ""));
    while_stopped(&exporter, || spin("hop", HOPS, cpus()[0], &parent));
    let scrape = exporter.scrape();
    let hops_counted = scrape.value(FAULTS, &parent.label()) / 10.0;
    assert!(
        hops_counted < 1.02 * ROOM && hops_counted + scrape.value(MAP_FULL, &[]) >= HOPS as f64
    );
    assert_eq!(exporter.log_lines("the BPF map was full").len(), 1);

    let rise = exporter.measure(|| spin("hop", 1000, cpus()[0], &parent));
    assert_within(1.0, 10_000.0, rise.value(FAULTS, &parent.label()), "afterwards");
    assert_eq!(rise.value(MAP_FULL, &[]), 0.0);
}

#[test]
fn cgroups_beyond_a_cpus_table_have_their_exact_counts() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let children = Vec::from_iter((0..1000).map(|n| parent.child(n.to_string())));
    // So many that a row takes two entries of the shared map, with a count of faults in each.
    let others = ["cs", "migrations", "major-faults", "alignment-faults", "emulation-faults"];
    let others = others.map(|name| format!("{name}, {name}:u, {name}:k")).join(", ");
    for per_cpu in [false, true] {
        let (events, keys) =
            (format!("faults:u, {others}, minor-faults:u"), format!("per_cpu: {per_cpu}"));
        let exporter = Exporter::start(&parent.config_selecting("['PATH/*']", &events, &keys));
        let hop = |cpu| spin("hop", children.len() as u64, cpu, &parent);
        // The second turn finds the rows of the first.
        let rise = exporter.measure(|| [cpus(), cpus()].concat().into_iter().for_each(hop));
        let expected = if per_cpu { 20.0 } else { 20.0 * cpus().len() as f64 };
        for metric in ["pmu_cgroup_page_faults_user_total", "pmu_cgroup_minor_faults_user_total"] {
            let counts = Vec::from_iter(rise.select(metric, &[]).iter().map(|series| series.1));
            // The first and the last also have the program's start and end.
            let inexact = counts.iter().filter(|&&count| count != expected).count();
            let rows = if per_cpu { cpus().len() } else { 1 };
            assert!(counts.len() == 1000 * rows && inexact <= 2 * rows, "{metric}: {counts:?}");
        }
        assert_eq!(rise.value(MAP_FULL, &[]), 0.0);
    }
}

fn assert_falls_back(hindered: impl Fn() -> Command, status: &str, remedy: &str) {
    let cgroup = Cgroup::new();
    let exporter = Exporter::start_as(hindered(), &cgroup.config("faults", ""));
    let rise = exporter.measure(|| spin("faults", 10_000, cpus()[0], &cgroup));
    assert_within(1.0, 10_000.0, rise.value(FAULTS, &[]), "under the perf engine");
    assert_eq!((engine_of(&rise), exporter.log_lines(remedy).len()), (vec!["perf"], 1));

    // No other engine counts the waits, so they take the cause of the fallback.
    let config = cgroup.config("faults, run-queue-wait", "");
    let exporter = Exporter::start_as(hindered(), &config);
    assert_eq!(exporter.scrape().status("run_queue_wait_seconds", "cgroup"), status);
    for route in ["/api/v1/events", "/api/v1/search?q=run-queue-wait"] {
        let (_, body) = exporter.get(route);
        assert!(body.contains(remedy), "{route}: {body}");
    }

    let exporter = Exporter::start_as(hindered(), &Cgroup::counted_by("bpf").config("faults", ""));
    let scrape = exporter.scrape();
    assert_eq!(
        ["host", "cgroup"].map(|scope| scrape.status("page_faults", scope)),
        ["counting", status]
    );
    assert_eq!((engine_of(&scrape), exporter.log_lines(remedy).len()), (vec![], 1));
    assert!(!scrape.has_prefix("pmu_cgroup_"));
    assert!(exporter.get("/api/v1/search?q=run-queue-wait").1.contains(remedy));

    let listing = Outcome::of(hindered().args(["events", "wait", "--available"])).succeeded();
    assert!(!listing.stdout.contains("run-queue-wait"));
    assert!(listing.stderr.contains(remedy), "{}", listing.stderr);
}

#[test]
fn without_cap_bpf_auto_falls_back_and_bpf_is_denied() {
    need_root!();
    need!(has_program("setpriv"), "setpriv");
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    need!(paranoid.trim().parse::<i32>().unwrap() < 3, "kernel.perf_event_paranoid below 3");
    let with = |capabilities: &str| {
        let mut setpriv = command("setpriv");
        setpriv.args(["--inh-caps=-all", "--bounding-set", capabilities, BINARY]);
        setpriv
    };
    assert_falls_back(|| with("-all,+perfmon"), "denied", "grant CAP_BPF");
    assert_eq!(engine_of(&Exporter::start_as(with("-all,+perfmon,+bpf"), "").scrape()), ["bpf"]);
}

#[test]
fn without_btf_auto_falls_back_and_bpf_is_unsupported() {
    need_root!();
    need!(has_program("unshare"), "unshare");
    let without_btf = || {
        let mut unshare = command("unshare");
        let script = "mount -t tmpfs none /sys/kernel/btf && exec \"$@\"";
        unshare.args(["--mount", "sh", "-c", script, "sh", BINARY]);
        unshare
    };
    assert_falls_back(without_btf, "unsupported", "Linux 5.11 or later");
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_root_in_cgroup_v1_is_named_as_what_keeps_the_waits_away() {
    let v1 = tempfile::TempDir::new().unwrap();
    let in_namespace = || {
        let mut unshare = command("unshare");
        let script = "mount -t cgroup -o perf_event none \"$0\" && exec \"$@\"";
        unshare.args(["-m", "sh", "-c", script]).arg(v1.path()).arg(BINARY);
        unshare
    };
    let _in_v2 = Cgroup::new();
    let config =
        format!("events: [faults, run-queue-wait]\ncgroups: {{root: {}}}", v1.path().display());
    let remedy = "leave cgroups.root out, or name a directory of cgroup v2";
    let exporter = Exporter::start_as(in_namespace(), &config);
    assert_eq!(engine_of(&exporter.scrape()), ["perf"]);
    for route in ["/api/v1/status", "/api/v1/events", "/api/v1/search?q=run-queue-wait"] {
        let (_, body) = exporter.get(route);
        assert!(body.contains(remedy) && !body.contains("set cgroups.engine"), "{route}: {body}");
    }
    let mut list = in_namespace();
    list.args(["events", "wait", "--available", "--config"])
        .arg(exporter.process.path("config.yaml"));
    let listing = Outcome::of(&mut list).succeeded();
    assert!(!listing.stdout.contains("run-queue-wait"));
    assert!(listing.stderr.contains(remedy), "{}", listing.stderr);
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_lockdown_is_named_as_what_keeps_bpf_away() {
    let remedy = "boot with lockdown=integrity";
    assert_falls_back(|| command(BINARY), "denied", remedy);
    let report = run_with("events: [faults]", &["doctor"]).stdout;
    assert!(report.contains("lockdown is at confidentiality"), "{report}");
}
