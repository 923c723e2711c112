//! What `set: time` costs on the real kernel, where it is among the defaults.

use crate::programs::{PerfStat, Server};
use crate::report::{Table, Target, medians};
use crate::{CGROUP_EVENTS, DEFAULT_EVENTS, ManyCgroups};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use test_support::*;

const THREADS: u64 = 10_000;

pub fn set_time(table: &mut Table) {
    let many = ManyCgroups::new(1000, "bpf");
    switch(table, &many);
    let [default, four] = medians(5, || {
        [DEFAULT_EVENTS, CGROUP_EVENTS].map(|events| {
            many.counting(events).cpu_per_scrape(20, "identity", || many.run_in_each())
        })
    });
    let work = "CPU per scrape with set: time, 1,000 cgroups, all ran";
    table.compare(work, "ms", default, ("four events", four), Target::None);
    drop(many);
    resting_threads(table);
}

fn switch(table: &mut Table, many: &ManyCgroups) {
    let [bare, four, default, published, perf_stat] = medians(9, || {
        let bare = many.nanoseconds_per_switch();
        // Each watcher lives to the end of its statement.
        let [[_, four], [published, default]] = [CGROUP_EVENTS, DEFAULT_EVENTS].map(|events| {
            many.counting(events).published_per_switch(|| many.nanoseconds_per_switch() - bare)
        });
        let perf = PerfStat::start(None, CGROUP_EVENTS, &many.children, 3000);
        [bare, four, default, published, (perf, many.nanoseconds_per_switch()).1 - bare]
    });
    let work = format!("added to a switch of {bare:.0} ns by four events and set: time");
    table.compare(&work, "ns", default, ("perf stat, four events", perf_stat), Target::None);
    table.compare(
        "the same as it is published",
        "ns",
        published,
        ("measured", default),
        Target::None,
    );
    table.compare("by set: time alone", "ns", default - four, ("four events", four), Target::None);
}

/// Scrapes from the CPU on which the threads rest, so that the exporter pays for looking at them.
fn resting_threads(table: &mut Table) {
    let allowed = sched_getaffinity(None).unwrap();
    pin_this_thread(cpus()[0]);
    let one = ManyCgroups::new(1, "bpf");
    let scrape = |server: &Server| server.cpu_per_scrape(100, "identity", || ());
    let [none, asleep, blocked] = medians(5, || {
        let server = one.counting(DEFAULT_EVENTS);
        let with =
            |work| (Task::threads(work, THREADS, cpus()[0], &one.children[0]), scrape(&server)).1;
        [scrape(&server), with("sleepers"), with("hangers")]
    });
    for (how, cost, target) in
        [("sleeping", asleep, Target::Ratio(1.2)), ("blocked", blocked, Target::None)]
    {
        let work = format!("CPU per scrape, 10,000 {how} threads");
        table.compare(&work, "ms", cost, ("none", none), target);
    }
    sched_setaffinity(None, &allowed).unwrap();
}
