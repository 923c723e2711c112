use super::{aliases, metrics};
use crate::catalog::cpu_type::CPU_TYPES;
use crate::catalog::tests::{assert_codes, departure, lacking};
use crate::catalog::{data, modifiers, name_term_hints, set_members, set_names};
use crate::model::Mode;
use crate::testing::{Fixture, catalog_of, codes};

/// The error, or else the reason why the event cannot be counted.
fn assert_refused(cases: &[(&str, &str, &str)]) {
    for (cpu, name, cause) in cases {
        let reason = codes(&catalog_of(cpu), name).expect_err(name);
        assert!(reason.contains(cause), "{cpu} {name}: {reason}");
    }
}

#[test]
fn toplevs_modifiers_set_their_fields() {
    assert_codes(&[
        ("skx", "ICACHE_16B.IFDATA_STALL:c1:e1", "0x1040480"),
        ("skx", "UOPS_ISSUED.ANY:c1:i1", "0x180010e"),
        ("skx", "UOPS_ISSUED:ANY:e=1:c2", "0x204010e"),
        ("skx", "UOPS_ISSUED.ANY:cmask=0x10:amt1", "0x1020010e"),
        ("skx", "UOPS_ISSUED.STALL_CYCLES:c0:i0", "0x10e"),
        ("skx", "FP_ARITH_INST_RETIRED.128B_PACKED_DOUBLE:u0xfc", "0xfcc7"),
        ("skx", "CPU_CLK_UNHALTED.THREAD_P:tx:cp", "0x30000003c"),
        ("skx", "cpu/event=0x0e,umask=1/:c1", "0x100010e"),
        ("skx", "r10e:c1", "0x100010e"),
        ("spr", "EXE_ACTIVITY.3_PORTS_UTIL:u0x80", "0x80a6"),
        ("spr", "OCR.DEMAND_RFO.L3_MISS:ocr_msr_val=0x103b800002", "0x12a:0x103b800002"),
        ("spr", "FRONTEND_RETIRED.L2_MISS:config1=0x12", "0x1c6:0x12"),
        ("lunarlake", "cpu_core/IDQ.DSB_UOPS/:c8:i1:eq1", "0x1008800879"),
        ("zen4", "ex_ret_ops:c4:i1", "0x48000c1"),
        ("clx", "OFFCORE_RESPONSE:request=DEMAND_RFO:response=ANY_RESPONSE", "0x1b7:0x10002"),
    ]);
}

#[test]
fn a_modifier_that_cannot_be_honoured_is_refused_with_its_cause() {
    assert_refused(&[
        ("gnr", "FRONTEND_RETIRED.L2_MISS:retire_latency", "sampled and not counted"),
        ("gnr", "FRONTEND_RETIRED.L2_MISS:R", "sampled and not counted"),
        ("skx", "cycles:I", "idle time"),
        ("skx", "UOPS_ISSUED:ANY:ppI", "idle time"),
        ("skx", "cycles:pph", "hypervisor's privilege level"),
        ("skx", "cycles:c1", "cycles is not one"),
        ("skx", "page-faults:e1", "page-faults is not one"),
        ("skx", "UOPS_ISSUED.ANY:c256", ":c256 is at most 0xff"),
        ("skx", "UOPS_ISSUED.ANY:c1:c=2", ":c=2 contradicts :c1"),
        ("skx", "UOPS_ISSUED.ANY:eq1", "nothing that :eq1 could set"),
        ("skx", "UOPS_ISSUED.ANY:config1=5", "no second register"),
        ("skx", "UOPS_ISSUED.ANY:pppp", "no unit mask pppp"),
        ("skx", "OFFCORE_RESPONSE_0_OPTIONS:MATCH0=0x1", "counts nothing without"),
        ("spr", "PERF_METRICS.RETIRING:c1", "fixed counter"),
        ("zen4", "ex_ret_ops:amt1", "nothing that :amt1 could set"),
        ("neoverse-n1", "L2D_CACHE_REFILL:c1", "nothing that :c1 could set"),
        ("skx", "UOPS_ISSUED_ANY:c=256", "from 0 to 255"),
        ("spr", "UOPS_ISSUED.ANY:amt1", "nothing that :amt1 could set"),
        ("skx", "CAS_COUNT_RD:MBOX0C1", "counter of one unit"),
        ("skx", "TEMP_CORE", "not an event"),
        ("zen4", "MERGE", "leave it out"),
    ]);
}

