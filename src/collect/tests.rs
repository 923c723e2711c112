//! The collector against a scripted kernel, for what real hardware does only rarely.

use super::*;
use crate::perf::{CounterGroup, Errno, OpenError, Privileges, Reading};
use crate::plan::Plan;
use crate::testing::{Fixture, config, seeded};
use proptest::prelude::*;
use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::{Mutex, MutexGuard, Weak};

const SECOND: u64 = 1_000_000_000;

struct Opened {
    cpu: u32,
    in_cgroup: bool,
    attrs: Vec<Attr>,
    reading: Reading,
    is_broken: bool,
}

type Refusal = fn(&Attr, u32, bool) -> Option<Errno>;

#[derive(Clone)]
struct Scripted {
    opened: Arc<Mutex<Vec<Weak<Mutex<Opened>>>>>,
    refuse: Refusal,
    /// How many counters another program has left.
    unpinned: Rc<Cell<usize>>,
}

impl Kernel for Scripted {
    fn open(
        &self,
        attrs: &[Attr],
        cpu: u32,
        cgroup: Option<BorrowedFd>,
    ) -> Result<Box<dyn CounterGroup>, OpenError> {
        for (index, attr) in attrs.iter().enumerate() {
            let is_full = index >= 3 && attr.kind != TYPE_SOFTWARE;
            if let Some(errno) =
                (self.refuse)(attr, cpu, cgroup.is_some()).or(is_full.then_some(Errno::INVAL))
            {
                return Err(OpenError { index, errno });
            }
        }
        let reading = Reading { values: vec![0; attrs.len()], ..Default::default() };
        let (in_cgroup, attrs) = (cgroup.is_some(), attrs.to_vec());
        let group =
            Arc::new(Mutex::new(Opened { cpu, in_cgroup, attrs, reading, is_broken: false }));
        self.opened.lock().unwrap().push(Arc::downgrade(&group));
        Ok(Box::new(group))
    }

    fn starved_cpus(&self, attrs: &[Attr], cpus: &CpuList, _: usize) -> CpuList {
        cpus.iter().filter(|_| attrs.len() > self.unpinned.get()).collect()
    }

    fn spare_descriptors(&self) -> usize {
        usize::MAX
    }
}

impl CounterGroup for Arc<Mutex<Opened>> {
    fn read(&self, into: &mut Reading) -> Result<(), Errno> {
        let group = self.lock().unwrap();
        into.clone_from(&group.reading);
        into.is_final = group.is_broken;
        Ok(())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
}

struct Rig {
    kernel: Scripted,
    collector: Collector,
    fixture: Rc<Fixture>,
}

impl Rig {
    /// Has one cgroup, `/a.service`, which the perf engine counts.
    fn new(fixture: Fixture, yaml: &str, refuse: Refusal) -> Rig {
        Rig::with_changed_plan(fixture, yaml, refuse, |_| ())
    }

    fn with_changed_plan(
        fixture: Fixture,
        yaml: &str,
        refuse: Refusal,
        change: fn(&mut Plan),
    ) -> Rig {
        std::fs::create_dir(fixture.path("cgroup/a.service")).unwrap();
        let (fixture, config) = (Rc::new(fixture), config(yaml));
        let kernel = Scripted { opened: Arc::default(), refuse, unpinned: Rc::new(Cell::new(3)) };
        let same_fixture = fixture.clone();
        let survey = move |_: &dyn Kernel, _: &Source, config: &Config| {
            let (host, catalog) = (same_fixture.host(), same_fixture.catalog());
            let mut plan =
                crate::plan::plan(config, Engine::Perf, &host.online(), &catalog).unwrap();
            change(&mut plan);
            let container_logs = same_fixture.path("containers");
            Ok(Setup {
                host,
                cpus: Arc::new([]),
                container_logs,
                for_bpf: plan.clone(),
                for_perf: plan,
            })
        };
        let (setup, privileges) =
            (survey(&kernel, &Source::default(), &config).unwrap(), Privileges::default());
        let collector =
            Collector::start(setup, config, Rc::new(kernel.clone()), privileges, Box::new(survey));
        Rig { kernel, collector, fixture }
    }

    fn each_group(&self, change: impl Fn(MutexGuard<Opened>)) {
        let opened = self.kernel.opened.lock().unwrap();
        opened.iter().filter_map(Weak::upgrade).for_each(|group| change(group.lock().unwrap()));
    }

