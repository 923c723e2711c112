//! `top`, `stat` and the others in a real terminal.

use crate::support::*;
use rustix::process::{Signal, kill_process};

macro_rules! need_terminal {
    () => {
        need_root!();
        need!(has_program("tmux"), "tmux");
    };
}

/// The workloads on the screen, from the top.
fn order(screen: &str, parent: &Cgroup) -> String {
    // A long name loses its middle.
    let end = &parent.path[parent.path.len() - 6..];
    let names = screen.lines().filter_map(|line| line.split_once(end)?.1.split(' ').next());
    Vec::from_iter(names).join(" ")
}

#[test]
fn top_sorts_filters_resizes_and_shows_who_is_in_front() {
    need_terminal!();
    let parent = Cgroup::counted_by("bpf");
    let [web, hog, _idle] = ["web", "hog", "i\x1b[2J"].map(|name| parent.child(name));
    let tasks = [&web, &hog, &hog, &hog].map(|cgroup| Task::hog(cpus()[0], cgroup));
    let tmux = Tmux::start(&format!(
        "{BINARY} top --interval 200ms --sort task-clock --cgroup '{}/*'",
        parent.path
    ));
    let shows = |wanted: &str| tmux.wait_until(|screen| order(screen, &parent) == wanted);
    run_during(&tasks.each_ref(), || {
        let screen = shows(r"/hog /web /i\u{1b}[2J");
        assert!(screen.contains("▼CPU%") && screen.contains("WAIT%"), "{screen}");
        assert!(screen.contains(" TIME") && screen.contains("d disk"), "{screen}");
        // The three hogs mostly wait behind each other, and the web server only behind others.
        let has = |screen: &str, cgroup: &Cgroup, marks: &str| {
            screen.lines().any(|line| line.contains(&cgroup.path) && line.contains(marks))
        };
        tmux.wait_until(|screen| has(screen, &hog, "sss") && has(screen, &web, "oooooo"));
        assert!(screen.lines().nth(23).unwrap().ends_with("q quit"), "{screen}");
        tmux.press(&["r"]);
        shows(r"/i\u{1b}[2J /web /hog");
        tmux.press(&["Right"]);
        tmux.wait_until(|screen| screen.contains('▲') && !screen.contains("▲CPU%"));
        tmux.press(&["/", "W", "E", "q", "BSpace", "Enter"]);
        shows("/web");
        tmux.press(&["Enter"]);
        tmux.run(&["resize-window", "-x", "80", "-y", "50"]);
        let in_front = |line: &str| line.contains("% of its wait") && line.ends_with(&hog.path);
        let screen = tmux.wait_until(|screen| screen.lines().any(in_front));
        assert!(screen.contains("% Behind others "), "{screen}");
        assert!(screen.contains("The recent past") && screen.contains("page_faults/s"), "{screen}");
    });
    tmux.press(&["Enter"]);
    for (width, height) in [(170, 40), (60, 10)] {
        tmux.run(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]);
        tmux.wait_until(|screen| {
            screen.lines().nth(height - 1).is_some_and(|line| line.starts_with("Filter: WE "))
                && screen.contains("context_switches/s") == (width == 170)
        });
    }
    tmux.press(&["Escape"]);
    tmux.wait_for("/hog");
    tmux.press(&["q"]);
    assert_eq!(tmux.status_once_restored(), 0);
}

#[test]
fn top_puts_a_victim_above_its_hog_and_gives_the_cause_and_the_remedy() {
    need_terminal!();
    let parent = Cgroup::counted_by("bpf");
    let [web, hog, _idle] =
        ["web", "hog", "idle"].map(|name| parent.child(format!("{name}.service")));
    // So many that the hog has most of the wait, whatever else runs on that CPU.
    let hogs = [(); 8].map(|()| Task::hog(cpus()[0], &hog));
    let victim = Task::hog(cpus()[0], &web);
    let tmux = Tmux::start(&format!("{BINARY} top --interval 500ms --cgroup '{}/*'", parent.path));
    let table = r"▼CAUSE .*\n>web\.service +\d+% neighbour hog\.service .*\n hog\.service +\d+% .*\n idle\.service +asleep ";
    let table = regex::Regex::new(table).unwrap();
    run_during(&Vec::from_iter(hogs.iter().chain([&victim])), || {
        tmux.wait_until(|screen| table.is_match(screen));
        tmux.press(&["Enter"]);
        let screen = tmux.wait_for("\nHeld back by a neighbour: hog.service");
        assert!(screen.contains("Remedy: Raise its CPUWeight"), "{screen}");
    });
    tmux.wait_for("\nAsleep.");
}

fn watched() -> (Cgroup, Exporter, String) {
    let cgroup = Cgroup::new();
    let exporter = Exporter::start(&cgroup.config("faults, task-clock, no_pmu/event/", ""));
    let line = format!("{BINARY} top --interval 100ms --url {}", exporter.address);
    (cgroup, exporter, line)
}

