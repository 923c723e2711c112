//! `pmu-exporter why`, by itself and through a running exporter, and `/api/v1/why`.

use crate::cpu_settings::CpuController;
use crate::public_names::{assert_pinned, paths};
use crate::support::*;
use crate::time::on_disk;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

fn why(args: &[&str]) -> Value {
    let answer = run(&[&["why", "--json", "--duration=1s"], args].concat()).succeeded().json();
    println!("{answer:#}");
    answer
}

fn route(target: &str, duration: &str) -> String {
    format!("/api/v1/why?target={target}&duration={duration}")
}

fn ask(exporter: &Exporter, target: &str, duration: &str) -> Value {
    let (status, body) = exporter.get(&route(target, duration));
    println!("{body}");
    assert_eq!(status, 200);
    serde_json::from_str(&body).unwrap()
}

/// Returns the worst cause.
#[track_caller]
fn assert_held_back<'a>(answer: &'a Value, kind: &str, culprit: Option<&Cgroup>) -> &'a Value {
    let cause = &answer["causes"][0];
    assert_eq!([&answer["verdict"], &cause["kind"]], ["held-back", kind]);
    assert_eq!(cause["culprit"], json!(culprit.map(|cgroup| json!({"cgroup": cgroup.path}))));
    cause
}

/// Other programs on this machine may truly hold `task` back. This is the answer from a time in
/// which, by the kernel's own count, they did not.
fn undisturbed(task: &Task, ask: impl Fn() -> Value) -> Value {
    let attempt = || {
        let (before, answer) = (task.run_delay(), ask());
        (task.run_delay() - before < 0.018 * answer["seconds"].as_f64().unwrap()).then_some(answer)
    };
    run_during(&[task], || wait_for("a quiet time", attempt))
}

fn says(answer: &Value, list: &str, words: &str) -> bool {
    answer[list].as_array().unwrap().iter().any(|line| line.as_str().unwrap().contains(words))
}

#[test]
fn it_names_the_neighbour_by_itself_and_through_an_exporter() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let name = format!("{}-web", &parent.path[1..]);
    let [victim, hog] =
        [format!("{name}.service"), "h\u{1b}og".into()].map(|name| parent.child(name));
    let tasks =
        [&victim, &hog, &hog, &hog].map(|cgroup| Task::hog(cpus()[cpus().len() - 1], cgroup));
    let _weight = favour(&parent, &tasks.each_ref());
    let exporter = Exporter::start(&parent.config_selecting("['PATH/*']", "{set: contention}", ""));
    let url = format!("--url=http://{}/metrics", exporter.address);
    run_during(&tasks.each_ref(), || {
        for answer in [why(&[&name]), why(&[&victim.path, &url]), ask(&exporter, &name, "1s")] {
            assert_eq!(answer["target"], victim.path);
            assert_within(10.0, 0.75, answer["wait_share"].as_f64().unwrap(), "the wait's share");
            assert_eq!(answer["behind"][0]["labels"]["cgroup"], hog.path);
            assert_within(
                10.0,
                1.0,
                answer["behind"][0]["share"].as_f64().unwrap(),
                "the hog's share",
            );
            assert!(says(&answer, "findings", "It was not throttled"));
            assert!(says(&answer, "not_seen", "`set: resctrl` is not in the config"));
            let cause = assert_held_back(&answer, "neighbour", Some(&hog));
            let [lost, watched] = [cause, &answer].map(|of| of["seconds"].as_f64().unwrap());
            assert_within(10.0, 0.75 * watched, lost, "the time lost");
            assert_within(10.0, 0.75, cause["share"].as_f64().unwrap(), "its share");
            assert_pinned("why", paths("", &answer), false);
        }
        let text = run(&["why", &name, "--duration=300ms", &url]).succeeded().stdout;
        let hog = format!("{}/h\\u{{1b}}og", parent.path);
        assert!(
            text.starts_with(&format!("{name}.service: held-back by a neighbour: {hog}.\n")),
            "{text}"
        );
        assert!(text.contains(&format!("Remedy: Raise its CPUWeight, or limit or move {hog}.")));

        let pid = tasks[0].id().to_string();
        for answer in [why(&[&pid]), why(&[&pid, &url]), ask(&exporter, &pid, "100ms")] {
            assert_eq!(answer["target"], victim.path);
        }
    });
}