    /// Lets `enabled` pass; `step` gives a group's running time and its counters' rises.
    fn advance(&mut self, enabled: u64, step: impl Fn(&Opened) -> (u64, [u64; 3])) -> Snapshot {
        self.each_group(|mut group| {
            let (running, rises) = step(&group);
            group.reading.enabled = group.reading.enabled.wrapping_add(enabled);
            group.reading.running = group.reading.running.wrapping_add(running);
            group
                .reading
                .values
                .iter_mut()
                .zip(rises)
                .for_each(|(v, rise)| *v = v.wrapping_add(rise));
        });
        self.collector.read()
    }
}

fn accept(_: &Attr, _: u32, _: bool) -> Option<Errno> {
    None
}

fn counts(report: &ScopeReport, event: usize) -> Vec<Option<u64>> {
    report.rows.iter().map(|row| row.counts[event]).collect()
}

fn statuses(snapshot: &Snapshot) -> Vec<Status> {
    snapshot.events().map(|(_, report)| report.state.status).collect()
}

#[test]
fn multiplexed_counts_are_scaled_and_summed_with_their_coverage() {
    let mut rig = Rig::new(Fixture::skylake(), "events: [r1]\nhost: {by: package}", accept);
    let snapshot = rig.advance(100, |group| (25, [u64::from(group.cpu) + 1; 3]));
    assert_eq!(counts(&snapshot.scopes[0], 0), [Some(12), Some(28)]);
    assert_eq!(counts(&snapshot.scopes[1], 0), [Some(40)]);
    assert_eq!(
        snapshot.scopes[0].rows.iter().next().unwrap().coverage,
        [Some(Coverage { enabled: 200, running: 50 })]
    );
}

#[test]
fn a_group_without_a_counter_has_no_series_and_is_starved() {
    let mut rig = Rig::new(Fixture::skylake(), "events: [r1]\ncpus: 0", accept);
    let all_counts =
        |s: &Snapshot| s.scopes.iter().flat_map(|scope| counts(scope, 0)).collect::<Vec<_>>();
    assert_eq!(all_counts(&rig.advance(10, |_| (0, [0; 3]))), [None, None]);
    assert_eq!(all_counts(&rig.advance(10, |_| (10, [5; 3]))), [Some(10), Some(10)]);

    let starved = rig.advance(2 * SECOND, |_| (0, [0; 3]));
    assert_eq!(all_counts(&starved), [None, None]);
    assert_eq!(statuses(&starved), [Status::Starved; 2]);

    let recovered = rig.advance(10, |_| (10, [5; 3]));
    assert_eq!(all_counts(&recovered), [Some(15), Some(15)]);
    assert_eq!(statuses(&recovered), [Status::Counting; 2]);
}

#[test]
fn one_starved_cpu_makes_an_event_partial() {
    let mut rig =
        Rig::new(Fixture::skylake(), "events: [r1]\ncpus: 0-1\ncgroups: {enabled: no}", accept);
    let snapshot =
        rig.advance(SECOND, |group| if group.cpu == 0 { (SECOND, [7; 3]) } else { (0, [0; 3]) });
    assert_eq!(counts(&snapshot.scopes[0], 0), [Some(7), None]);
    assert_eq!(statuses(&snapshot), [Status::Partial]);
}

const HOST_ONLY: &str = "cpus: 0\ncgroups: {enabled: no}";

#[test]
fn one_bad_event_leaves_the_rest_of_its_group_counting() {
    let yaml = format!("events: [{{group: [r1, r2, r3]}}]\n{HOST_ONLY}");
    let mut rig = Rig::new(Fixture::skylake(), &yaml, |attr, _, _| {
        (attr.config[0] == 1).then_some(Errno::NOENT)
    });
    let snapshot = rig.advance(1, |group| (1, [group.attrs[0].config[0], 7, 0]));
    assert_eq!(statuses(&snapshot), [Status::Unsupported, Status::Counting, Status::Counting]);
    assert_eq!(snapshot.scopes[0].rows.iter().next().unwrap().counts, [None, Some(2), Some(7)]);
    assert_eq!(snapshot.scopes[0].groups[..], ["r2"]);
}

#[test]
fn a_group_that_the_kernel_rejects_is_split_where_meaning_allows() {
    // The planner sees four counters, and this kernel has room for three.
    let start = |events| {
        let yaml = format!("events: [{events}]\n{HOST_ONLY}");
        Rig::new(Fixture::skylake(), &yaml, accept).advance(1, |_| (1, [1; 3]))
    };
    let split = start("r1, r2, {group: [r3, r4]}");
    assert_eq!(statuses(&split), [Status::Counting; 4]);
    assert_eq!(split.scopes[0].groups[..], ["r1", "r3"]);
    let whole = start("{group: [r1, r2, r3, r4]}");
    assert_eq!(statuses(&whole), [Status::Starved; 4]);
    assert!(
        whole.scopes[0].events[0]
            .state
            .reason
            .contains("needs 4 counters, and the kernel has room for 3")
    );
}

#[test]
fn a_group_that_stops_being_scheduled_is_split_and_keeps_its_totals() {
    let mut rig = Rig::new(Fixture::skylake(), "events: [r1, {group: [r2, r3]}]\ncpus: 0", accept);
    rig.advance(10, |_| (10, [5; 3]));
    rig.kernel.unpinned.set(1);
    let one_counter =
        |group: &Opened| if group.attrs.len() == 1 { (SECOND, [2; 3]) } else { (0, [0; 3]) };
    assert_eq!(statuses(&rig.advance(SECOND, one_counter)), [Status::Starved; 6]);
    let snapshot = rig.advance(SECOND, one_counter);
    assert_eq!(statuses(&snapshot), [Status::Counting, Status::Starved, Status::Starved].repeat(2));
    assert_eq!([0, 1].map(|scope| counts(&snapshot.scopes[scope], 0)), [[Some(7)]; 2]);

    rig.kernel.unpinned.set(3);
    rig.collector.next_retry = Instant::now();
    rig.collector.read();
    let snapshot = rig.advance(10, |_| (10, [1; 3]));
    assert_eq!([0, 1].map(|scope| counts(&snapshot.scopes[scope], 2)), [[Some(6)]; 2]);
}

#[test]
fn cpus_that_come_later_are_counted_and_the_others_go_on() {
    let online = |fixture: &Fixture, list| fixture.write("sys/devices/system/cpu/online", list);
    let fixture = Fixture::skylake();
    online(&fixture, "0,2");
    let mut rig = Rig::new(fixture, "events: [cs]", accept);
    let mut step = |list: &'static str| {
        online(&rig.fixture, list);
        if rig.collector.scopes.known_cpus.to_string() != list {
            rig.collector.plan_anew("a test");
        }
        // The readings of a new plan find the scripted time at a stand, and open the host's anew.
        let snapshot = rig.advance(1, |_| (1, [1; 3]));
        let rows = snapshot.scopes[0].rows.iter();
        let series =
            rows.filter_map(|row| Some(format!("{}={}", row.labels().next()?.1, row.counts[0]?)));
        (series.collect::<Vec<_>>().join(" "), counts(&snapshot.scopes[1], 0)[0].unwrap())
    };
    assert_eq!(step("0,2"), ("0=1 2=1".into(), 2));
    assert_eq!(step("0,1500"), ("0=2 1500=1".into(), 4));
    assert_eq!(step("0,2,1500"), ("0=3 2=2 1500=2".into(), 7));
}

