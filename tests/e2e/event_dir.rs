//! `--event-dir`, with a CPU that no table knows.

use crate::support::*;
use serde_json::json;
use tempfile::TempDir;

const NEW_CPU: &str = "GenuineIntel-6-FE-1";
const EVENTS: &str = r#"[
  {"EventName": "NEW.THING", "EventCode": "0x2A,0x2B", "UMask": "0x1", "CounterMask": "2",
   "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001", "BriefDescription": "Things <b>\u001b[2J."},
  {"EventName": "UNC_THING", "EventCode": "0x1", "Unit": "CHA"},
  {"MetricName": "IPC", "MetricExpr": "a / b"}]"#;

fn run_with_dir(files: &[(&str, &str)], cpu: &str, args: &[&str]) -> Outcome {
    let dir = TempDir::new().unwrap();
    for (name, text) in files {
        std::fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(dir.path().join(name), text).unwrap();
    }
    Outcome::of(command(BINARY).args(args).args(["--cpu", cpu, "--event-dir"]).arg(dir.path()))
}

#[test]
fn an_unknown_cpu_has_the_architectural_events_and_says_so() {
    let outcome = run(&["resolve", "--cpu", NEW_CPU, "cycles", "llc-misses", "cpu/event=1/"]);
    assert!(outcome.succeeded().stderr.contains("is unknown to this release"));
}

#[test]
fn events_and_definitions_are_read_however_they_were_saved() {
    let windows = |text: &str| format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
    let definitions = "# Mine.\nPAPI_FP_STAL = 2 * new.thing - INST_RETIRED.ANY_P ~ a guess";
    let map = "Family-model,Version,Filename,EventType\nGenuineIntel-6-F[DE],v1,new,core";
    for files in [
        &[("a.json", EVENTS), ("portable.txt", definitions)][..],
        &[("a.JSON", &windows(EVENTS)), ("portable.txt", &windows(definitions))],
        &[
            ("x86/mapfile.csv", &windows(map)),
            ("x86/new/a.json", EVENTS),
            ("x86/new/portable.txt", definitions),
        ],
    ] {
        let answer = &run_with_dir(files, NEW_CPU, &["resolve", "--json", "PAPI_FP_STAL"])
            .succeeded()
            .json()[0];
        assert_eq!([&answer["formula"], &answer["reason"]], ["2 * N0 - N1", "a guess"]);
        assert_eq!(
            answer["terms"][0],
            json!({"native": "NEW.THING", "type": 4, "config": "0x200012a", "config1": "0x10001"})
        );
        let table =
            run_with_dir(files, NEW_CPU, &["events", "--native", "thing"]).succeeded().stdout;
        assert!(table.lines().count() == 2 && table.contains(r"Things <b>\u{1b}[2J"), "{table}");
    }
}

#[test]
fn arm_files_may_refer_to_architectural_events() {
    let files = [
        ("mapfile.csv", "0x00000000410fdff0,v1,arm/new,core"),
        ("arm/new/a.json", r#"[{"ArchStdEvent": "L2D_CACHE_RD"}]"#),
    ];
    let answers = run_with_dir(&files, "0x412fdff1", &["resolve", "--json", "PAPI_L2_TCR"])
        .succeeded()
        .json();
    assert_eq!(answers[0]["terms"][0]["config"], "0x50");
    let elsewhere = run_with_dir(&files, "neoverse-n1", &["resolve", "cycles"]).succeeded();
    assert!(elsewhere.stderr.contains("lacks this CPU"));
}

#[test]
fn a_bad_directory_is_refused_with_the_file_and_cause() {
    for (file, text, cause) in [
        ("a.json", "[{", "a.json: EOF while parsing an object at line 1"),
        ("a.json", r#"[{"EventName": "A", "EventCode": "0x1ffff"}]"#, "A: EventCode is"),
        ("a.json", &"[".repeat(10_000), "recursion limit"),
        ("a.json", &"[".repeat(100_000), "brackets are past the limit of 32768"),
        ("notes.txt", "", "holds no core events"),
        ("portable.txt", "\ncycles = NO_SUCH", "portable.txt, line 2: "),
        ("portable.txt", &"#".repeat(300_000), "past the limit of 256 KiB"),
        ("mapfile.csv", "Genuine(,v1,new,core", "line 1: malformed pattern"),
        ("mapfile.csv", "GenuineIntel-6-FE,v1,gone,core", "gone: No such file"),
    ] {
        let outcome = run_with_dir(&[(file, text)], NEW_CPU, &["resolve", "cycles"]);
        assert!(outcome.status == 2 && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}