#[test]
fn without_a_target_it_ranks_those_that_are_held_back() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let [starved, hog, _idle] = ["starved", "hog", "idle"].map(|name| parent.child(name));
    let cpu = cpus()[cpus().len() - 1];
    let tasks = [&starved, &hog, &hog, &hog].map(|cgroup| Task::hog(cpu, cgroup));
    let _weight = favour(&parent, &tasks.each_ref());
    let config = parent.config_selecting("['PATH/*']", "{set: time}", "");
    let exporter = Exporter::start(&config);
    run_during(&tasks.each_ref(), || {
        let by_itself =
            run_with(&config, &["why", "--json", "--duration=500ms"]).succeeded().json();
        let of_route = serde_json::from_str(&exporter.get("/api/v1/why?duration=500ms").1).unwrap();
        for ranking in [by_itself, of_route, why(&["--url", &exporter.address])] {
            let [first, second] = &ranking["workloads"].as_array().unwrap()[..] else {
                panic!("{ranking:#}")
            };
            assert_eq!([&first["target"], &second["target"]], [&starved.path, &hog.path]);
            assert_held_back(first, "neighbour", Some(&hog));
            assert_eq!(ranking["verdicts"], json!({"held-back": 2, "asleep": 1}));
        }
        let text = run(&["why", "--duration=300ms", "--url", &exporter.address]).succeeded().stdout;
        let row = Vec::from_iter(text.lines().nth(2).unwrap().split_whitespace());
        assert_eq!([row[0], row[1], row[4]], [&starved.path, "neighbour", &hog.path], "{text}");
    });
    drop(tasks);
}

#[test]
fn it_tells_idle_from_well_from_throttled() {
    need_root!();
    let cgroup = Cgroup::new();
    let task = Task::hog(cpus()[cpus().len() - 1], &cgroup);
    assert!(says(&why(&[&cgroup.path]), "findings", "It did not run"));

    let _weight = favour(&cgroup, &[&task]);
    // On a CPU with counters, the loop itself may be found to stall.
    let exporter = Exporter::start(&cgroup.config("{set: contention}", ""));
    let answer = undisturbed(&task, || why(&[&cgroup.path, "--url", &exporter.address]));
    assert!(says(&answer, "findings", "lowers its IPC") || answer["verdict"] == "running");

    let limit = limit_cpu(&cgroup, &[&task]);
    // Under cgroup v1 it has left the cgroup with the weight.
    limit.iter().for_each(|v1| std::fs::write(v1.dir.join("cpu.shares"), "262144").unwrap());
    let answer = run_during(&[&task], || why(&[&cgroup.path]));
    assert_within(10.0, 0.8, answer["wait_share"].as_f64().unwrap(), "the wait's share");
    // A hypervisor may be slow to wake the CPU, but nobody has had it.
    assert!(
        says(&answer, "findings", "It was throttled")
            && !says(&answer, "findings", "of that was behind")
    );
    assert!(
        assert_held_back(&answer, "throttled", None)["remedy"].as_str().unwrap().contains("limit")
    );
}

#[test]
fn it_says_what_the_perf_engine_cannot_see() {
    need_root!();
    let cgroup = Cgroup::new();
    let task = Task::hog(cpus()[0], &cgroup);
    let args = ["why", &cgroup.path, "--json", "--duration=100ms"];
    let answer =
        run_during(&[&task], || run_with("cgroups: {engine: perf}", &args)).succeeded().json();
    assert!(
        answer["wait_share"].is_null() && says(&answer, "not_seen", "only the bpf engine"),
        "{answer:#}"
    );
    assert_eq!(answer["verdict"], "unknown");
}

