//! The rules on readings that the incident benchmark took of real programs.

use super::*;

#[derive(serde::Deserialize)]
struct Recording {
    target: String,
    truth: Truth,
    readings: [Status; 2],
}

#[derive(serde::Deserialize)]
struct Truth {
    verdicts: Vec<String>,
    kinds: Vec<String>,
    guilty: Vec<String>,
    culprit_required: bool,
}

#[test]
fn each_recorded_incident_gets_its_cause_and_its_culprit_and_no_control_gets_one() {
    let directory = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/incidents"));
    let files = Vec::from_iter(directory.unwrap().map(|entry| entry.unwrap().path()));
    assert!(files.len() >= 30);
    for file in files {
        let Recording { target, truth, readings: [first, second] } =
            serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let answer = why(&target, &Interval::of_cgroups(&first, &second));
        let said = format!("{}: {}", file.display(), answer.first_line());
        assert!(truth.verdicts.contains(&answer.verdict.to_string()), "{said}");
        let kinds = Vec::from_iter(answer.causes.iter().map(|cause| cause.kind.to_string()));
        assert!(truth.kinds.iter().all(|kind| kinds.contains(kind)), "{said}");
        assert!(kinds.first().is_none_or(|first| truth.kinds.contains(first)), "{said}");
        let culprit = answer.causes.iter().find_map(|cause| cause.culprit.as_ref()?.get("cgroup"));
        let guilty = truth.guilty.first().filter(|_| truth.culprit_required);
        assert_eq!(culprit, guilty.map(String::as_str), "{said}");
    }
}
