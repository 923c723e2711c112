//! Configs as people save them, those past a limit, and those that come from cAdvisor.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;

pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config");

pub fn examples() -> Vec<String> {
    let files = fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    let examples = files.filter(|file| file.extension().is_some_and(|end| end == "yaml"));
    let texts: Vec<_> = examples.map(|file| fs::read_to_string(file).unwrap()).collect();
    assert!(texts.len() >= 7);
    texts
}

/// Without the cost, which follows this machine's cgroups.
fn plan(config: &str) -> (i32, Value) {
    let outcome = run_with(config, &["check", "--cpu", "sapphirerapids", "--json"]);
    let mut plan = outcome.json();
    plan["cost"] = json!([plan["cost"]["fds_per_cgroup"], plan["cost"]["series_per_cgroup"]]);
    plan["savings"] = Value::Null;
    (outcome.status, plan)
}

/// Changes each value that is no path.
fn with_values(value: &Value, change: fn(String) -> String) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| with_values(item, change)).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (key, with_values(item, change))).collect()
        }
        Value::String(text) if text.contains('/') => json!(text),
        Value::String(text) => json!(change(text.clone())),
        other => json!(change(other.to_string())),
    }
}

#[test]
fn every_example_gives_the_same_plan_in_every_saved_form() {
    for clean in examples() {
        let (expected, tree) = (plan(&clean), serde_yaml::from_str::<Value>(&clean).unwrap());
        for form in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            format!("--- # a comment\n{}...\n", clean.replace('\n', " \n\n# another\n")),
            format!("<<: &all\n  {}", clean.replace('\n', "\n  ")),
            serde_json::to_string_pretty(&with_values(&tree, |text| text))
                .unwrap()
                .replace("  ", "\t"),
            serde_yaml::to_string(&with_values(&tree, |text| text.to_uppercase())).unwrap(),
        ] {
            // A native event is shown as it was written.
            let folded = |(status, plan): &(i32, Value)| (*status, plan.to_string().to_lowercase());
            assert_eq!(folded(&plan(&form)), folded(&expected), "{form}");
        }
        let lines = clean.lines().count();
        let first_key = tree.as_object().unwrap().keys().next().unwrap();
        for (more, cause) in [
            (format!("{first_key}: {{}}"), "duplicate key"),
            ("evnets: []".into(), "the nearest is \"events\""),
            ("\tcpus: 0".into(), "indent with spaces"),
        ] {
            let Outcome { status, stderr, .. } = run_with(&(clean.clone() + &more), &["check"]);
            assert!(
                status == 2
                    && stderr.contains(&format!("line {}: ", lines + 1))
                    && stderr.contains(cause),
                "{stderr}"
            );
        }
    }
}

#[test]
fn input_past_a_limit_is_refused_within_100_mib() {
    let tenfold = |n: usize| format!("- &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    let glob = format!("'/{}'", "a?*".repeat(1000));
    for (config, cause) in [
        ("#".repeat(300_000), "limit of 256 KiB"),
        (format!("cpus:\n- &a0 x\n{}", (1..12).map(tenfold).collect::<String>()), "expands past"),
        (format!("cpus: &a [{}*a]", "0,".repeat(100_000)), "expands past"),
        (format!("cpus: {}", "[".repeat(250_000)), "nesting is deeper"),
        (format!("cpus: {}", "[ # ]\n ".repeat(30_000)), "nesting is deeper"),
        (format!("cpus: [{}]", "[],".repeat(2048)), "brackets are past the limit"),
        (format!("cpus:\n{}", "- ".repeat(120_000)), "nesting is deeper"),
        ("cpus: 0-4294967295".into(), "16383"),
        (format!("events: [{}]", "cs,".repeat(80_000)), "limit of 1024"),
        (format!("events: [{}]", "x".repeat(200_000)), "limit of 2048 bytes"),
        (format!("cgroups: {{include: [{}]}}", "/a,".repeat(80_000)), "limit of 1024"),
        (format!("cgroups: {{include: [&g {glob},{}]}}", "*g,".repeat(1000)), "limit of 64 KiB"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &config).unwrap();
        let mut limited = command("sh");
        limited
            .args(["-c", "ulimit -d 102400; exec \"$@\"", "sh", BINARY, "check", "--config"])
            .arg(file.path());
        let Outcome { status, stderr, .. } = Outcome::of(&mut limited);
        assert!(
            status == 2 && stderr.contains(cause) && stderr.len() < 1000,
            "{cause}: {stderr:.1000}"
        );
    }
}

fn from_cadvisor(json: &str) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json).unwrap();
    run(&["check", "--from-cadvisor", file.path().to_str().unwrap()])
}