#[test]
fn a_wrong_target_or_url_is_an_error_that_names_the_cause() {
    need_root!();
    let cgroup = Cgroup::new();
    let exporter = Exporter::start(&cgroup.config("{set: contention}", ""));
    let (nowhere, below) = (free_address(), format!("{}/no/such/prefix", exporter.address));
    for (args, status, cause) in [
        (&["no-such-workload"][..], 1, "is called \"no-such-workload\""),
        (&["no-such-workload", "--url", &exporter.address], 1, "is called \"no-such-workload\""),
        (&["a", "--url", &format!("ops:secret@{nowhere}")], 1, "Connection refused"),
        (&["a", "--url", &below], 1, "HTTP 404"),
        (&["a", "--url", "ftp://ops:secret@localhost"], 2, "write --url as"),
    ] {
        let outcome = run(&[&["why", "--duration=1h"], args].concat());
        assert!(
            outcome.stderr.contains(cause) && !outcome.stderr.contains("secret"),
            "{}",
            outcome.stderr
        );
        assert_eq!(outcome.status, status);
    }
}

#[test]
fn its_own_threads_hold_it_back_and_nobody_is_blamed() {
    need_root!();
    let cgroup = Cgroup::counted_by("bpf");
    let tasks = [(); 4].map(|()| Task::hog(cpus()[0], &cgroup));
    let _weight = favour(&cgroup, &tasks.each_ref());
    let exporter = Exporter::start(&cgroup.config("{set: contention}", ""));
    let answer = run_during(&tasks.each_ref(), || ask(&exporter, &cgroup.path, "500ms"));
    assert_held_back(&answer, "own-threads", None);
}

#[test]
fn nothing_holds_back_a_lone_busy_task_or_a_sleeper() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let [busy, sleeper, idle] = ["busy", "sleeper", "idle"].map(|name| parent.child(name));
    let tasks = [Task::hog(cpus()[0], &busy), Task::stopped("doze", cpus()[0], &sleeper)];
    let _weight = favour(&parent, &tasks.each_ref());
    let exporter = Exporter::start(&parent.config("{set: time}", ""));
    assert_eq!(ask(&exporter, &idle.path, "1s")["verdict"], "asleep");
    for (task, name, verdict) in [(&tasks[0], "busy", "running"), (&tasks[1], "sleeper", "asleep")]
    {
        let answer = undisturbed(task, || ask(&exporter, name, "500ms"));
        // Without an IPC, it cannot tell what harm a busy sibling thread does.
        let is_in_doubt = verdict == "running" && says(&answer, "findings", "lowers its IPC");
        assert_eq!(answer["verdict"], if is_in_doubt { "unknown" } else { verdict });
        assert_eq!(answer["causes"], json!([]));
    }
}

/// A cgroup that an exporter without a config counts.
fn service() -> Cgroup {
    let mut cgroup = Cgroup::new();
    let name = format!("{}.service", &cgroup.path[1..]);
    let dir = cgroup.dir.with_file_name(&name);
    std::fs::remove_dir(&cgroup.dir).and_then(|()| std::fs::create_dir(&dir)).unwrap();
    (cgroup.dir, cgroup.path) = (dir, format!("/{name}"));
    cgroup
}

fn has_pressure() -> bool {
    std::fs::read("/proc/pressure/io").is_ok()
}

/// From an exporter without a config, and from the command by itself.
fn stock_answers(cgroup: &Cgroup) -> [Value; 2] {
    let exporter = Exporter::start_verbatim(command(BINARY), None);
    [ask(&exporter, &cgroup.path, "1500ms"), why(&[&cgroup.path])]
}

/// Other programs on this machine may hold it back more.
#[track_caller]
fn assert_has_cause(answer: &Value, kind: &str, words: &str) {
    assert_eq!(answer["verdict"], "held-back");
    assert!(answer["causes"].as_array().unwrap().iter().any(|cause| cause["kind"] == kind));
    assert!(says(answer, "findings", words));
}