#[test]
fn a_modifier_that_means_nothing_to_counting_changes_nothing() {
    let catalog = Fixture::sapphire_rapids().catalog();
    for (written, plain) in [
        ("cycles:ppp", "cycles"),
        ("cycles:P", "cycles"),
        ("cycles:upp", "cycles:u"),
        ("cycles:pkH", "cycles:kH"),
        ("instructions:S:D", "instructions"),
        ("cycles:e", "cycles"),
        ("page-faults:period=1", "page-faults"),
        ("r1c2:pp", "r1c2"),
        ("cpu/event=0x3c/ppp", "cpu/event=0x3c/"),
        ("cpu/event=0x3c/upp", "cpu/event=0x3c/u"),
        ("cpu/event=0x3c,percore=1/:S", "cpu/event=0x3c/"),
        ("MEM_LOAD_RETIRED.L3_MISS:P", "MEM_LOAD_RETIRED.L3_MISS"),
        ("spr::UOPS_ISSUED:ANY:c=1:precise=2:i", "spr::UOPS_ISSUED:ANY:c=1:i"),
        ("TOPDOWN.SLOTS:percore", "TOPDOWN.SLOTS"),
        ("TOPDOWN.SLOTS:perf_metrics", "TOPDOWN.SLOTS"),
        ("INST_RETIRED.ANY_P:SUP", "INST_RETIRED.ANY_P:k"),
        ("BR_INST_RETIRED.FAR_BRANCH:USER", "BR_INST_RETIRED.FAR_BRANCH:u"),
        ("UOPS_ISSUED_ANY:PMC0:KERNEL", "UOPS_ISSUED_ANY"),
        ("INSTR_RETIRED_ANY:FIXC0", "instructions"),
        ("CPU_CLK_UNHALTED_CORE:u", "cycles:u"),
        ("PERF_METRICS.RETIRING", "topdown-retiring"),
        ("PWR_PKG_ENERGY:PWR0", "energy-package-joules"),
        ("APERF", "msr/aperf/"),
        ("MAX_CPU_CLOCK", "msr/mperf/"),
    ] {
        let (mut event, expected) =
            (catalog.resolve(written).unwrap(), catalog.resolve(plain).unwrap());
        assert_eq!(std::mem::replace(&mut event.input, plain.into()), written);
        assert_eq!(event, expected, "{written}");
    }
}

#[test]
fn a_modifier_that_changes_the_count_is_in_the_metrics_name() {
    let event = catalog_of("spr").resolve("UOPS_RETIRED.MS:c1:SUP:e1:ppp").unwrap();
    assert_eq!((&*event.metric, event.mode), ("uops_retired_ms_c1_e1_kernel", Mode::Kernel));
}

#[test]
fn a_mask_or_a_tracepoint_that_is_spelt_like_a_modifier_keeps_its_meaning() {
    assert_codes(&[
        ("sandybridge", "L2_LINES_IN:S", "0x2f1"),
        ("sandybridge", "L2_LINES_IN:S:ppp", "0x2f1"),
        ("sandybridge", "L2_LINES_IN:c1:S", "0x10002f1"),
        ("spr", "CPU_CLK_UNHALTED:C01", "0x10ec"),
    ]);
    // Counting the default mask instead would be another event.
    assert_refused(&[
        ("skx", "L2_LINES_IN:S", "no unit mask S"),
        ("skx", "CPU_CLK_UNHALTED:C01", "no unit mask C01"),
        ("skx", "UOPS_ISSUED:DP", "no unit mask DP"),
    ]);
    let fixture = Fixture::skylake();
    for (name, id) in [("probe/c1", "301"), ("mine/user", "302")] {
        fixture.write(&format!("sys/kernel/tracing/events/{name}/id"), id);
    }
    let catalog = fixture.catalog();
    for (name, id) in [("probe:c1", "0x12d"), ("mine:user:ppp", "0x12e")] {
        assert_eq!(codes(&catalog, name).as_deref(), Ok(id), "{name}");
    }
    assert_eq!(catalog.resolve("absent:kernel").unwrap().metric, "absent_kernel");
}

#[test]
fn no_built_in_mask_is_taken_for_a_modifier() {
    let mut checked = 0;
    for cpu in CPU_TYPES.iter().filter(|cpu| cpu.is_known()) {
        let catalog = catalog_of(cpu.name);
        for name in catalog.cores.iter().flat_map(|core| core.natives.names()) {
            let mask = name.split_once([':', '.']).map_or("", |(_, mask)| mask);
            assert!(aliases::alias(&name).is_none(), "{name}");
            if modifiers::of_other_tools(mask, false).is_some() {
                let name = name.replace('.', ":");
                assert_eq!(catalog.parse(&name).unwrap().text, name, "{}", cpu.name);
                checked += 1;
            }
        }
    }
    assert!(checked > 20);
}

