//! The verdicts that need a PMU. `benches/incidents/guest` scores many more.

use crate::support::*;
use serde_json::{Value, json};
use std::time::Duration;

#[test]
#[ignore = "needs the x86 guest, with more cycles and misses on its other host"]
fn a_fall_in_ipc_with_more_misses_is_the_cache_and_has_only_a_suspect() {
    let parent = Cgroup::new();
    let [victim, neighbour] = ["victim", "neighbour"].map(|name| parent.child(name));
    let exporter = crate::time::start(&parent);
    let why = || -> Value {
        let args = ["why", &victim.path, "--url", &exporter.address, "--duration=300ms", "--json"];
        run(&args).succeeded().json()
    };
    let busy = |cpu, cgroup| Task::running("instructions", 100_000_000_000, cpu, cgroup, None);
    // That leaves CPU 0 to the exporter and `why`.
    let _victim = busy(3, &victim);
    std::thread::sleep(Duration::from_millis(500));
    let _neighbour = [1, 2].map(|cpu| busy(cpu, &neighbour));
    let before = why();
    finish(start_spin("migrate", 1, 0, &[]));
    let after = why();
    finish(start_spin("migrate", 0, 0, &[]));

    assert_eq!(
        [&before["verdict"], &after["verdict"]],
        ["running", "held-back"],
        "{before}{after}"
    );
    let [cause] = &after["causes"].as_array().unwrap()[..] else { panic!("{after}") };
    assert_eq!((&cause["kind"], &cause["culprit"]), (&json!("cache"), &Value::Null));
    assert_eq!(cause["suspect"], json!({"cgroup": neighbour.path}));
    assert_within(10.0, 0.5, cause["share"].as_f64().unwrap(), "the loss at half the IPC");
}