#[test]
fn without_a_config_it_tells_a_disk_from_a_lock_from_sleep() {
    need_root!();
    need!(has_pressure(), "PSI");
    let (cgroup, cpu) = (service(), cpus()[0]);
    let sleepers = Task::threads("sleepers", 3, cpu, &cgroup);
    stock_answers(&cgroup).iter().for_each(|answer| assert_eq!(answer["verdict"], "asleep"));
    drop(sleepers);

    let hangers = Task::threads("hangers", 2, cpu, &cgroup);
    for answer in stock_answers(&cgroup) {
        let cause = assert_held_back(&answer, "kernel", None);
        let [lost, watched] = [cause, &answer].map(|of| of["seconds"].as_f64().unwrap());
        assert_within(10.0, 2.0 * watched, lost, "the time of two threads");
    }
    drop(hangers);

    let writer = Task::running("sync", 10_000_000, cpu, &cgroup, Some(on_disk(1)));
    let _weight = favour(&cgroup, &[&writer]);
    // Beside a fast disk, each of its wake-ups may wait far longer for a busy CPU.
    let exporter = Exporter::start_verbatim(command(BINARY), None);
    let answer = wait_for("a time in which the kernel has it wait for the disk", || {
        let (before, answer) = (cgroup.pressure("io"), ask(&exporter, &cgroup.path, "1500ms"));
        (cgroup.pressure("io") - before > 0.15).then_some(answer)
    });
    assert_has_cause(&answer, "io", "blocked on a disk");
}

#[test]
fn without_a_config_it_finds_a_lack_of_memory() {
    need_root!();
    need!(has_pressure(), "PSI");
    let (cgroup, file) = (service(), on_disk(64));
    let task = Task::running("thrash", 64, cpus()[0], &cgroup, file.try_clone().ok());
    task.stop();
    task.move_to(&cgroup);
    let _limits = [limit_memory(&cgroup, &task, 48), favour(&cgroup, &[&task])];
    // What it has read so far is not under the limit.
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    // The first read of a page is a wait for the disk.
    run_for(1000, &[&task]);
    for answer in run_during(&[&task], || stock_answers(&cgroup)) {
        assert_has_cause(&answer, "memory", "for lack of memory");
    }
}

#[test]
fn without_a_config_it_tells_at_which_limit_a_workload_is_throttled() {
    need_root!();
    let cgroup = service();
    let cpu = CpuController::of(&cgroup);
    let task = Task::hog(cpus()[0], &cgroup);
    cpu.adopt(&task);
    cpu.weigh("", 10_000);
    cpu.limit("", Some(25_000), 50_000);
    for answer in run_during(&[&task], || stock_answers(&cgroup)) {
        assert_has_cause(&answer, "throttled", "at its limit of 0.5 cores");
    }
}

#[test]
fn by_itself_it_times_the_interrupt_handlers() {
    need_root!();
    let cgroup = Cgroup::new();
    let task = Task::running("flood", 100_000_000, cpus()[0], &cgroup, None);
    let _weight = favour(&cgroup, &[&task]);
    assert!(says(&why(&[&cgroup.path]), "findings", "Interrupt handlers had its CPU"));
}

#[test]
fn without_the_waits_the_route_and_the_command_cannot_tell() {
    need_root!();
    let parent = Cgroup::new();
    let [victim, hog] = ["victim", "hog"].map(|name| parent.child(name));
    let tasks = [&victim, &hog].map(|cgroup| Task::hog(cpus()[0], cgroup));
    let exporter = Exporter::start(&parent.config("task-clock", ""));
    let both = || [why(&["victim", "--url", &exporter.address]), ask(&exporter, "victim", "200ms")];
    let [command, route] = run_during(&tasks.each_ref(), both).map(|mut answer| {
        for timed in ["seconds", "findings", "notes"] {
            answer[timed].take();
        }
        answer
    });
    assert_eq!([&route["verdict"], &route["causes"]], [&json!("unknown"), &json!([])]);
    assert!(says(&route, "not_seen", "`set: time` is not in the config"));
    assert_eq!(command, route);
}