#[test]
fn likwids_names_have_likwids_codes() {
    assert_codes(&[
        // The vendor's names.
        ("skx", "FP_ARITH_INST_RETIRED_SCALAR_DOUBLE", "0x1c7"),
        ("skx", "FRONTEND_RETIRED_ITLB_MISS", "0x1c6:0x14"),
        ("alderlake", "BR_INST_RETIRED_COND", "0x11c4, 0x7ec4"),
        // Its own names.
        ("skx", "CPU_CLOCK_UNHALTED_TOTAL_CYCLES", "0x280003c"),
        ("skx", "UOPS_ISSUED_CORE_STALL_CYCLES", "0x1a0010e"),
        ("haswellx", "OFFCORE_RESPONSE_0_LOCAL_DRAM", "0x1b7:0x600408fff"),
        ("zen4", "RETIRED_SSE_AVX_FLOPS_ALL", "0x1f03"),
        // The vendor's names with other codes.
        ("skx", "UOPS_RETIRED_STALL_CYCLES", "0x18001c2"),
        ("skx", "ARITH_DIVIDER_ACTIVE", "0x114"),
        // Names that are libpfm4's or portable too.
        ("bonnell", "BR_INST_DECODED", "0x1e0"),
        ("bonnell", "likwid::BR_INST_DECODED", "0xe0"),
        ("spr", "likwid::TOPDOWN_BACKEND_BOUND_SLOTS", "0x2a4"),
        // Its options, and ours.
        ("skx", "UOPS_ISSUED_STALL_CYCLES:PMC3:EDGEDETECT", "0x184010e"),
        ("skx", "UOPS_ISSUED_ANY:THRESHOLD=0x2:INVERT:ANYTHREAD", "0x2a0010e"),
        ("skx", "UOPS_ISSUED_ANY:c=2:i", "0x280010e"),
        (
            "jaketown",
            "OFFCORE_RESPONSE_1_OPTIONS:MATCH0=0x0081:MATCH1=0x3fffc0",
            "0x1bb:0x3fffc00081",
        ),
        ("spr", "OFFCORE_RESPONSE_1_OPTIONS:MATCH0=0x1:MATCH1=0x1", "0x12b:0x10001"),
        ("westmereex", "OFFCORE_RESPONSE_0_OPTIONS:MATCH0=0xff:MATCH1=0x40", "0x1b7:0x40ff"),
        // Its top-down metrics.
        ("icx", "BACKEND_BOUND", "0x8300"),
        ("spr", "MEM_BOUND", "0x8700"),
        ("spr", "BR_MISPREDICT", "0x8500"),
        ("spr", "PERF_METRICS.HEAVY_OPERATIONS", "0x8400"),
    ]);
    let catalog = catalog_of("skx");
    let reason = departure(&catalog, "UOPS_RETIRED_STALL_CYCLES").unwrap();
    assert!(reason.contains("0x18002c2; UOPS_RETIRED.STALL_CYCLES counts that"), "{reason}");
    assert_eq!(departure(&catalog, "UOPS_ISSUED_ANY"), None);
    assert!(departure(&catalog, "MEM_TRANS_RETIRED_LOAD_LATENCY_GT_4").unwrap().contains("sample"));
}

#[test]
fn uncore_names_keep_their_own_modifiers() {
    assert_codes(&[
        ("skx", "CAS_COUNT_RD", "0x304"),
        ("skx", "UNC_M_CAS_COUNT.RD:ppp", "0x304"),
        ("skx", "UNC_CHA_TOR_INSERTS.IA_MISS:filter1=0x40433", "0x2135:0x4043300000000"),
        (
            "haswellx",
            "UNC_C_TOR_OCCUPANCY.MISS_OPCODE:opc=0x182:c1",
            "0x1000336:0x1820000000000000",
        ),
        ("skx", "UNCORE_CLOCK:UBOXFIX", "0xff"),
        ("nehalem", "UNC_L3_HITS_ANY:UPMC0", "0x308"),
        ("bulldozer", "UNC_CPU_TO_DRAM_LOCAL_TO_1", "0x1000002e0"),
        ("zen4", "L3_LOOKUP_STATE_MISS:CPMC1", "0x104"),
    ]);
}

