use super::lines::Sheet;
use super::{print, tables, time};
use crate::derive::Interval;
use crate::derive::account_tests::{ALL, CONTENTION, on_two_cpus, workloads};
use serde_json::json;

fn sheet(mut interval: Interval, sort: Option<&str>) -> Sheet {
    let scope = interval.scopes.remove(0);
    let mut sheet = Sheet::new(&scope);
    sheet.sort(sort, true);
    sheet.add_accounts(scope, sort.is_some(), 4);
    sheet
}

fn words(line: &str) -> String {
    Vec::from_iter(line.split_whitespace()).join(" ")
}

fn headings(sheet: &Sheet) -> String {
    words(&tables::split(sheet, 1000)[0][0])
}

#[test]
fn each_workloads_time_is_one_row_and_those_with_most_come_first() {
    assert_eq!(
        time::table(&sheet(workloads(ALL), None), 80).unwrap()[1..],
        [
            "                   behind  behind",
            "cgroup    running  others  itself  throttled  disk  memory  kernel  host",
            "/crowded  100      0       300     0          0     0       0       0",
            "/hung     0        0       0       0          100   0       0       0",
            "/mixed    25.0     12.5    6.2     3.1        18.8  15.6    1.6     4.7",
            "/light    0.10     0.30    0       0          0     0       0       0",
        ]
    );
    let summed = time::table(&sheet(on_two_cpus(), None), 80).unwrap();
    assert_eq!(words(&summed[3..].join(" ")), "/mixed 50.0 25.0 12.5 6.2 37.5 31.2 3.1 9.4");
}

#[test]
fn what_is_not_counted_has_no_figure_and_the_waits_for_a_cpu_alone_no_table() {
    let of_contention = sheet(workloads(CONTENTION), Some("time_others"));
    let rows = time::table(&sheet(workloads(CONTENTION + 1), Some("time_others")), 80).unwrap();
    assert_eq!(words(&rows[3]), "/mixed 37.5 12.5 6.2 3.1 18.8 - - 1.6");
    let object = print::object(&of_contention, &of_contention.lines[0], 0.0);
    let parts = json!({
        "running": 0.375, "others": 0.125, "self": 0.0625, "throttled": 0.03125, "host": 0.015625
    });
    assert_eq!(object["time_parts"], parts);
    assert_eq!(time::table(&of_contention, 80), None);
}

#[test]
fn the_time_replaces_its_events_in_a_terminal_but_not_the_key() {
    let of = |counters, sort| headings(&sheet(workloads(counters), sort));
    assert_eq!(of(ALL, None), "cgroup task clock seconds wait % waits over 25ms");
    assert!(of(ALL, Some("steal-time")).contains("steal time seconds"));
    assert!(of(CONTENTION, None).contains("run queue wait self seconds"));
}

#[test]
fn programs_get_every_count_and_then_the_time() {
    let sheet = sheet(workloads(ALL), Some("memory-wait"));
    let mut text = Vec::new();
    print::pairs(&mut text, &sheet, 0.0).unwrap();
    let line = String::from_utf8(text).unwrap().lines().next().unwrap().to_owned();
    for pair in
        ["io_wait_seconds=0.375", "run_queue_latency_seconds_sum=0.469", "time_disk_%=18.750"]
    {
        assert!(line.split(' ').any(|own| own == pair), "{pair}: {line}");
    }
    let object = print::object(&sheet, &sheet.lines[0], 0.0);
    assert_eq!(object["waits_over"], json!({"0.001": 2, "0.005": 2, "0.025": 2, "0.1": 0}));
}

#[test]
fn under_per_cpu_the_row_of_a_weight_is_neither_the_busiest_nor_an_empty_line() {
    let mut interval = on_two_cpus();
    let rows = &mut interval.scopes[0].rows;
    rows[0].labels = [("cgroup", "/mixed")].into();
    rows[0].rises[..=ALL].fill(None);
    rows[0].buckets.clear();
    rows[0].rises[ALL + 1] = None;
    let sheet = sheet(interval, None);
    assert_eq!(sheet.lines[0].labels.get("cpu"), Some("1"));
    assert_eq!(words(&tables::split(&sheet, 200)[0][1..].join(" ")), "/mixed 1 0.75 38.46 2");
}

#[test]
fn a_long_name_gives_way_to_the_parts() {
    let mut sheet = sheet(workloads(ALL), None);
    sheet.accounts[0].0 = [("cgroup", &*"/界".repeat(50))].into();
    for width in [66, 80, 120] {
        let rows = time::table(&sheet, width).unwrap();
        assert!(rows[2].ends_with(" host") && rows[2].len() == width, "{rows:#?}");
    }
}