#[test]
fn the_route_refuses_a_wrong_question_and_names_the_cause() {
    need_root!();
    let parent = Cgroup::new();
    let _twins = ["a/web", "b/web"].map(|path| parent.descendant(path));
    let config = parent.config("task-clock", "") + "\nmin_read_interval: 30s";
    let exporter = Exporter::start_verbatim(command(BINARY), Some(&config));
    let reading = || exporter.get("/api/v1/status").1;
    let before = reading();
    for (path, status, cause) in [
        (route("pid:4194305", "1m"), 404, "no process 4194305"),
        (route("", "1m"), 400, "target is missing"),
        (route("wen%0A", "1m"), 404, r#"is called "wen\n""#),
        (route("web", "1m"), 400, "/b/web; name one of them"),
        (route("a", "5"), 400, r#""5" is not a time from 1ms to 60s"#),
        (route("a", "0s"), 400, "from 1ms to 60s"),
        (route("a", "61s"), 400, "from 1ms to 60s"),
        ("/api/v1/why?target=a".to_owned(), 400, "shorter than min_read_interval, which is 30s"),
    ] {
        let refusal = exporter.get(&path);
        assert!(refusal.0 == status && refusal.1.contains(cause), "{path}: {refusal:?}");
    }
    assert_eq!(reading(), before, "it has forced a reading");
}

fn waiting_client(exporter: &Exporter, path: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&exporter.address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").unwrap();
    stream
}

#[track_caller]
fn assert_answer(mut client: TcpStream, status: u16, words: &str) {
    let mut answer = String::new();
    client.set_nonblocking(false).unwrap();
    client.read_to_string(&mut answer).unwrap();
    assert!(
        answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(words),
        "{answer}"
    );
}

/// Sends one client more than `room`, and returns the others once that one has been refused.
fn fill(exporter: &Exporter, target: &str, room: usize) -> Vec<TcpStream> {
    let mut clients =
        Vec::from_iter((0..=room).map(|_| waiting_client(exporter, &route(target, "1m"))));
    clients.iter().for_each(|client| client.set_nonblocking(true).unwrap());
    let refused = wait_for("a refusal", || clients.iter().position(|c| c.peek(&mut [0]).is_ok()));
    assert_answer(clients.remove(refused), 503, &format!("at most {room} clients can wait"));
    clients
}

#[test]
fn waiting_clients_are_bounded_and_hold_nothing_up() {
    need_root!();
    let cgroup = Cgroup::new();
    let mut exporter = Exporter::start(&cgroup.config("task-clock", ""));
    let half_closed = waiting_client(&exporter, &route(&cgroup.path, "100ms"));
    half_closed.shutdown(Shutdown::Write).unwrap();
    assert_answer(half_closed, 200, "verdict");

    let mut clients = fill(&exporter, &cgroup.path, 16);
    exporter.scrape();
    exporter.reload(&cgroup.config("task-clock, faults", ""));
    assert_eq!(exporter.get(&route(&cgroup.path, "1ms")).0, 503);
    drop(clients.pop());
    assert_eq!(ask(&exporter, &cgroup.path, "1ms")["target"], cgroup.path);

    exporter.process.signal(Signal::TERM);
    clients.into_iter().for_each(|client| assert_answer(client, 503, "the exporter is stopping"));
    assert!(exporter.process.child.wait().unwrap().success());
}

#[test]
fn where_readings_are_large_fewer_clients_can_wait() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let _children = Vec::from_iter((0..4000).map(|n| parent.child(n.to_string())));
    let config = parent.config(EIGHT_EVENTS, "limit: 5000") + "\nhost: {enabled: false}";
    let exporter = Exporter::start(&config);
    // A row has 112 bytes and eight values, so 4 MiB hold 5 readings.
    fill(&exporter, &parent.path, 5);
}
