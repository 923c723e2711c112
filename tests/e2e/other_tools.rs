//! Configs with the names of perf's metrics, and with toplev's and likwid's spellings.

use crate::support::*;
use serde_json::Value;

fn check(events: &str) -> Outcome {
    run_with(&format!("events: [{events}]"), &["check", "--json", "--cpu", "spr"])
}

fn groups(events: &str) -> Value {
    check(events).succeeded().json()["groups"].take()
}

#[test]
fn their_names_give_the_same_plan_as_ours() {
    assert_eq!(
        groups("{set: TopdownL2}, {set: MEM}"),
        groups("{set: topdown-l2}, {set: memory-bandwidth}")
    );
    assert_eq!(
        groups("INSTR_RETIRED_ANY:FIXC0, cycles:upp, INST_RETIRED.ANY_P:SUP"),
        groups("instructions, cycles:u, INST_RETIRED.ANY_P:k")
    );
}

#[test]
fn a_metric_in_place_of_an_event_leads_to_the_set() {
    let searched = run(&["events", "TopdownL2"]);
    assert!(searched.stderr.contains("`set: topdown-l2`"), "{}", searched.stderr);
    let refused = check("tma_memory_bound");
    assert!(
        refused.status == 2 && refused.stderr.contains("`set: topdown-l2`"),
        "{}",
        refused.stderr
    );
}

#[test]
fn perfs_name_term_gets_a_hint_in_check_and_in_the_log() {
    let event = "'software/config=2,name=faults/'";
    let warnings = check(event).succeeded().json()["warnings"].take();
    assert!(warnings[0]["detail"].as_str().unwrap().ends_with("name: faults}"), "{warnings}");
    let renamed = check(&format!("{{event: {event}, name: faults}}")).succeeded().json();
    assert_eq!(renamed["warnings"], Value::Array(Vec::new()));

    need_root!();
    let exporter = Exporter::start(&format!("events: [{event}]"));
    exporter.wait_for_log("name= does not name a metric");
    assert!(exporter.scrape().has_prefix("pmu_host_software_config_2_name_faults_total"));
}
