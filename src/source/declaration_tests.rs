//! A source that only the tests have, with a metric of each kind. It takes a file `jobs` out of each
//! cgroup's directory, in which each number is the milliseconds of one job.

use super::*;
use crate::model::*;
use crate::store::Subject;
use crate::testing::{Fixture, config};
use std::path::{Path, PathBuf};

const BOUNDS: [u64; 2] = [1_000_000, 25_000_000];

pub const SOURCE: Declaration = Declaration {
    name: "sample",
    metrics: &[
        metric("job-latency", MetricKind::Histogram(&BOUNDS), Unit::NANOSECONDS),
        metric("jobs-done", MetricKind::Counter, Unit::COUNT),
        metric("jobs-of-late", MetricKind::Gauge, Unit::COUNT),
    ],
    health: &[
        HealthMetric::counter("job_files", "Files that were read."),
        HealthMetric::counter("job_numbers", "Numbers in them."),
    ],
    cost: |_, _| SourceCost {
        descriptors_per_cgroup: 3,
        has_remainder: true,
        ..Default::default()
    },
    open: Some(|layout, _, hierarchy| Ok(Box::new(Jobs(layout, hierarchy.into())))),
    ..Declaration::DEFAULTS
};

const fn metric(name: &'static str, kind: MetricKind, unit: Unit) -> DeclaredMetric {
    DeclaredMetric { name, native: None, kind, unit, description: "A sample" }
}

struct Jobs(ScopeLayout, PathBuf);

impl Source for Jobs {
    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport {
        let (Jobs(layout, hierarchy), mut health) = (self, vec![0, 0]);
        let cgroups = inventory.tracked_series().map(|(path, id)| (path, Subject::Cgroup(id)));
        for (path, subject) in cgroups.chain([(Path::new("/"), Subject::Unattributed)]) {
            let file = hierarchy.join(path.strip_prefix("/").unwrap()).join("jobs");
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            health[0] += u64::from(std::fs::remove_file(file).is_ok());
            let times = text.split_whitespace().map(|ms| 1_000_000 * ms.parse::<u64>().unwrap());
            let (mut buckets, mut row) = ([0; 3], store.row(subject, &Labels::default()));
            times.clone().for_each(|ns| buckets[BOUNDS.partition_point(|&le| le < ns)] += 1);
            let jobs = times.clone().count() as u64;
            health[1] += jobs;
            for &(event, metric) in &layout.declared {
                match metric {
                    0 => row.observe(event, times.clone().sum(), &buckets),
                    1 => row.add(event, jobs.into(), true),
                    _ => row.set(event, Some(jobs)),
                }
            }
        }
        DrainReport { states: layout.states(), health, ..Default::default() }
    }
}

#[test]
fn the_cost_follows_from_the_declaration_and_no_group_is_planned() {
    let (fixture, yaml) = (Fixture::skylake(), "events: [job-latency, jobs-done, jobs-of-late]");
    let (plan, cgroups) = (fixture.plan(yaml).unwrap(), vec![Labels::default(); 10]);
    let cost =
        cost(&plan, Engine::Bpf, &config(yaml), (&fixture.host(), &fixture.catalog()), &cgroups);
    assert_eq!((plan.groups.len(), cost.fds), (0, 30));
    // The histogram has three buckets, a sum and a count.
    assert_eq!((cost.series_per_cgroup, cost.series), (7, 77));
}

#[test]
fn a_declared_event_is_refused_with_the_first_cause_that_holds() {
    let fixture = Fixture::skylake();
    let cause = |yaml| fixture.plan(yaml).unwrap().events.pop().unwrap().refusal?.cause;
    let sharing = "cpus: 0-1\nevents: [smt-shared-time]";
    assert_eq!(cause(sharing), Some(Cause::NoSmt));
    fixture.write("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0-1");
    for (yaml, expected) in [
        (sharing, None),
        ("cpus: 0\nevents: [smt-shared-time]", Some(Cause::UncountedSibling)),
        ("cpus: 9\nevents: [jobs-done]", Some(Cause::NoListedCpu)),
        ("cgroups: {engine: perf, events: [jobs-done]}", None),
        ("cgroups: {engine: perf, events: [run-queue-wait]}", Some(Cause::NeedsBpfEngine)),
        ("cgroups: {enabled: no}\nevents: [jobs-done]", Some(Cause::OnlyPerCgroup)),
    ] {
        assert_eq!(cause(yaml), expected, "{yaml}");
    }
}
