//! What users write against. `public_names.txt` only ever gains lines.

use crate::configs::EXAMPLES;
use crate::pods::Node;
use crate::support::receiver::{Receiver, attributes};
use crate::support::*;
use serde_json::Value;
use std::collections::BTreeSet;

type Names = BTreeSet<String>;

fn pinned(kind: &str) -> Names {
    let of_kind = |line: &str| Some(line.strip_prefix(kind)?.strip_prefix(' ')?.to_owned());
    include_str!("public_names.txt").lines().filter_map(of_kind).collect()
}

/// Unless `is_complete`, some hosts have more.
#[track_caller]
pub fn assert_pinned(kind: &str, found: Names, is_complete: bool) {
    let pinned = pinned(kind);
    let gone: Vec<_> = pinned.difference(&found).collect();
    assert!(gone.is_empty(), "these must keep working: {kind} {gone:#?}");
    let new: String = found.difference(&pinned).map(|name| format!("{kind} {name}\n")).collect();
    assert!(
        !pinned.is_empty() && (new.is_empty() || !is_complete),
        "add to public_names.txt:\n{new}"
    );
}

/// Every path of keys in a document.
pub fn paths(prefix: &str, value: &Value) -> Names {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| paths(prefix, item)).collect(),
        Value::Object(map) => {
            let with_inner = |(key, inner)| {
                let path = format!("{prefix}.{key}");
                paths(&path, inner).into_iter().chain([path])
            };
            map.iter().flat_map(with_inner).collect()
        }
        _ => Names::new(),
    }
}

#[test]
fn subcommands_and_flags() {
    let help = |args: &[&str]| run(&[args, &["-h"]].concat()).succeeded().stdout;
    let flags = |help: &str| -> Names {
        let lines = help
            .lines()
            .filter(|line| line.trim_start().starts_with('-') && !line.starts_with("        "));
        lines
            .filter_map(|line| line.split_whitespace().find(|word| word.starts_with("--")))
            .map(str::to_owned)
            .collect()
    };
    let (top, mut found) = (help(&[]), Names::new());
    let listed =
        top.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let subcommands = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    for name in subcommands.filter(|name| *name != "help") {
        found.extend(
            flags(&help(&[name])).difference(&flags(&top)).map(|flag| format!("{name} {flag}")),
        );
        found.insert(name.to_owned());
    }
    assert_pinned("cli", &found | &flags(&top), true);
}

/// Learns each block's keys from the refusal of an unknown one.
fn config_keys(flag: &str, path: &[&str]) -> Names {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = path.iter().rfold("{zz: 1}".to_owned(), |inner, key| format!("{{{key}: {inner}}}"));
    std::fs::write(&file, text).unwrap();
    let refusal = run(&["check", flag, file.path().to_str().unwrap()]).stderr;
    let keys =
        refusal.split_once("(valid here: ").map(|(_, keys)| keys.trim_end().trim_end_matches(')'));
    let with_inner = |key| {
        let path = [path, &[key]].concat();
        config_keys(flag, &path).into_iter().chain([path.join(".")])
    };
    keys.into_iter().flat_map(|keys| keys.split(", ")).flat_map(with_inner).collect()
}

fn schema_keys(schema: &Value, node: &Value) -> Names {
    let target = node["$ref"].as_str().map(|pointer| schema.pointer(&pointer[1..]).unwrap());
    let alternatives =
        node["anyOf"].as_array().into_iter().flatten().chain(node.get("items")).chain(target);
    let own = node["properties"].as_object().into_iter().flatten().flat_map(|(key, inner)| {
        schema_keys(schema, inner)
            .into_iter()
            .map(move |inner| format!("{key}.{inner}"))
            .chain([key.clone()])
    });
    own.chain(alternatives.flat_map(|node| schema_keys(schema, node))).collect()
}

#[test]
fn config_keys_and_their_schema() {
    let keys = config_keys("--config", &[]);
    let schema =
        serde_json::from_slice(&std::fs::read(format!("{EXAMPLES}/schema.json")).unwrap()).unwrap();
    assert_eq!(schema_keys(&schema, &schema), keys);
    assert_pinned("config", keys, true);
    assert_pinned("web-config", config_keys("--web.config.file", &[]), true);
}

#[test]
fn chart_values() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/pmu-exporter/values.yaml");
    let values = serde_yaml::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert_pinned("chart", paths("", &values), true);
}

#[test]
fn json_of_the_subcommands() {
    let mut found = Names::new();
    let config = "{events: [cycles, no_pmu/event/], ratios: {hertz: cycles}}";
    for args in [
        "resolve cycles cycles:G cycles:H --cpu zen4",
        "events --limit 1",
        "check --cpu zen4",
        "info",
        "doctor",
    ] {
        let args: Vec<_> = args.split(' ').chain(["--json"]).collect();
        found.extend(paths(args[0], &run_with(config, &args).json()));
    }
    assert_pinned("json", found, false);
}

#[test]
fn json_of_stat() {
    need_root!();
    let totals = run(&["stat", "--json", "-e", "faults", "--", "true"]).succeeded().stderr;
    assert_pinned("stat", paths("", &serde_json::from_str(&totals).unwrap()), true);
}

/// The coverage and uncore metrics need hardware, and are named in `guest.rs` and `counting.rs`.
#[test]
fn routes_metrics_labels_and_attributes() {
    need_root!();
    let (node, receiver) = (Node::new("bpf"), Receiver::start(None));
    let guests = ["lxc/101", "user.slice/user-1.slice", "nomad/0a.b", "slurm/uid_1/job_1"];
    let _guests = guests.map(|path| node.top.descendant(path));
    let _workloads = [node.container("a"), node.top.child("a.service")];
    node.link("a");
    let mut exporter = command(BINARY);
    exporter.arg("--path.container-logs").arg(node.links.path());
    let config = node
        .top
        .config("faults, task-clock, {set: time}", "per_cpu: true, aggregate: {by: workload}")
        + &crate::otlp::block(&receiver.url, "grpc", "");
    let exporter = Exporter::start_as(exporter, &config);

    let pushes = receiver.next_reading();
    let attributes = pushes[0].points().flat_map(|(metric, point)| {
        attributes(&point.attributes)
            .into_keys()
            .map(|key| format!("{} {key}", metric.name))
            .chain([metric.name.clone()])
    });
    let resource = pushes[0].resource().into_keys().map(|key| format!("resource {key}"));
    assert_pinned("otlp", attributes.chain(resource).collect(), false);
    let scrape = exporter.scrape();
    let labels = scrape.samples().keys().flat_map(|(name, labels)| {
        labels.keys().map(move |label| format!("{name} {label}")).chain([name.clone()])
    });
    assert_pinned("metric", labels.collect(), false);

    let mut fields = Names::new();
    for route in pinned("route") {
        let (status, body) = exporter.get(&route);
        assert_eq!(status, 200, "{route}");
        fields.extend(paths(&route, &serde_json::from_str(&body).unwrap_or_default()));
    }
    assert_pinned("api", fields, false);
}
