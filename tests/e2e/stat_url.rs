//! `pmu-exporter stat` beside an exporter that is running, and through it.

use crate::stat_tasks::{Running, count};
use crate::support::*;

const CONFIG_END: &str = "\nratios: {doubled: 2 * page_faults}";

#[test]
fn by_itself_and_through_an_exporter_it_filters_and_sorts_the_same_counts() {
    need_root!();
    let parent = Cgroup::new();
    let [_idle, busy, _other] = ["a1", "a2", "b"].map(|name| parent.child(name));
    let exporter = Exporter::start(&(parent.config("faults, task-clock", "") + CONFIG_END));
    let (nobody, config) = (Nobody::new(), exporter.process.path("config.yaml"));
    let (mut remote, mut local) = (nobody.command(), command(BINARY));
    remote.args(["stat", "--url", &exporter.address]);
    local.args(["stat", "-e", "faults", "--config"]).arg(config);
    for mut stat in [remote, local] {
        stat.args(["--json", "--interval=50ms", "--sort=doubled", "--cgroup"]);
        let mut stat = Running::start(stat.arg(format!("{}/a*", parent.path)));
        let mut interval = || [stat.object().unwrap(), stat.object().unwrap()];
        interval();
        spin("faults", 20_000, cpus()[0], &busy);
        let mut faults = 0.0;
        while faults < 20_000.0 {
            let [first, second] = interval();
            assert_eq!(count(&second, "page_faults"), 0.0);
            let rise = count(&first, "page_faults");
            if rise > 0.0 {
                assert_eq!(first["labels"]["cgroup"], busy.path);
                let expected = 2.0 * rise / first["seconds"].as_f64().unwrap();
                assert_within(0.01, expected, first["ratios"]["doubled"].as_f64().unwrap(), "own");
            }
            faults += rise;
        }
        assert_within(1.0, 20_000.0, faults, "faults");
    }
}

#[test]
fn an_exporters_rows_are_summed_and_a_repeated_reading_is_no_interval() {
    need_root!();
    let config = "{events: [cpu-clock], cgroups: {enabled: false}, min_read_interval: 300ms}";
    let exporter = Exporter::start_verbatim(command(BINARY), Some(config));
    let stat = |by| {
        run(&["stat", "--json", "--count=1", "--interval=10ms", "--url", &exporter.address, by])
    };
    let line = stat("--by=host").succeeded().json();
    assert!(line["seconds"].as_f64().unwrap() > 0.0 && count(&line, "cpu_clock_seconds") > 0.0);
    assert_eq!(line["labels"].get("cpu"), None);
    assert!(stat("--by=numa_node").stderr.contains("its host.by decides"));
    assert!(stat("--by=cgroup").stderr.contains("counts no cgroups"));
}

#[test]
fn it_warns_of_an_exporter_on_this_host_unless_it_reads_that() {
    need_root!();
    let exporter = Exporter::start("events: [faults]");
    let warning = "an exporter runs here";
    let stderr = |args: &[&str]| run(&[&["stat"], args].concat()).succeeded().stderr;
    assert!(stderr(&["--count=1", "--interval=1ms", "--by=host"]).contains(warning));
    assert!(stderr(&["--", "true"]).contains(warning));
    assert_eq!(stderr(&["--count=1", "--interval=1ms", "--url", &exporter.address]), "");
}
