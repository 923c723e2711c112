//! Subcommands, exit statuses and messages.

use crate::support::*;
use serde_json::json;

#[test]
fn resolve_answers_for_each_argument_and_exits_1_on_any_that_is_not_ok() {
    let outcome = run(&[
        "resolve",
        "--json",
        "r1c2:u",
        "no_pmu/event/",
        "cylces",
        "--cpu",
        "GenuineIntel-6-55-4",
    ]);
    let answers = outcome.json();
    assert_eq!(outcome.status, 1);
    assert_eq!(
        [0, 1, 2].map(|n| answers[n]["status"].as_str().unwrap()),
        ["ok", "unsupported", "invalid"]
    );
    assert_eq!(
        [&answers[0]["pmu"], &answers[0]["formula"], &answers[0]["fidelity"]],
        ["cpu", "N0", "exact"]
    );
    assert_eq!(
        [&answers[0]["terms"][0]["type"], &answers[0]["terms"][0]["config"]],
        [&json!(4), &json!("0x1c2")]
    );
    assert!(answers[2]["reason"].as_str().unwrap().contains("did you mean cycles"));
    assert!(run(&["resolve", "task-clock"]).succeeded().stdout.contains("task_clock_seconds"));
}

#[test]
fn info_lists_the_pmus_that_sysfs_has() {
    let info = run(&["info", "--json"]).succeeded().json();
    let pmus = info["pmus"].as_array().unwrap();
    assert_eq!(pmus.len(), std::fs::read_dir("/sys/bus/event_source/devices").unwrap().count());
    assert!(
        pmus.iter()
            .any(|pmu| pmu["name"] == "software" && pmu["class"] == "software" && pmu["type"] == 1)
    );
    assert!(run(&["info"]).succeeded().stdout.contains(info["cpu"]["id"].as_str().unwrap()));
}

#[test]
fn a_bad_config_is_one_message_with_file_line_and_cause() {
    let dir = tempfile::TempDir::new().unwrap();
    let file = dir.path().join("bad.yaml");
    for (text, cause) in [
        ("events:\n  - cs\n  - cylces\n", "bad.yaml, line 3: no CPU has an event named \"cylces\""),
        ("events: [0x80000032]", "line 1: events: YAML reads this as a number; write a code in"),
        (
            "events: [cs]\nhots:\n  by: cpu\n",
            "bad.yaml, line 2: unknown key \"hots\"; the nearest is \"host\"",
        ),
        (
            "events:\n- faults\n- {event: cs, name: page_faults_created}",
            "line 3: \"cs\" and \"faults\" would both",
        ),
        (
            "events:\n- faults\n- {event: cs, name: page_total_faults}",
            "line 3: \"cs\" and \"faults\" would both",
        ),
        (
            "events:\n- cs\n- context-switches\n",
            "bad.yaml, line 3: \"context-switches\" and \"cs\" would both",
        ),
    ] {
        std::fs::write(&file, text).unwrap();
        let outcome =
            run(&["--config", file.to_str().unwrap(), "--web.listen-address=127.0.0.1:0"]);
        assert_eq!((outcome.status, outcome.stderr.lines().count()), (2, 1), "{}", outcome.stderr);
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    for (args, cause) in [
        (&["--config", "/no/such.yaml"][..], "/no/such.yaml: No such file"),
        (&["--web.listen-address", "10910"], "write :10910"),
        (&["--web.telemetry-path", "/{x}"], "a path starts with"),
        (&["--web.telemetry-path", "/-/ready"], "another route"),
        (&["--log.level", "loud"], "possible values"),
        (&["info", "--path.sysfs", "/no/such"], "--path.sysfs"),
        (&["resolve", "cycles", "--cpu", "abacus"], "GenuineIntel-6-55-4"),
        (&["--no-such-flag"], "--no-such-flag"),
    ] {
        let outcome = run(args);
        assert!(
            outcome.status == 2 && outcome.stderr.contains(cause),
            "{args:?}: {}",
            outcome.stderr
        );
    }
}

#[test]
fn a_busy_port_is_one_message() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let outcome = run(&["--web.listen-address", &address]);
    assert_eq!((outcome.status, outcome.stderr.lines().count()), (1, 1), "{}", outcome.stderr);
    assert!(outcome.stderr.contains(&format!("{address}: Address already in use")));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        Outcome::of(command(BINARY).args(["info", "--json"]).stdout(writer)).succeeded().stderr,
        ""
    );
}

#[test]
fn every_example_config_starts() {
    for config in crate::configs::examples() {
        assert!(
            Exporter::start_verbatim(command(BINARY), Some(&config))
                .scrape()
                .has_prefix("pmu_event_status")
        );
    }
}

#[test]
fn the_manual_and_the_completions_have_every_subcommand_and_flag() {
    let manual = run(&["manual"]).succeeded().stdout.replace("\\-", "-");
    let scripts =
        ["bash", "zsh", "fish"].map(|shell| run(&["completions", shell]).succeeded().stdout);
    for text in scripts.iter().chain([&manual]) {
        for word in ["doctor", "from-cadvisor", "web.config.file", "combinations"] {
            assert!(text.contains(word), "{word} in {text}");
        }
    }
    Outcome::of(command("bash").args(["-n", "-c", &scripts[0]])).succeeded();
}

#[test]
fn without_tracefs_only_the_tracepoints_are_missing() {
    need_root!();
    let script = "umount -a -t tracefs,debugfs; exec \"$@\"";
    let mut unshare = command("unshare");
    unshare.args(["--mount", "sh", "-c", script, "sh", BINARY]);
    let exporter = Exporter::start_as(unshare, "events: [sched:sched_switch, faults]");
    let scrape = exporter.scrape();
    assert_eq!(
        ["sched_sched_switch", "page_faults"].map(|event| scrape.status(event, "host")),
        ["unsupported", "counting"]
    );
    assert_eq!(exporter.log_lines("tracefs").len(), 1);
}
