use super::*;
use crate::config::ConfigFile;
use crate::testing::{Fixture, catalog_of, config};
use std::collections::{BTreeMap, BTreeSet};

type Figures = BTreeMap<String, f64>;

/// The tests of the status page and of the recording rules read these too.
#[derive(serde::Deserialize)]
struct Case {
    name: String,
    labels: BTreeMap<String, String>,
    rates: Figures,
    partial: Vec<String>,
    ratios: Figures,
    ratios_of_workloads: Figures,
}

fn cases() -> Vec<Case> {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ratios/cases.json");
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

fn values(case: &Case, own: &[Ratio], cgroup: Option<&str>) -> Figures {
    let any = catalog_of("zen4").resolve("page-faults").unwrap();
    let event = |metric: &String| Event { metric: metric.clone(), ..any.clone() };
    let events = Vec::from_iter(case.rates.keys().map(event));
    let status = |event: &Event| match case.partial.contains(&event.metric) {
        true => Status::Partial,
        false => Status::Counting,
    };
    let events = Vec::from_iter(events.iter().map(|event| (event, status(event))));
    let path = cgroup.map(|path| ("cgroup".to_owned(), path.to_owned()));
    let labels = Labels::from_iter(case.labels.clone().into_iter().chain(path));
    let rates = Vec::from_iter(case.rates.values().copied().map(Some));
    let ratios = of_events(own, cgroup.map_or(Scope::Host, |_| Scope::Cgroup), &events);
    let rounded = |value: f64| format!("{value:.9e}").parse().unwrap();
    let value = |bound: &ScopeRatio| {
        let value = bound.ratio.value(|name| rates[bound.events[name]])?;
        bound.applies_to(&labels).then(|| (bound.ratio.name.clone(), rounded(value)))
    };
    ratios.iter().filter_map(value).collect()
}

#[test]
fn every_ratio_has_the_value_of_the_shared_cases() {
    let mut seen = BTreeSet::new();
    for case in cases() {
        let of_workload = case.ratios.clone().into_iter().chain(case.ratios_of_workloads.clone());
        let of_workload = Figures::from_iter(of_workload);
        assert_eq!(values(&case, &[], None), case.ratios, "{}", case.name);
        assert_eq!(values(&case, &[], Some("/")), case.ratios, "{}", case.name);
        assert_eq!(values(&case, &[], Some("/job")), of_workload, "{}", case.name);
        seen.extend(of_workload.into_keys());
    }
    assert_eq!(seen, built_in::all().iter().map(|ratio| ratio.name.clone()).collect());
}

#[test]
fn the_released_columns_of_stat_stay() {
    let released = "ipc ipc_user ipc_kernel branch_miss_% cache_miss_% branch_mpki l1d_mpki \
        l1i_mpki l2_mpki llc_mpki dtlb_mpki itlb_mpki retiring_% bad_speculation_% \
        frontend_bound_% backend_bound_%";
    let columns = Vec::from_iter(built_in::all().iter().map(Ratio::column));
    for name in released.split_whitespace() {
        assert_eq!(columns.iter().filter(|column| *column == name).count(), 1, "{name}");
    }
}

#[test]
fn a_part_follows_the_ratio_that_it_splits() {
    for [before, ratio] in built_in::all().array_windows() {
        let whole = before.part_of.as_ref().unwrap_or(&before.name);
        assert!(ratio.part_of.as_ref().is_none_or(|name| name == whole), "{}", ratio.name);
    }
}

#[test]
fn a_ratio_is_found_by_its_events() {
    let found = built_in::made_of(&["instructions", "llc_misses", "topdown_slots"]);
    assert_eq!(Vec::from_iter(found.map(|ratio| &ratio.name)), ["llc_mpki"]);
}

#[test]
fn the_users_ratios_are_added_and_replace_those_of_their_name() {
    let yaml = "ratios: {IPC: 2 * Instructions / cycles, net: branch-misses - LLC_MISSES * 2, \
        none: cycles / (branches - 60), huge: cycles * 1e308, lacking: cycles / ref_cycles}";
    let case = cases().pop().unwrap();
    let found = values(&case, &config(yaml).ratios.list, None);
    assert_eq!((found["ipc"], found["net"], found["llc_mpki"]), (4.0, -2.0, 2.0));
    assert_eq!(found.len(), case.ratios.len() + 1, "{found:?}");
}

/// The error of a config on a CPU with memory controllers, with its line.
fn error_of(yaml: &str) -> Option<String> {
    let fixture = Fixture::skylake().with_memory_controllers();
    let file = ConfigFile::from_bytes("c.yaml".as_ref(), yaml.as_bytes());
    let plan = |config| {
        let (online, engine) = (fixture.host().online(), crate::model::Engine::Bpf);
        crate::plan::plan(&config, engine, &online, &fixture.catalog())
            .map_err(|problem| file.describe(&problem))
    };
    file.parse().and_then(plan).err()
}

#[test]
fn an_event_may_be_named_in_any_way_and_need_not_exist_here() {
    for yaml in [
        "ratios: {a: LLC-Misses / task-clock + task_clock_seconds}",
        "{events: [PAPI_TOT_INS, 'cycles:u'], ratios: {a: papi_tot_ins / cycles:u + cycles_user}}",
        "{events: [{set: cache}, {event: cs, name: mine}], ratios: {a: mine / l2_cache_misses}}",
        "{events: [ls_dispatch.ld_dispatch, cs], ratios: {a: ls_dispatch.ld_dispatch / cs}}",
        "{events: [power/energy-psys/], ratios: {watts: power_energy_psys_joules}}",
        "{host: {enabled: false, events: [branches]}, ratios: {a: branches}}",
        "ratios:",
    ] {
        assert_eq!(error_of(yaml), None, "{yaml}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let long = format!("a: {}cycles", "1 + ".repeat(300));
    let many = String::from_iter((0..64).map(|n| format!("r{n}: cycles\n  ")));
    let events = "events: [cycles, llc-misses, {set: memory-bandwidth}]";
    for (ratio, cause) in [
        ("a: llc_mises / cycles", r#"named "llc_mises"; did you mean llc_misses?"#),
        ("a: branches", r#"a: the config counts no event named "branches"; add it to `events`"#),
        ("a: llc-misses-cycles", "put spaces around the `-`"),
        ("a: memory_read_bytes / cycles", "memory_read_bytes for uncore, cycles for host and"),
        ("a: 2 * IPC", "it is a ratio, so write (instructions / cycles)"),
        ("a: cycles /", "is not a formula"),
        ("a: 1 / 2", "names no event"),
        ("a: ''", "has no formula"),
        ("a: [cycles]", "expected one value"),
        ("<b>: cycles", "must start with a letter"),
        ("cpu: cycles", "is reserved"),
        ("LLC-misses: cycles", "an event has this name too"),
        (&long, "past the limit of 1024 bytes"),
    ] {
        let error = error_of(&format!("{events}\nratios:\n  ok: cycles\n  {ratio}")).expect(ratio);
        assert!(error.starts_with("c.yaml, line 4: ratios: ") && error.contains(cause), "{error}");
    }
    assert_eq!(error_of(&format!("ratios:\n  {many}")), None);
    let error = error_of(&format!("ratios:\n  {many}a: cycles")).unwrap();
    assert!(error.contains("65 items are past the limit of 64"), "{error}");
}
