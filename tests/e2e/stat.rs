//! `pmu-exporter stat`.

use crate::support::*;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// The first `name=number` in `text`.
pub fn figure(text: &str, name: &str) -> f64 {
    let value = text.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
}

#[test]
fn in_a_pipe_it_prints_the_busiest_cgroups_as_plain_lines() {
    need_root!();
    let parent = Cgroup::new();
    let (_idle, busy) = (parent.child("a"), parent.child("b\x1b[2J"));
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, parent.config_selecting("['PATH/*']", "faults, task-clock", ""))
        .unwrap();
    let mut stat = command(BINARY);
    stat.args(["stat", "--interval=200ms", "--by=cgroup", "--top=1", "--config"])
        .arg(config.path());
    let mut stat = stat.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(stat.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next().unwrap();
    spin("faults", 20_000, cpus()[0], &busy);
    let active = lines.skip_while(|line| figure(line, "page_faults") == 0.0);
    let active: Vec<_> = active.take_while(|line| figure(line, "page_faults") > 0.0).collect();
    assert!(stat.wait().unwrap().success(), "a closed pipe ends it");
    assert_within(
        1.0,
        20_000.0,
        active.iter().map(|line| figure(line, "page_faults")).sum(),
        "faults",
    );
    assert!(active.iter().all(|line| line.contains(r#"/b\u{1b}[2J" "#)), "{active:?}");
}

#[test]
fn a_hogs_time_adds_up_to_the_clock_and_a_limit_shows_in_it() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let cgroups = ["free", "limited"].map(|name| parent.child(name));
    let tasks = cgroups.each_ref().map(|cgroup| Task::hog(cpus()[0], cgroup));
    let _limit = limit_cpu(&cgroups[1], &[&tasks[1]]);
    let stat = ["stat", "-e=time", "--json", "--count=1", "--interval=2s", "--cgroup"];
    let stat = || run(&[&stat[..], &[&format!("{}/*", parent.path)]].concat()).succeeded();
    let text = run_during(&tasks.each_ref(), stat).stdout;
    assert_eq!(text.lines().count(), 2, "{text}");
    for line in text.lines() {
        let object: serde_json::Value = serde_json::from_str(line).unwrap();
        let parts = object["time_parts"].as_object().unwrap();
        assert_within(10.0, 1.0, parts.values().filter_map(|part| part.as_f64()).sum(), line);
        let is_limited = object["labels"]["cgroup"] == cgroups[1].path;
        assert_eq!(parts["throttled"].as_f64() > Some(0.1), is_limited, "{line}");
        assert_eq!((parts.len(), parts["disk"].as_f64()), (8, Some(0.0)), "{line}");
    }
}

#[test]
fn in_a_terminal_it_redraws_a_table() {
    need_root!();
    need!(has_program("script"), "script");
    let line =
        format!("stty cols 80; {BINARY} stat --interval 50ms --count 2 --by cpu 2>/dev/null");
    let screens =
        Outcome::of(command("script").args(["-qec", &line, "/dev/null"])).succeeded().stdout;
    let screens: Vec<_> = screens.split("\x1b[H\x1b[2J").skip(1).collect();
    let first_cpu = format!("\n{} ", cpus()[0]);
    assert!(
        screens.len() == 2 && screens[1].contains("faults") && screens[1].contains(&first_cpu),
        "{screens:?}"
    );
}

#[test]
fn with_nothing_to_count_it_says_so() {
    let outcome = run_with("events: [no_pmu/event/]", &["stat"]);
    assert!(outcome.status == 1 && outcome.stderr.contains("no event is counted"));
    assert_eq!(run(&["stat", "--interval", "0s"]).status, 2);
}

const OWN_RATIOS: &str = "\nratios:
  Faults-Per-Ms: Page-Faults / (1000 * task-clock)
  busy_cpus: task_clock_seconds
  no_divisor: page_faults / (task_clock_seconds - task_clock_seconds)
  no_event: page_faults / lacking\n";
const EVENTS: &str = "faults, task-clock, {event: no_pmu/event/, name: lacking}";

#[test]
fn the_users_ratios_are_of_rates_and_absent_where_they_have_no_value() {
    need_root!();
    let cgroup = Cgroup::new();
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, cgroup.config(EVENTS, "") + OWN_RATIOS).unwrap();
    let mut stat = command(BINARY);
    stat.args(["stat", "--interval=100ms", "--by=cgroup", "--config"]).arg(config.path());
    let mut stat = stat.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(stat.stdout.take().unwrap()).lines().map(Result::unwrap);
    let idle = lines.next().unwrap();
    assert!(idle.ends_with(" page_faults=0 task_clock_seconds=0 busy_cpus=0"), "{idle}");
    spin("faults", 20_000, cpus()[0], &cgroup);
    let line = lines.find(|line| figure(line, "page_faults") > 0.0).unwrap();
    drop(lines);
    stat.wait().unwrap();
    let [faults, seconds] = ["page_faults", "task_clock_seconds"].map(|name| figure(&line, name));
    assert_within(1.0, faults / seconds / 1000.0, figure(&line, "faults_per_ms"), &line);
    assert!(figure(&line, "busy_cpus") > 0.0 && !line.contains(" no_"), "{line}");
}

#[test]
fn a_reload_changes_the_ratios_of_the_status_page_unless_one_is_wrong() {
    need_root!();
    let cgroup = Cgroup::new();
    let config = cgroup.config(EVENTS, "");
    let exporter = Exporter::start(&config);
    let names = || {
        let status: serde_json::Value =
            serde_json::from_str(&exporter.get("/api/v1/status").1).unwrap();
        let scopes = status["scopes"].as_array().unwrap();
        let scope = scopes.iter().find(|scope| scope["scope"] == "cgroup").unwrap();
        let ratios = scope["ratios"].as_array().unwrap();
        Vec::from_iter(ratios.iter().map(|ratio| ratio["name"].as_str().unwrap())).join(" ")
    };
    assert_eq!(names(), "");
    exporter.reload(&(config.clone() + OWN_RATIOS));
    assert_eq!(names(), "faults_per_ms busy_cpus no_divisor");
    std::fs::write(exporter.process.path("config.yaml"), config + "\nratios: {a: page_falts}")
        .unwrap();
    exporter.wait_for_log("did you mean page_faults?");
    assert_eq!(names(), "faults_per_ms busy_cpus no_divisor");
}

#[test]
fn check_lists_the_ratios_that_a_cpu_gives() {
    let config = "events: [{set: ipc}, task-clock, {event: MEM_LOAD_RETIRED.L3_MISS, name: l3}]
ratios: {cpi: cycles / instructions, of_intel: l3 / cycles}";
    let text = run_with(config, &["check", "--cpu=zen4"]).stdout;
    let rows = text.lines().filter(|line| line.starts_with("Ratios"));
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    assert_eq!(
        Vec::from_iter(rows.map(words)),
        [
            "Ratios for host and cgroup ipc, cpi",
            "Ratios for cgroup frequency_hertz",
            "Ratios that lack an event of_intel"
        ]
    );
    let report = run_with(config, &["check", "--cpu=skx", "--json"]).json();
    let of_intel = serde_json::json!({
        "name": "of_intel", "formula": "l3 / cycles", "scopes": ["host", "cgroup"]
    });
    assert_eq!(report["ratios"][2], of_intel);
}