#[test]
fn top_gives_the_terminal_back_on_every_way_out() {
    need_terminal!();
    let (cgroup, _exporter, line) = watched();
    let started = || {
        let tmux = Tmux::start(&line);
        tmux.wait_for(&cgroup.path);
        assert_eq!(tmux.run(&["display-message", "-p", "#{alternate_on}"]), "1\n");
        tmux
    };
    for key in ["q", "C-c"] {
        let tmux = started();
        tmux.press(&[key]);
        assert_eq!(tmux.status_once_restored(), 0, "{key}");
    }
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        let tmux = started();
        kill_process(tmux.pid(), signal).unwrap();
        assert_eq!(tmux.status_once_restored(), 128 + signal.as_raw());
    }
    let unreachable = format!("{BINARY} top --url {}", free_address());
    for (line, status, cause) in
        [(unreachable, 1, "error: cannot read"), (format!("{line} --sort zz"), 2, "error: --sort")]
    {
        let tmux = Tmux::start(&line);
        assert_eq!(tmux.status_once_restored(), status);
        tmux.wait_for(cause);
    }
    let stat = format!("/proc/{}/stat", started().pid().as_raw_nonzero());
    let is_running = || std::fs::read_to_string(&stat).is_ok_and(|text| !text.contains(") Z "));
    wait_for("top to end with its terminal", || (!is_running()).then_some(()));
    assert!(run(&["top"]).stderr.contains("needs a terminal"));
}

#[test]
fn top_has_no_colour_under_no_color() {
    need_terminal!();
    let (cgroup, _exporter, line) = watched();
    let colour = regex::Regex::new(r"\x1b\[([0-9;]*;)?[349][0-8][;m]").unwrap();
    for (variable, is_coloured) in [("NO_COLOR=", true), ("NO_COLOR=1", false)] {
        let tmux = Tmux::start(&format!("env {variable} {line}"));
        tmux.wait_for(&cgroup.path);
        let screen = tmux.run(&["capture-pane", "-pe"]);
        assert_eq!(colour.is_match(&screen), is_coloured, "{screen:?}");
        assert!(screen.contains("7m"), "the headings are still reversed: {screen:?}");
    }
}

#[test]
fn top_says_when_its_figures_are_old() {
    need_terminal!();
    let (cgroup, exporter, line) = watched();
    let tmux = Tmux::start(&line);
    assert!(tmux.wait_for(&cgroup.path).contains(" unknown "), "the waits are not counted");
    exporter.process.signal(Signal::STOP);
    tmux.wait_for("No new reading for");
    exporter.process.signal(Signal::CONT);
    tmux.wait_until(|screen| !screen.contains("No new reading"));
    drop(exporter);
    assert!(tmux.wait_for("These figures are old: cannot read").contains(&cgroup.path));
}

#[test]
fn stat_fits_80_by_24_with_whole_words_and_each_cause_once() {
    need_terminal!();
    let parent = Cgroup::new();
    let _children = long_named_children(&parent, 2);
    let lacking = Vec::from_iter((0..30).map(|n| format!("no_pmu_{n}/event/"))).join(",");
    let events = format!("-e faults,cs,migrations,alignment-faults,contention,resctrl,{lacking}");
    let tmux = Tmux::start(&format!(
        "{BINARY} stat --count 1 --interval 10ms {events} --cgroup '{}/*'",
        parent.path
    ));
    let screen = tmux.wait_for("exit status 0");
    let words = Vec::from_iter(screen.split_whitespace());
    for word in ["migrations", "alignment", "switches", "throttled"] {
        assert!(words.contains(&word), "{word}:\n{screen}");
    }
    assert!(screen.matches("resctrl is not mounted").count() <= 1, "{screen}");
}

#[test]
fn stat_has_each_cgroups_time_in_one_row_and_no_note_of_what_only_refines_it() {
    need_terminal!();
    let parent = Cgroup::counted_by("bpf");
    let _idle = parent.child("idle");
    let flags = format!("--count 1 --interval 10ms -e time --cgroup '{}/*'", parent.path);
    let screen = Tmux::start(&format!("{BINARY} stat {flags}")).wait_for("exit status 0");
    let text = Vec::from_iter(screen.split_whitespace()).join(" ");
    let heading = "cgroup running others itself throttled disk memory kernel host ";
    let row = text.split_once(heading).unwrap_or_else(|| panic!("{screen}")).1;
    assert!(row.contains("/idle 0 0 0 0 0 0 0 0 "), "{screen}");
    assert!(["steal", "interrupt", "latency"].iter().all(|word| !text.contains(word)), "{screen}");
}

#[test]
fn ctrl_c_ends_a_command_and_its_totals_follow() {
    need_terminal!();
    let tmux = Tmux::start(&format!("{BINARY} stat -e faults -- sh -c 'echo ready; exec cat'"));
    tmux.wait_for("ready");
    tmux.press(&["C-c"]);
    assert_eq!(tmux.status_once_restored(), 130);
    assert!(tmux.wait_for("SIGINT has ended the command").contains("  page_faults\n"));
}

#[test]
fn a_terminal_of_0_columns_is_taken_to_have_80() {
    need_terminal!();
    need!(has_program("script"), "script");
    for args in [
        "--help",
        "info",
        "check",
        "check --cpu zen4,spr",
        "events --limit 5",
        "resolve cycles",
        "doctor",
        "stat --count 1 --interval 10ms",
        "stat -- true",
        "why / --duration 10ms",
    ] {
        let line = format!("stty cols 0 rows 0; {BINARY} {args}");
        let text = Outcome::of(command("script").args(["-qec", &line, "/dev/null"])).stdout;
        let lengths = Vec::from_iter(text.lines().map(str::len).filter(|&length| length > 1));
        assert!(lengths.iter().sum::<usize>() > 15 * lengths.len(), "{args}:\n{text}");
    }
    let (cgroup, _exporter, line) = watched();
    Tmux::start(&format!("sh -c 'stty cols 0 rows 0; exec {line}'")).wait_for(&cgroup.path);
}
