//! `pmu-exporter stat` for a command, and for processes.

use crate::stat::figure;
use crate::support::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

const FAULTS: f64 = 20_000.0;

fn spin_path() -> &'static str {
    SPIN.to_str().unwrap()
}

/// The JSON of `stat -e EVENTS -- PROGRAM`.
pub fn totals(mut exporter: Command, events: &str, program: &[&str]) -> Value {
    exporter.args(["stat", "--json", "-e", events, "--"]).args(program);
    let text = Outcome::of(&mut exporter).succeeded().stderr;
    println!("{text}");
    serde_json::from_str(&text).unwrap()
}

#[track_caller]
pub fn count(line: &Value, event: &str) -> f64 {
    line["counts"][event].as_f64().unwrap_or_else(|| panic!("no {event} in {line}"))
}

/// A program whose output is read line by line. It is killed when dropped.
pub struct Running(Child, Lines<BufReader<ChildStdout>>);

impl Running {
    pub fn start(program: &mut Command) -> Running {
        let mut child = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Running(child, lines)
    }

    pub fn line(&mut self) -> Option<String> {
        self.1.next().map(Result::unwrap)
    }

    pub fn object(&mut self) -> Option<Value> {
        Some(serde_json::from_str(&self.line()?).unwrap())
    }

    fn go_on(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
fn a_command_and_its_children_are_counted_as_perf_counts_them() {
    need_root!();
    need!(has_program("perf"), "perf");
    let script = format!("{0} faults {FAULTS}; ({0} faults {FAULTS} & wait)", spin_path());
    let ours = totals(command(BINARY), "{faults,minor-faults}:u,scheduler", &["sh", "-c", &script]);
    let perf = ["stat", "-x,", "-e", "faults:u", "sh", "-c", &script];
    let perfs = Outcome::of(command("perf").args(perf)).succeeded().stderr;
    let perfs = perfs.split(',').next().unwrap().parse().unwrap();
    assert_within(0.1, perfs, count(&ours, "page_faults_user"), "against perf");
    assert_within(1.0, 2.0 * FAULTS, count(&ours, "minor_faults_user"), "against the workload");
    assert!(count(&ours, "context_switches") > 0.0 && count(&ours, "task_clock_seconds") > 0.0);
    assert_eq!((&ours["scope"], &ours["labels"]["mode"]), (&"command".into(), &Value::Null));
}

#[test]
fn what_no_task_can_count_has_a_cause_and_no_figure() {
    need_root!();
    let ours = totals(command(BINARY), "contention,flops,no_pmu/event/", &["true"]);
    assert!(count(&ours, "task_clock_seconds") > 0.0);
    assert!(!ours["counts"].to_string().contains("wait") && !ours.to_string().contains("flops"));
    assert_eq!(ours["notes"].to_string().matches("only for a cgroup").count(), 1);
    let nothing = run(&["stat", "-e", "no_pmu/event/", "--", "echo", "it ran"]);
    assert_eq!((nothing.status, nothing.stdout.as_str()), (1, ""));
}

#[test]
fn without_privilege_only_user_mode_is_counted_and_it_says_so() {
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    need!(paranoid.trim() == "2", "kernel.perf_event_paranoid of 2");
    let nobody = Nobody::new();
    let spin = nobody.copy(&SPIN);
    let program = [spin.to_str().unwrap(), "faults", "20000"];
    let ours = totals(nobody.command(), "faults,faults:k,cs,task-clock", &program);
    assert_within(1.0, FAULTS, count(&ours, "page_faults"), "faults");
    assert_eq!(ours["labels"]["mode"], "user");
    assert!(ours["notes"].to_string().contains("only user mode is counted"));
    let counted = Vec::from_iter(ours["counts"].as_object().unwrap().keys());
    assert_eq!(counted, ["page_faults", "task_clock_seconds"], "perf would show the others as 0");
    let foreign = Outcome::of(nobody.command().args(["stat", "-e", "faults", "-p", "1"]));
    assert!(foreign.status == 1 && foreign.stderr.contains("their own processes"));
}

#[test]
fn a_command_that_loses_its_counters_has_a_note_and_no_zeros() {
    need_root!();
    // A copy that takes another user's id at `exec`, and that only root can reach.
    let directory = tempfile::tempdir().unwrap();
    let copy = directory.path().join("spin");
    Outcome::of(command("install").args(["-o", "65534", "-m", "4700", spin_path()]).arg(&copy))
        .succeeded();
    let flags = rustix::fs::statvfs(&copy).unwrap().f_flag;
    let may_gain = !rustix::thread::no_new_privs().unwrap();
    need!(may_gain && !flags.contains(rustix::fs::StatVfsMountFlags::NOSUID), "set-user-ID");
    let stat = |program: &[&str]| totals(command(BINARY), "faults", program);
    let has_note = |totals: &Value| totals["notes"].to_string().contains("set-user-ID");
    let copy = copy.to_str().unwrap();
    let direct = stat(&[copy, "faults", "20000"]);
    assert!(has_note(&direct) && direct["counts"]["page_faults"].is_null());
    assert!(has_note(&stat(&["sh", "-c", &format!("{copy} cpu 300; true")])));
    assert!(!has_note(&stat(&[spin_path(), "faults", "100000"])));
}

#[test]
fn the_command_keeps_its_output_its_limits_and_its_exit_status() {
    need_root!();
    let stat = |program: &[&str]| run(&[&["stat", "-e", "faults", "--"], program].concat());
    let outcome = stat(&["sh", "-c", "echo out; exit 7"]);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (7, "out\n"));
    assert!(figure(&outcome.stderr, "page_faults") > 0.0);
    let killed = stat(&["sh", "-c", "kill -KILL $$"]);
    assert!(killed.status == 137 && killed.stderr.contains("SIGKILL"), "{}", killed.stderr);
    assert_eq!([stat(&["no-such-program"]).status, stat(&["/"]).status], [127, 126]);

    let file = tempfile::NamedTempFile::new().unwrap();
    let look =
        "grep -E 'SigIgn|SigBlk|Cpus_allowed:|open files' /proc/self/status /proc/self/limits";
    let file_name = file.path().display();
    let script =
        format!("trap '' HUP; ulimit -Sn 300; {look}; {BINARY} stat -o {file_name} -- {look}");
    let seen = Outcome::of(command("sh").args(["-c", &script])).succeeded().stdout;
    let (alone, counted) = seen.split_at(seen.len() / 2);
    assert_eq!(alone, counted);
    assert!(figure(&std::fs::read_to_string(file).unwrap(), "page_faults") > 0.0);
}

#[test]
fn a_signal_is_passed_on_to_the_command() {
    need_root!();
    for signal in [Signal::TERM, Signal::HUP] {
        // Under `nohup`, the command would inherit that SIGHUP is ignored.
        let mut stat = command("env");
        stat.args(["--default-signal", BINARY]);
        stat.args(["stat", "-e", "faults", "--", "sh", "-c", "echo ready; exec cat"]);
        let mut stat = Running::start(stat.stderr(Stdio::piped()));
        let _keeps_cat_waiting = stat.0.stdin.take();
        stat.line();
        kill_process(Pid::from_child(&stat.0), signal).unwrap();
        assert_eq!(stat.0.wait().unwrap().code(), Some(128 + signal.as_raw()));
        let text = std::io::read_to_string(stat.0.stderr.take().unwrap()).unwrap();
        assert!(figure(&text, "page_faults") > 0.0);
    }
}

fn start_threads(cgroup: &Cgroup) -> Running {
    let mut workload = Running::start(command(&*SPIN).args(["threads", "20000"]).arg(&cgroup.dir));
    workload.line();
    workload
}

fn start_stat(args: &[&str]) -> Running {
    let common = ["stat", "--json", "--interval=50ms", "-e", "faults,task-clock"];
    Running::start(command(BINARY).args(common).args(args))
}

#[test]
fn a_pid_has_its_old_and_new_threads_and_its_children_until_it_ends() {
    need_root!();
    let cgroup = Cgroup::new();
    let mut workload = start_threads(&cgroup);
    let pid = workload.0.id().to_string();
    let mut stat = start_stat(&["-p", &pid]);
    let first = stat.object().unwrap();
    assert_eq!(first["labels"], serde_json::json!({"pid": pid, "command": "spin"}));
    (0..2).for_each(|_| workload.go_on());
    let faults = std::iter::from_fn(|| stat.object()).map(|line| count(&line, "page_faults")).sum();
    assert_within(1.0, 3.0 * FAULTS, faults, "faults");
    assert!(stat.0.wait().unwrap().success());
}

/// Before Linux 5.13 a thread is counted only from the reading that finds it.
#[test]
fn by_process_has_a_row_for_each_process_of_a_cgroup() {
    need_root!();
    let parent = Cgroup::new();
    let (inside, outside) = (parent.descendant("db/inner"), parent.child("other"));
    let [_idle, stranger] = [&inside, &outside].map(start_threads);
    let mut stat = start_stat(&["--by=process", "--cgroup", &format!("{}/db", parent.path)]);
    stat.object();
    let mut workload = start_threads(&inside);
    let is_of = |line: &Value, id: u32| line["labels"]["pid"].as_str().unwrap().parse() == Ok(id);
    let mut faults = 0.0;
    let id = workload.0.id();
    let mut read_up_to_a_row_of = |awaited| loop {
        let line = stat.object().unwrap();
        assert!(!is_of(&line, stranger.0.id()));
        faults += if is_of(&line, id) { count(&line, "page_faults") } else { 0.0 };
        if is_of(&line, awaited) {
            break;
        }
    };
    read_up_to_a_row_of(id);
    (0..2).for_each(|_| workload.go_on());
    workload.0.wait().unwrap();
    // By the second row of a later process, all of the workload's are out.
    let later = start_threads(&inside);
    (0..2).for_each(|_| read_up_to_a_row_of(later.0.id()));
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let least = if release.starts_with("5.10.") { 1.0 } else { 2.0 };
    assert!((least * FAULTS..2.02 * FAULTS).contains(&faults), "{faults}");
}

#[test]
fn every_command_takes_cgroups_from_the_configs_root() {
    need_root!();
    let (root, outside) = (Cgroup::new(), Cgroup::new());
    let cgroups = [root.descendant("db/inner"), root.child("web"), outside.child("db")];
    let workloads = cgroups.each_ref().map(start_threads);
    let [db, web, _] = workloads.each_ref().map(|workload| workload.0.id().to_string());
    let config =
        |more| format!("events: [faults]\ncgroups: {{root: {}, {more}}}", root.dir.display());
    let rows = |more, args: &[&str], label| {
        let args = [&["stat", "--json", "--count=1", "--interval=50ms"], args].concat();
        let text = run_with(&config(more), &args).succeeded().stdout;
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        BTreeSet::from_iter(lines.map(|line| line["labels"][label].as_str().unwrap().to_owned()))
    };
    for (more, args, expected) in [
        ("", &[][..], &[&db, &web][..]),
        ("", &["--cgroup=/db"], &[&db]),
        ("exclude: [/db]", &[], &[&web]),
        ("include: [/web]", &[], &[&web]),
        ("exclude: [/db], also_include: [/web]", &["--cgroup=/db"], &[&db]),
    ] {
        let pids = rows(more, &[&["--by=process"], args].concat(), "pid");
        assert_eq!(pids, expected.iter().copied().cloned().collect(), "{more} {args:?}");
    }
    assert_eq!(rows("", &["--cgroup=/db"], "cgroup"), ["/db".to_owned()].into());
    let why = run_with(&config(""), &["why", "--json", "--duration=50ms", "/db"]);
    assert_eq!(why.succeeded().json()["target"], "/db");
}

#[test]
fn by_process_names_the_parent_of_children_that_had_no_row() {
    need_root!();
    let cgroup = Cgroup::new();
    // The first shell's child has a row from the start. The second's lives between two readings.
    let shell = |script| {
        let mut shell = Running::start(command("sh").args(["-c", script]));
        std::fs::write(cgroup.dir.join("cgroup.procs"), shell.0.id().to_string()).unwrap();
        shell.go_on();
        shell.line();
        shell
    };
    let mut shells = [
        shell("read a; sh -c 'echo; read a'; echo; read a"),
        shell("read a; echo; read a; sh -c :; echo; read a"),
    ];
    let mut stat = command(BINARY);
    stat.args(["stat", "--json", "--interval=100ms", "--count=8", "-e", "faults", "--by=process"]);
    let mut stat = Running::start(stat.args(["--cgroup", &cgroup.path]).stderr(Stdio::piped()));
    stat.object();
    stop_process(&stat.0);
    for shell in &mut shells {
        shell.go_on();
        shell.line();
    }
    kill_process(Pid::from_child(&stat.0), Signal::CONT).unwrap();
    let log = std::io::read_to_string(stat.0.stderr.take().unwrap()).unwrap();
    let is_named = shells.map(|shell| log.contains(&format!("sh ({})", shell.0.id())));
    assert_eq!(is_named, [false, true], "{log}");
}

#[test]
fn wrong_flags_are_errors_that_name_the_cause() {
    need_root!();
    for (args, status, cause) in [
        ("-e fautls -- true", 2, "-e: "),
        ("-e faults,,cs -- true", 2, "empty name"),
        ("-e {faults,cs -- true", 2, "not one group"),
        ("-e faults -o /no/such/file -- true", 2, "cannot write /no/such/file"),
        ("--count 1 -- true", 2, "cannot be used with"),
        ("-p 2147483647", 1, "there is no such process"),
        ("-p 0", 2, "invalid value"),
        ("--cgroup db", 2, "\"db\" does not start with `/`"),
        ("--cgroup /db --by cpu", 2, "goes with --by cgroup"),
        ("-e faults --by host --sort page_falts", 2, "did you mean page_faults?"),
        ("--by process --url 127.0.0.1:1", 2, "no counts by process"),
        ("-e faults --url 127.0.0.1:1", 2, "cannot be used with"),
    ] {
        let outcome = run(&Vec::from_iter(["stat"].into_iter().chain(args.split(' '))));
        assert!(outcome.stderr.contains(cause), "{args}: {}", outcome.stderr);
        assert_eq!(outcome.status, status, "{args}");
    }
}