#[test]
fn cadvisors_file_becomes_a_config_with_the_same_events() {
    let file = json!({
        "core": {
            "events": ["INST_RETIRED:ANY_P", ["cycles", "L2 hits"], ["offcore"], "faults", "loads"],
            "custom_events": [
                {"type": 4, "config": ["0x5302d1"], "name": "L2 hits"},
                {"type": 4, "config": ["0x1b7", "0x10001"], "name": "offcore"},
                {"type": 1, "config": ["0x2"], "name": "faults"},
                {"type": 3, "config": ["0"], "name": "loads"},
                {"type": 2, "config": ["0x1"], "name": "not_listed"},
            ],
        },
        "uncore": {
            "events": ["uncore_imc/cas_count_read", "uncore_imc/writes"],
            "custom_events": [{"config": ["0xc04"], "name": "uncore_imc/writes"}],
        },
    });
    let yaml = from_cadvisor(&format!("\u{feff}{file:#}").replace('\n', "\r\n")).succeeded().stdout;
    let named = |event, name| json!({"event": event, "name": name});
    let expected = json!({
        "cgroups": {"per_cpu": true, "events": [
            "INST_RETIRED:ANY_P",
            {"group": ["cycles", named("r5302d1", "l2_hits")]},
            named("r1b7:0x10001", "offcore"),
            named("page-faults", "faults"),
            named("L1-dcache-loads", "loads"),
        ]},
        "host": {"events": ["uncore_imc/cas_count_read/", named("uncore_imc/config=0xc04/", "uncore_imc_writes")]},
    });
    assert_eq!(serde_yaml::from_str::<Value>(&yaml).unwrap(), expected);
    let (status, plan) = plan(&yaml);
    assert!(status == 0 && plan["groups"].to_string().contains("\"config\":\"0x2d1\""), "{plan}");
}

#[test]
fn cadvisors_uncore_events_convert_on_a_host_that_lacks_them() {
    let file = json!({
        "events": ["instruction_retired"],
        "uncore": {
            "events": [
                ["uncore_imc_1/unc_m_cas_count:rd", "uncore_imc_1/unc_m_cas_count:wr"],
                "uncore_cha/UNC_CHA_TOR_INSERTS:IA_MISS:t=1",
                "UNC_M_ACT_COUNT.WR",
                "writes",
            ],
            "custom_events": [{"type": 9999, "config": ["0xc04"], "name": "writes"}],
        },
    });
    let Outcome { stdout, stderr, .. } = from_cadvisor(&file.to_string()).succeeded();
    let expected = json!({
        "cgroups": {"per_cpu": true, "events": ["instruction_retired"]},
        "host": {"events": [
            {"group": ["uncore_imc_1/unc_m_cas_count:rd/", "uncore_imc_1/unc_m_cas_count:wr/"]},
            "uncore_cha/UNC_CHA_TOR_INSERTS:IA_MISS:t=1/",
            "UNC_M_ACT_COUNT.WR",
            {"event": "pmu_type_9999/config=0xc04/", "name": "writes"},
        ]},
    });
    assert_eq!(serde_yaml::from_str::<Value>(&stdout).unwrap(), expected);
    assert!(stderr.contains("can change with a reboot"), "{stderr}");
}

#[test]
fn what_cannot_be_converted_is_named() {
    let custom = |keys| {
        format!(r#"{{"core": {{"events": ["a"], "custom_events": [{{"name": "a", {keys}}}]}}}}"#)
    };
    for (json, cause) in [
        ("{\n\"cores\": {}}".into(), "`custom_events` at line 2"),
        (r#"{"core": {}, "events": ["cycles"]}"#.into(), "both at the top and under `core`"),
        (r#"{"core": {"events": [1]}}"#.into(), "expected an event's name"),
        (r#"{"core": {"events": ["cylces"]}}"#.into(), "did you mean cycles"),
        ("{}".into(), "no event is listed"),
        (custom(r#""type": 4, "config": ["zz"]"#), "\"a\" needs one to three numbers"),
        (custom(r#""type": 2, "config": ["1"]"#), "list a tracepoint as"),
    ] {
        let Outcome { status, stdout, stderr } = from_cadvisor(&json);
        assert!(status == 2 && stdout.is_empty() && stderr.contains(cause), "{json}: {stderr}");
    }
}