#[test]
fn cycles_that_stay_at_zero_are_not_called_counting() {
    let mut rig = Rig::new(Fixture::skylake(), "events: [cycles, branch-misses]\ncpus: 0", accept);
    let mut step = |time, rise| {
        let snapshot = rig.advance(time, |_| (time, [rise, 0, 0]));
        let cycles = [0, 1].map(|scope| counts(&snapshot.scopes[scope], 0)[0]);
        assert_eq!(counts(&snapshot.scopes[0], 1), [Some(0)], "another event may truly be rare");
        (statuses(&snapshot)[0], statuses(&snapshot)[2], cycles)
    };
    let (failed, counting) = (Status::Failed, Status::Counting);
    assert_eq!(step(10, 0), (failed, failed, [None; 2]));
    assert_eq!(step(10, 9), (counting, counting, [Some(9); 2]));
    assert_eq!(step(10, 0), (counting, counting, [Some(9); 2]));
    assert_eq!(step(SECOND, 0), (failed, failed, [None; 2]));
}

#[test]
fn a_cpu_or_cgroup_that_refuses_is_reported_with_the_remedy() {
    let refuse: Refusal = |_, cpu, in_cgroup| match (cpu, in_cgroup) {
        (_, true) => Some(Errno::NOENT),
        (1, _) => Some(Errno::MFILE),
        _ => None,
    };
    let snapshot = Rig::new(Fixture::skylake(), "events: [cs]", refuse).advance(1, |_| (1, [1; 3]));
    assert_eq!(statuses(&snapshot), [Status::Partial, Status::Failed]);
    assert_eq!(counts(&snapshot.scopes[0], 0), [Some(1), None, Some(1), Some(1)]);
    assert!(snapshot.scopes[0].events[0].state.reason.contains("raise the hard limit"));
    assert!(snapshot.scopes[1].events[0].state.reason.contains("cgroup.subtree_control"));
    assert_eq!(snapshot.cgroups.unwrap().count(CgroupState::Dropped), 1);
}

