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
