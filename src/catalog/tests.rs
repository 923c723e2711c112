use super::*;
use crate::model::*;
use crate::testing::{Fixture, seeded};
use proptest::prelude::*;

fn attr(catalog: &Catalog, name: &str) -> (u32, u64, u64) {
    let attr = catalog.resolve(name).unwrap().targets[0].encoding.as_ref().unwrap().terms[0].attr;
    (attr.kind, attr.config[0], attr.config[1])
}

fn lacking(catalog: &Catalog, name: &str) -> String {
    catalog.resolve(name).unwrap().targets[0].encoding.clone().unwrap_err().reason
}

#[test]
fn generic_events_have_the_kernels_numbers() {
    use perf_event_open_sys::bindings::*;
    let catalog = Fixture::skylake().catalog();
    let cache = |cache: u32, operation: u32, result: u32| cache | operation << 8 | result << 16;
    let miss = PERF_COUNT_HW_CACHE_RESULT_MISS;
    for (name, kind, config) in [
        ("bus_cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES),
        ("CACHE-MISSES", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES),
        ("perf::PERF_COUNT_SW_PAGE_FAULTS_MIN", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN),
        ("task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK),
        ("cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES),
        ("major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ),
        ("cgroup-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CGROUP_SWITCHES),
        ("L1-dcache-load-misses", PERF_TYPE_HW_CACHE, cache(PERF_COUNT_HW_CACHE_L1D, 0, miss)),
        ("l1d-write-miss", PERF_TYPE_HW_CACHE, cache(PERF_COUNT_HW_CACHE_L1D, 1, miss)),
        ("d-tlb-misses", PERF_TYPE_HW_CACHE, cache(PERF_COUNT_HW_CACHE_DTLB, 0, miss)),
        ("node-prefetches", PERF_TYPE_HW_CACHE, cache(PERF_COUNT_HW_CACHE_NODE, 2, 0)),
    ] {
        assert_eq!(attr(&catalog, name), (kind, config.into(), 0), "{name}");
    }
}

#[test]
fn sysfs_forms_use_the_pmus_formats() {
    let catalog = Fixture::skylake().catalog();
    assert_eq!(attr(&catalog, "cpu/event=0xc0,umask=0x1,inv,cmask=2/"), (4, 0x28001c0, 0));
    assert_eq!(attr(&catalog, "CPU/ldlat=30, Mem_Loads,name=mine/u"), (4, 0x1cd, 30));
    assert_eq!(attr(&catalog, "cpu/config=0x1234/"), (4, 0x1234, 0));
    assert_eq!(attr(&catalog, "cpu/r1c2/"), attr(&catalog, "r0x1C2"));
    assert_eq!(attr(&catalog, "software/config=2/"), attr(&catalog, "page-faults"));
    let amd = Fixture::new("AuthenticAMD-25-1").catalog();
    assert_eq!(attr(&amd, "cpu/event=0x18e,umask=0x1f/"), (4, 0x1_0000_1f8e, 0));
}

#[test]
fn what_this_host_lacks_is_a_status() {
    let fixture = Fixture::skylake().with_memory_controllers();
    assert!(lacking(&fixture.catalog(), "sched:sched_switch").contains("mount -t tracefs"));
    fixture.write("sys/kernel/tracing/events/sched/sched_switch/id", "317");
    let catalog = fixture.catalog();
    assert_eq!(attr(&catalog, "SCHED:sched-switch"), (2, 317, 0));
    for (name, cause) in [
        ("sched:sched_swich", "did you mean sched:sched_switch?"),
        ("cpu/event=0x1c0/", "event is at most 0xff"),
        ("cpu/evnt=1/", "has no term evnt; did you mean event?"),
        ("cpu/no-such/", "has no event or term no-such"),
        ("power/energy-pkg/", "this host has no PMU power"),
        ("task-clock:u", "cannot tell user from kernel"),
        ("uncore_imc/cas_count_read/k", "cannot tell user from kernel"),
    ] {
        assert!(lacking(&catalog, name).contains(cause), "{}", lacking(&catalog, name));
    }
}

#[test]
fn an_arm_event_that_would_open_and_read_zero_is_unsupported() {
    let catalog = Fixture::neoverse_n1().catalog();
    assert_eq!(attr(&catalog, "r8"), (8, 8, 0));
    assert_eq!(attr(&catalog, "armv8_pmuv3/inst_retired/"), (8, 8, 0));
    assert!(lacking(&catalog, "r3").contains("does not implement"));
    assert!(lacking(&catalog, "armv8/event=3/").contains("does not implement"));
}

#[test]
fn malformed_and_unknown_names_are_errors() {
    let catalog = Fixture::skylake().catalog();
    for (name, cause) in [
        ("page-fualts", "did you mean page-faults"),
        ("cycles:p", "takes the modifiers :u and :k"),
        ("cycles:u=0", "no privilege level"),
        ("cpu/event=0xc0", "lacks its closing `/`"),
        ("cpu/event=zz/", "not of the form"),
        ("cpu/event=1/pp", "only u and k"),
        ("iTLB-stores", "no CPU has"),
        ("../../etc:passwd", "only u and k"),
        ("cycles\u{1b}[2J", "in no event's name"),
        ("", "does not start with"),
        ("_/_/", "no letter or digit"),
        ("_/_/u", "no letter or digit"),
        ("_:u", "no letter or digit"),
    ] {
        let error = catalog.resolve(name).unwrap_err();
        assert!(error.contains(cause), "{name}: {error}");
    }
}

#[test]
fn metric_names_follow_the_event_not_its_alias() {
    let catalog = Fixture::skylake().with_memory_controllers().catalog();
    for (name, metric) in [
        ("CPU-CYCLES", "cycles"),
        ("faults:k", "page_faults_kernel"),
        ("cycles:u:k", "cycles"),
        ("task-clock", "task_clock_seconds"),
        ("l1d-loads", "l1_dcache_loads"),
        ("sched:sched_switch", "sched_sched_switch"),
        ("cpu/event=0xc0,umask=0x1/u", "cpu_event_0xc0_umask_0x1_user"),
        ("uncore_imc/cas_count_read/", "uncore_imc_cas_count_read_bytes"),
    ] {
        assert_eq!(catalog.resolve(name).unwrap().metric, metric);
    }
}

#[test]
fn each_core_type_is_addressed_by_its_own_pmu() {
    let event = Fixture::alder_lake().catalog().resolve("bus-cycles").unwrap();
    let config = |target: &Target| target.encoding.as_ref().unwrap().terms[0].attr.config[0];
    let targets: Vec<_> = event.targets.iter().map(|t| (t.pmu.as_str(), config(t))).collect();
    assert_eq!(targets, [("cpu_atom", 10 << 32 | 6), ("cpu_core", 4 << 32 | 6)]);
}

#[test]
fn any_text_gives_an_error_or_a_usable_metric_name() {
    let catalog = Fixture::skylake().catalog();
    let pieces = "(cpu|cycles|r1|0x|event|INST_RETIRED|ANY_P|skx|[ukcie1]|[-_:/=,. ]|::|\\PC){0,8}";
    proptest!(seeded(), |(name in pieces)| {
        if let Ok(Event { metric, .. }) = catalog.resolve(&name) {
            prop_assert!(!metric.is_empty() && text::snake_case(&metric) == metric);
        }
    });
}

#[test]
fn a_scale_that_leaves_no_finite_count_is_a_status() {
    let with = |scale, unit| {
        let files = [("events/e", "config=1"), ("events/e.scale", scale), ("events/e.unit", unit)];
        Fixture::skylake().pmu("box", 20, &files).catalog()
    };
    assert_eq!(with("0.5", "Joules").resolve("box/e/").unwrap().unit.counts_per_unit, 2.0);
    for (scale, unit) in [("1e308", "MiB"), ("1e-307", "ns"), ("0,5", "Joules"), ("-1", "")] {
        assert!(lacking(&with(scale, unit), "box/e/").contains("events/e.scale"), "{scale}");
    }
}