#[test]
fn stopped_groups_are_reopened_and_keep_their_totals() {
    let mut rig = Rig::new(Fixture::skylake(), "events: [r1]\ncpus: 0", accept);
    rig.advance(10, |_| (10, [5; 3]));
    // As when a CPU goes offline: groups break up, and lone counters freeze without an error.
    rig.each_group(|mut group| group.is_broken = group.attrs.len() > 1);
    assert_eq!(rig.advance(0, |_| (0, [0; 3])).read_errors, 1);
    let is_new = |group: &Opened| group.reading.enabled == 0;
    let snapshot = rig.advance(10, |group| (10, [if is_new(group) { 2 } else { 0 }; 3]));
    assert_eq!([counts(&snapshot.scopes[0], 0), counts(&snapshot.scopes[1], 0)], [[Some(7)]; 2]);
}

#[test]
fn core_types_are_labelled_for_the_host_and_summed_for_a_cgroup() {
    let mut rig = Rig::new(
        Fixture::alder_lake(),
        "events: [r1, cpu_core/event=2/]\nhost: {by: host}",
        accept,
    );
    let snapshot = rig
        .advance(1, |group| (1, [if group.in_cgroup { 1 } else { group.attrs[0].kind.into() }; 3]));
    assert_eq!(
        snapshot.scopes[0].rows.iter().next().unwrap().labels().collect::<Vec<_>>(),
        [("core_type", "cpu_atom")]
    );
    assert_eq!(counts(&snapshot.scopes[0], 0), [Some(20), Some(8)]);
    assert_eq!(snapshot.scopes[1].rows.iter().next().unwrap().counts, [Some(4), Some(2)]);
    assert_eq!(statuses(&snapshot)[..2], [Status::Counting, Status::Partial]);
}

#[test]
fn uncore_counts_are_published_per_package_in_base_units() {
    let fixture = Fixture::skylake().with_memory_controllers();
    let snapshot =
        Rig::new(fixture, "events: [imc/cas_count_read/]", accept).advance(1, |_| (1, [3; 3]));
    let report = crate::metrics::Report {
        snapshot: snapshot.into(),
        service: Service::default(),
        process: None,
    };
    let family = crate::metrics::families(&report).remove(0);
    assert_eq!(family.name, "pmu_uncore_imc_cas_count_read_bytes");
    let series: Vec<_> = family.series.collect();
    assert_eq!((series.len(), series[1].value), (4, crate::metrics::Value::Real(192.0)));
    assert_eq!(Vec::from_iter(series[1].labels()), [("pmu", "uncore_imc_0"), ("package", "1")]);
}

#[test]
fn time_on_one_type_of_core_does_not_lower_a_cgroups_coverage_on_the_other() {
    let mut rig = Rig::new(Fixture::alder_lake(), "events: [r1]\nhost: {enabled: no}", accept);
    rig.each_group(|mut group| {
        let time = if group.cpu == 0 { 100 } else { 0 };
        (group.reading.enabled, group.reading.running, group.reading.values[0]) =
            (time, time, time);
    });
    let snapshot = rig.collector.read();
    let row = snapshot.scopes[0].rows.iter().next().unwrap();
    assert_eq!(
        (row.counts[0], row.coverage[0]),
        (Some(100), Some(Coverage { enabled: 100, running: 100 }))
    );
}

#[test]
fn a_denial_names_the_privilege_that_this_kernel_wants() {
    let reason = |paranoid, perfmon, errno| {
        let privileges = Privileges { perfmon, ..Default::default() };
        let circumstances =
            Circumstances { paranoid: Some(paranoid), privileges, ..Default::default() };
        circumstances.explain(errno, PmuClass::Software).reason
    };
    assert!(reason(2, false, Errno::ACCESS).contains("grant CAP_PERFMON"));
    assert!(reason(3, true, Errno::ACCESS).contains("grant CAP_SYS_ADMIN"));
    assert!(reason(2, true, Errno::PERM).contains("seccomp"));
}