#[test]
fn likwids_name_for_another_cpu_is_a_status() {
    for (cpu, name) in [
        ("zen4", "FP_ARITH_INST_RETIRED_SCALAR_DOUBLE"),
        ("skx", "RETIRED_SSE_AVX_FLOPS_ALL"),
        ("skx", "UNC_CPU_TO_DRAM_LOCAL_TO_1"),
        ("neoverse-n1", "UOPS_ISSUED_USED_CYCLES:EDGEDETECT"),
    ] {
        let reason = lacking(&catalog_of(cpu), name);
        assert!(reason.contains("; it exists on "), "{name}: {reason}");
    }
    // An underscore stands for a dot only before a real mask.
    for name in ["UOPS_ISSUED_1", "UOPS_ISSUED_I"] {
        assert!(catalog_of("skx").resolve(name).unwrap_err().contains("no CPU has"), "{name}");
    }
}

#[test]
fn a_metric_says_what_to_use() {
    assert_refused(&[
        (
            "spr",
            "tma_memory_bound",
            "`set: topdown-l2` or its event topdown-memory-bound-slots, for the ratio memory_bound",
        ),
        ("zen4", "backend_bound", "one of perf's metrics, not an event; use `set: topdown`"),
        ("spr", "Frontend_Bound", "for the ratio frontend_bound"),
        (
            "spr",
            "TopdownL2:u",
            "one of perf's groups of metrics, not an event; use `set: topdown-l2`",
        ),
        ("spr", "FLOPS_DP", "one of likwid's groups of metrics, not an event; use `set: flops`"),
        ("spr", "MEM", "`set: memory-bandwidth`"),
        ("spr", "tma_mem_latency", "a part of tma_memory_bound, so start with `set: topdown-l2`"),
        ("spr", "CLOCK", "use the events cycles, ref-cycles"),
        ("spr", "smi_cycles", "not an event; no set stands for it"),
        ("spr", "topdown-l2", "is a set, not an event"),
    ]);
}

#[test]
fn another_tools_group_is_a_set() {
    let members = |name| set_members(name).map(Vec::from_iter);
    for (theirs, ours) in [
        ("TopdownL1", "topdown"),
        ("TopdownL2", "topdown-l2"),
        ("PipelineL2", "topdown-l2"),
        ("MEM", "memory-bandwidth"),
        ("flops_dp", "flops"),
    ] {
        assert_eq!(members(theirs).unwrap(), members(ours).unwrap());
    }
    let both = [members("flops").unwrap(), members("memory-bandwidth").unwrap()].concat();
    assert_eq!(members("MEM_DP").unwrap(), both);
    assert_eq!(members("CLOCK").unwrap(), ["cycles", "ref-cycles"]);
    assert!(members("TopdownL5").unwrap_err().contains("no set stands for it"));
    assert!(members("BACKEND_BOUND").is_err());
}

#[test]
fn every_metric_leads_to_something_that_exists() {
    let catalog = catalog_of("spr");
    let ratios = data::lines(include_str!("../../../data/ratios.txt"));
    let ratios: Vec<_> = ratios.map(|(_, line)| data::columns::<1>(line).0[0]).collect();
    let mut seen = std::collections::HashSet::new();
    for lead in metrics::leads() {
        assert!(data::list(lead.sets).all(|set| set_names().contains(&set)), "{}", lead.sets);
        assert!(data::list(lead.ratio).all(|ratio| ratios.contains(&ratio)), "{}", lead.ratio);
        for event in data::list(lead.events) {
            assert_eq!(catalog.resolve(event).unwrap().name, event);
        }
        for name in lead.names.split(' ') {
            assert!(metrics::known(name).is_some() && seen.insert(name), "{name}");
        }
    }
}

#[test]
fn perfs_name_term_keeps_its_metric_and_gets_a_hint() {
    let catalog = catalog_of("skx");
    let mut event = catalog.resolve("cpu/event=0xc0,name=Mine/u").unwrap();
    assert_eq!(event.metric, "cpu_event_0xc0_name_mine_user");
    let hint = name_term_hints([&event]).pop_first().unwrap();
    assert!(hint.ends_with(r#"write {event: "cpu/event=0xc0,name=Mine/u", name: mine}"#), "{hint}");
    event.metric = "mine".into();
    assert!(name_term_hints([&event, &catalog.resolve("cpu/event=0xc0/").unwrap()]).is_empty());
}

#[test]
fn a_space_beside_a_colon_changes_nothing() {
    let metric = |name| catalog_of("skx").resolve(name).unwrap().metric;
    assert_eq!(["cycles :p", "cycles:u :p"].map(metric), ["cycles", "cycles_user"]);
}