/// Counts `r1 - r2` on one CPU.
fn difference() -> Rig {
    Rig::with_changed_plan(Fixture::skylake(), "events: [r1]\ncpus: 0", accept, |plan| {
        let subtracted = Term { weight: -1, ..Term::new("r2", Attr::new(TYPE_RAW, 2)) };
        plan.groups.iter_mut().for_each(|g| g.members[0].encoding.terms.push(subtracted.clone()));
    })
}

#[test]
fn a_difference_that_dips_holds_until_it_has_caught_up() {
    let mut rig = difference();
    let step =
        |[a, b]: [u64; 2]| counts(&rig.advance(1, |_| (1, [a, b, 0])).scopes[0], 0)[0].unwrap();
    assert_eq!([[0, 1], [11, 0], [0, 4], [3, 0], [3, 0]].map(step), [0, 10, 10, 10, 12]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]
    #[test]
    fn no_readings_lower_a_counter(
        steps in prop::collection::vec((prop::array::uniform4(prop_oneof![0..4u64, 0..3 * SECOND, any::<u64>()]), 0..8u8), 1..40)
    ) {
        let mut rig = difference();
        let mut highest = [0; 2];
        for ([enabled, running, added, subtracted], breaks) in steps {
            rig.each_group(|mut group| group.is_broken = breaks == 0);
            let snapshot = rig.advance(enabled, |_| (running, [added, subtracted, 0]));
            for (scope, highest) in snapshot.scopes.iter().zip(&mut highest) {
                let count = counts(scope, 0)[0].unwrap_or(*highest);
                prop_assert!(count >= *highest);
                *highest = count;
            }
        }
    }
}

#[test]
fn series_that_one_plan_lacks_go_on_under_the_next() {
    // Alone, the parked group leaves the plan without a cgroup scope.
    for events in ["[{group: [r2, r3]}]", "[{group: [r2, r3]}, cs]"] {
        let mut rig = Rig::new(Fixture::skylake(), &format!("events: {events}\ncpus: 0"), accept);
        rig.advance(10, |_| (10, [5; 3]));
        rig.kernel.unpinned.set(1);
        rig.collector.plan_anew("a test");
        assert_eq!(statuses(&rig.advance(1, |_| (1, [1; 3])))[0], Status::Starved);

        rig.kernel.unpinned.set(3);
        rig.collector.plan_anew("a test");
        for scope in &rig.advance(10, |_| (10, [1; 3])).scopes {
            assert_eq!(counts(scope, 0), [Some(6)], "{events}");
            let time = scope.rows.iter().next().unwrap().coverage[0].unwrap();
            assert_eq!((time.enabled, time.running), (20, 20), "{events}");
        }
    }
}

/// Stands for a BPF map that was full this often.
struct Losing(u64);

impl engine::Meter for Losing {
    fn engine(&self) -> Engine {
        Engine::Bpf
    }

    fn counts_by_cpu(&self) -> bool {
        false
    }

    fn open(
        &mut self,
        _: &std::path::Path,
        _: u64,
        _: &mut subject::Subject,
        _: &Layout,
        _: &Environment,
    ) -> Result<bool, Errno> {
        Ok(true)
    }

    fn start_reading(
        &mut self,
        _: &Layout,
        _: &Environment,
        _: &mut [survey::GroupSurvey],
        _: &mut u64,
    ) -> CpuList {
        CpuList::default()
    }

    fn mishaps(&self) -> Option<Mishaps> {
        Some(Mishaps { map_full: self.0, missed_switches: 2 * self.0 })
    }
}

#[test]
fn losses_to_a_full_map_add_up_over_plans() {
    let mut rig = Rig::new(Fixture::skylake(), "events: [cs]", accept);
    for (lost, total) in [(3, 3), (0, 3), (2, 5)] {
        rig.collector.scopes.cgroups.as_mut().unwrap().meter = Box::new(Losing(lost));
        let expected = Mishaps { map_full: total, missed_switches: 2 * total };
        assert_eq!(rig.collector.read().cgroups.unwrap().mishaps, Some(expected));
        rig.collector.plan_anew("a test");
    }
}
