use super::{ALL, aliases};
use crate::catalog::cpu_type::CPU_TYPES;
use crate::catalog::tests::{self, assert_codes, assert_errors, departure};
use crate::catalog::{Catalog, data};
use crate::model::{PmuClass, Unit};
use crate::testing::{Fixture, catalog_of, codes};

fn pmus(catalog: &Catalog, name: &str) -> Vec<String> {
    catalog.resolve(name).unwrap().targets.into_iter().map(|target| target.pmu).collect()
}

/// Why a name that does not stop the config is not counted.
fn lacking(catalog: &Catalog, name: &str) -> String {
    assert_eq!(catalog.resolve(name).unwrap().class(), PmuClass::Uncore, "{name}");
    tests::lacking(catalog, name)
}

#[test]
fn each_spelling_has_the_vendors_code() {
    assert_codes(&[
        ("skx", "UNC_M_CAS_COUNT.RD", "0x304"),
        ("skx", "unc_m_cas_count:rd", "0x304"),
        ("skx", "skx_unc_imc3::UNC_M_CAS_COUNT:WR:t=2:i", "0x2800c04"),
        ("skx", "uncore_imc_5/unc_m_cas_count:rd:e=1:t=1/", "0x1040304"),
        ("skx", "imc/UNC_M_CAS_COUNT.RD,thresh=1/", "0x1000304"),
        ("skx", "CAS_COUNT_RD", "0x304"),
        ("skx", "UNC_M_CLOCKTICKS_F", "0xff"),
        ("skx", "UNC_IIO_DATA_REQ_OF_CPU.MEM_READ.PART1", "0x702000000483"),
        ("skx", "UNC_UPI_TxL_HDR_MATCH.LOC", "0x200000004"),
        ("skx", "UNC_P_POWER_STATE_OCCUPANCY:CORES_C0:t=2:i", "0x42004080"),
        ("icx", "UNC_CHA_TOR_INSERTS.IA_MISS_DRD", "0xc817fe00000135"),
        ("icx", "UNC_CHA_TOR_OCCUPANCY.IA_MISS_DRD:c1", "0xc817fe01000136"),
        ("icx", "UNC_IIO_BANDWIDTH_IN.PART1_FREERUN", "0x21ff"),
        ("spr", "UNC_IIO_DATA_REQ_BY_CPU.PEER_WRITE.PART0", "0x70010000002c0"),
        ("spr", "CAS_COUNT_RD", "0xcf05"),
        ("gnr", "CAS_COUNT_SCH1_WR", "0xf006"),
        ("bdw_ep", "UNC_Q_RxL_FLITS_G1.DRS_DATA", "0x200802"),
        ("bdw_ep", "UNC_P_POWER_STATE_OCCUPANCY.CORES_C3", "0x8080"),
        ("bdw_ep", "bdx_unc_ha0::UNC_H_SNOOP_RESP:RSPI", "0x121"),
        ("nehalem", "UNC_QMC_WRITES_FULL_ANY", "0x72f"),
        ("skylake", "UNC_ARB_TRK_OCCUPANCY.DATA_READ:c1", "0x1000280"),
        ("alderlake", "UNC_MC1_WRCAS_COUNT_FREERUN", "0x30ff"),
        ("zen2", "DRAM_CHANNEL_7", "0x1000038c7"),
        ("zen3", "amd64_fam19h_zen3_l3::UNC_L3_REQUESTS", "0xff04"),
        ("zen4", "l3_xi_sampled_latency.dram_near", "0x303c000000001ac"),
        ("zen4", "df/local_processor_read_data_beats_cs0/", "0x700fe1f"),
        ("zen4", "l3/event=4,umask=1/", "0x104"),
        ("zen5", "CAS_CMD_WR", "0x20a"),
        ("graviton3", "hnf_cache_miss", "0x10005"),
        ("kunpeng920", "hisi_sccl3_ddrc2::flux_rd", "0x1"),
        ("kunpeng920", "sdir-hit", "0x42"),
        ("thunderx2", "tx2_dmc1::UNC_DMC_READS", "0xf"),
    ]);
}

#[test]
fn filters_reach_the_register_that_the_kernel_reads() {
    assert_codes(&[
        ("skx", "UNC_CHA_TOR_INSERTS.IA_MISS_DRD", "0x2135:0x4043300000000"),
        ("skx", "UNC_CHA_TOR_INSERTS.IA_MISS:filter1=0x40432", "0x2135:0x4043200000000"),
        ("skx", "UNC_CHA_TOR_INSERTS.IA_MISS", "0x2135:0x3b00000000"),
        (
            "skx",
            "cha/UNC_CHA_TOR_INSERTS.IA_MISS,filter_opc0=0x202,filter_loc/",
            "0x2135:0x4040200000000",
        ),
        ("skx", "LLC_LOOKUP_DATA_READ", "0x334:0x7fe0000"),
        ("clx", "LLC_MISSES.UNCACHEABLE", "0x2135:0x40e3300000000"),
        ("hsw_ep", "UNC_C_TOR_INSERTS.MISS_OPCODE:opc=0x182", "0x335:0x1820000000000000"),
        ("hsw_ep", "UNC_C_TOR_INSERTS:OPCODE:OPC_DRD", "0x135:0x1820000000000000"),
        ("hsw_ep", "UNC_C_TOR_INSERTS.OPCODE:opc=0x1c8:tid=0x3e", "0x80135:0x1c8000000000003e"),
        ("hsw_ep", "LLC_LOOKUP_ANY:STATE=0x1", "0x1134:0x20000"),
        ("jaketown", "UNC_C_TOR_OCCUPANCY.MISS_OPCODE:Match=0x182:c1", "0x1000336:0xc1000000"),
        ("jaketown", "UNC_P_FREQ_BAND1_CYCLES:ff=20", "0xc:0x1400"),
    ]);
}

#[test]
fn what_would_count_something_else_is_refused_with_its_cause() {
    for (cpu, name, cause) in [
        ("hsw_ep", "UNC_C_TOR_INSERTS.OPCODE", "add :filter_opc=N"),
        ("hsw_ep", "UNC_C_TOR_INSERTS.ALL:opc=0x182", "0x1820000000000000 of config1"),
        ("hsw_ep", "UNC_C_CLOCKTICKS:i1", "has no term inv"),
        ("hsw_ep", "UNC_H_ADDR_OPC_MATCH.OPC", "needs a filter in HA_OpcodeMatch"),
        ("ivytown", "UNC_M_CAS_COUNT.RD:c1:i1", "0x800000 of config,"),
        ("ivytown", "UNC_P_DELAYED_C_STATE_ABORT_CORE0", "event is 0x117, and at most 0xff"),
        ("skx", "UNC_UPI_RXL_BASIC_HDR_MATCH:FILT_LOCAL", "driver of uncore_upi_0 would drop"),
        ("skx", "UNC_P_POWER_STATE_OCCUPANCY.CORES_C0:t=64", "at most 0x1f"),
        ("skx", "UNC_M_CAS_COUNT.RD:u", "cannot tell user from kernel"),
        ("clx", "UNC_M_PMM_BANDWIDTH.TOTAL", "is perf's metric"),
        ("icx", "UNC_IIO_BANDWIDTH_OUT.PART0_FREERUN", "free-running"),
        ("icx", "UNC_IIO_BANDWIDTH_IN:PART0_FREERUN", "write UNC_IIO_BANDWIDTH_IN.PART0_FREERUN"),
    ] {
        let reason = lacking(&catalog_of(cpu), name);
        assert!(reason.contains(cause), "{cpu} {name}: {reason}");
    }
}

#[test]
fn the_hosts_own_formats_decide_where_the_bits_go() {
    let with_umask = |bits| {
        let files = [("cpumask", "0,2"), ("format/event", "config:0-7"), ("format/umask", bits)];
        Fixture::new("GenuineIntel-6-8F-8").pmu("uncore_cha_0", 40, &files).catalog()
    };
    let (new, old) = (with_umask("config:8-15,32-63"), with_umask("config:8-15"));
    for name in ["UNC_CHA_TOR_INSERTS.IA_MISS_DRD", "UNC_CHA_TOR_INSERTS:IA_MISS_DRD"] {
        assert_eq!(codes(&new, name).unwrap(), "0xc817fe00000135");
        assert!(lacking(&old, name).contains("0xc817fe0"), "{}", lacking(&old, name));
    }
    assert_eq!(
        lacking(&new, "UNC_M_CAS_COUNT.RD").split(';').next(),
        Some("this host has no PMU uncore_imc")
    );
}

#[test]
fn a_name_chooses_its_pmus() {
    let free_running =
        [("cpumask", "0,2"), ("format/event", "config:0-7"), ("format/umask", "config:8-15")];
    let fixture = Fixture::skylake().with_memory_controllers();
    let catalog = fixture.pmu("uncore_imc_free_running_0", 22, &free_running).catalog();
    for (name, expected) in [
        ("UNC_M_CAS_COUNT.RD", "uncore_imc_0 uncore_imc_1"),
        ("skx_unc_imc::UNC_M_CAS_COUNT:RD", "uncore_imc_0 uncore_imc_1"),
        ("skx_unc_imc1::UNC_M_CAS_COUNT:RD", "uncore_imc_1"),
        ("UNC_M_CLOCKTICKS:one_unit", "uncore_imc_0"),
        ("uncore_imc_*/cas_count_read/", "uncore_imc_0 uncore_imc_1"),
        ("uncore_imc*/event=4,umask=3/", "uncore_imc_0 uncore_imc_1"),
        ("*imc*/UNC_M_CAS_COUNT.WR/", "uncore_imc_0 uncore_imc_1"),
        ("uncore_imc*/event=0xff,umask=0x20/", "uncore_imc_free_running_0"),
        ("imc_[1-3]/cas_count_read/", "uncore_imc_1"),
        ("pmu_type_21/config=0x304/", "uncore_imc_1"),
    ] {
        assert_eq!(pmus(&catalog, name).join(" "), expected, "{name}");
        assert!(codes(&catalog, name).is_ok(), "{name}");
    }
    assert!(lacking(&catalog, "skx_unc_imc4::UNC_M_CAS_COUNT:RD").contains("no PMU uncore_imc_4"));
    assert!(lacking(&catalog, "uncore_imc/UNC_CHA_CLOCKTICKS/").contains("has no event or term"));
    assert!(lacking(&catalog, "uncore_cha_*/event=1/").contains("no PMU uncore_cha_*"));
}

#[test]
fn a_name_of_another_cpu_is_a_status_and_a_mistake_is_an_error() {
    let catalog = Fixture::zen4().catalog();
    for name in [
        "UNC_M_CAS_COUNT.RD",
        "UNC_M_CAS_COUNT:RD",
        "skx_unc_imc0::UNC_M_CAS_COUNT:RD",
        "CAS_COUNT_RD",
        "DRAM_CHANNEL_0",
        "UNC_C_TOR_INSERTS.OPCODE:opc=0x182",
        "hif_rd",
    ] {
        assert!(lacking(&catalog, name).contains("; it exists on "), "{name}");
    }
    assert_eq!(pmus(&catalog, "CAS_CMD_RD"), ["amd_umc_0", "amd_umc_1"]);
    assert_errors(&[
        ("skx", "UNC_M_CAS_COUNT.RDD", "did you mean RD"),
        ("zen4", "UNC_M_CAS_COUNT:BOGUS", "has no unit mask BOGUS"),
        ("skx", "UNC_M_CAS_CONUT.RD", "did you mean UNC_M_CAS_COUNT.RD"),
        ("skx", "UNC_M_CAS_COUNT.RD:t=x", "with a number"),
        ("skx", "UNC_M_CAS_COUNT.RD:t=1:c=2", "both 1 and 2"),
    ]);
}

#[test]
fn likwids_name_must_have_one_meaning() {
    let catalog = catalog_of("spr");
    assert!(codes(&catalog, "CLOCKTICKS").unwrap_err().contains("could be any of"));
    assert_eq!(pmus(&catalog, "CAS_COUNT_RD"), ["uncore_imc_0"]);
    assert_eq!(codes(&catalog, "hbm/CAS_COUNT_RD/"), codes(&catalog, "UNC_MCHBM_CAS_COUNT.RD"));
    assert_eq!(codes(&catalog, "cha/CLOCKTICKS/").unwrap(), "0x1");
    assert_eq!(catalog.resolve("rapl::RAPL_ENERGY_DRAM").unwrap().unit.name, "joules");
}

#[test]
fn libpfm4s_code_is_approximate_where_the_vendor_has_another() {
    let catalog = catalog_of("bdw_ep");
    assert!(departure(&catalog, "UNC_S_RING_AD_USED:DOWN").unwrap().contains("has 0xc1b"));
    assert_eq!(departure(&catalog, "UNC_S_RING_AD_USED.DOWN"), None);
    assert_eq!(departure(&catalog, "UNC_M_CAS_COUNT:RD:t=1"), None);
}

#[test]
fn an_event_of_a_system_on_a_chip_needs_its_version_of_the_pmu() {
    let with_version = |identifier| {
        let files = [
            ("cpumask", "0"),
            ("identifier", identifier),
            ("format/type", "config:0-15"),
            ("format/eventid", "config:16-26"),
        ];
        Fixture::graviton3().pmu("arm_cmn_0", 12, &files).catalog()
    };
    assert_eq!(codes(&with_version("43600"), "hnf_mc_reqs").unwrap(), "0xd0005");
    assert!(lacking(&with_version("43e00"), "hnf_mc_reqs").contains("version 43e00"));
}

#[test]
fn another_cpu_is_judged_by_its_own_pmus() {
    let host = Fixture::sapphire_rapids().host();
    let of = |cpu: &str| Catalog::of_cpu(&cpu.parse().unwrap(), &host);
    let (skylake, zen4, arm) =
        (of("GenuineIntel-6-55-4"), of("AuthenticAMD-25-11"), of("0x411fd401"));
    assert_eq!(codes(&skylake, "memory-read-write-bytes").unwrap(), "0x304 + 0xc04");
    assert_eq!(codes(&skylake, "energy-dram-joules").unwrap(), "0x3");
    assert_eq!(codes(&zen4, "memory-read-bytes").unwrap(), "0x10a");
    assert_eq!(lacking(&zen4, "energy-dram-joules"), "zen4 has none of power/energy-ram/");
    assert!(lacking(&zen4, "uncore_imc/cas_count_read/").starts_with("zen4 has no PMU uncore_imc"));
    assert!(lacking(&skylake, "pmu_type_20/config=1/").contains("only a host knows"));
    for pmu in ["armv8_pmuv3_0", "armv8_pmuv3", "armv8_neoverse_v1"] {
        assert_eq!(codes(&arm, &format!("{pmu}/inst_retired/")).unwrap(), "0x8");
    }
    assert!(codes(&arm, "armv8_cortex_a53/event=8/").is_err());
    assert!(codes(&zen4, "armv8_pmuv3_0/event=8/").is_err());
}

#[test]
fn zen_2_and_3_count_each_channels_reads_and_writes_together() {
    let files = [
        ("cpumask", "0,2"),
        ("format/event", "config:0-7,32-35,59-60"),
        ("format/umask", "config:8-15"),
    ];
    for id in ["AuthenticAMD-23-31", "AuthenticAMD-25-1"] {
        let fixture = Fixture::new(id).pmu("amd_df", 12, &files);
        let catalog = fixture.catalog();
        let by_number =
            (0..8).map(|n| codes(&catalog, &format!("dram_channel_data_controller_{n}")));
        let expected = by_number.collect::<Result<Vec<_>, _>>().unwrap().join(", ");
        assert_eq!(codes(&catalog, "memory-read-write-bytes").unwrap(), expected);
        assert_eq!(pmus(&catalog, "memory-read-write-bytes")[7], "amd_df_channel_7");
        assert!(departure(&catalog, "memory-read-write-bytes").is_some());
        assert!(lacking(&catalog, "memory-read-bytes").contains("memory-read-write-bytes"));
        // The fabric has four counters, so a group of eight would never run.
        let plan = fixture.plan("events: [{set: memory-bandwidth}]").unwrap();
        assert_eq!(Vec::from_iter(plan.groups.iter().map(|group| group.attrs().len())), [1; 8]);
    }
    let ryzen = Fixture::new("AuthenticAMD-25-21").pmu("amd_df", 12, &files).catalog();
    assert!(codes(&ryzen, "memory-read-write-bytes").is_err());
}

#[test]
fn arm_servers_count_memory_traffic_on_the_pmu_that_they_have() {
    let in_bytes = |bytes: f64| Unit { name: "bytes", counts_per_unit: 1.0 / bytes };
    for (midr, pmu, events, sum, bytes) in [
        ("0x481fd010", "hisi_sccl3_ddrc1", "flux_rd=1 flux_wr=0", "0x1 + 0x0", 32.0),
        ("0x410fd490", "ali_drw_21080", "hif_rd=2 hif_wr=1 hif_rmw=3", "0x2 + 0x1 + 0x3", 64.0),
        (
            "0x410fd4f0",
            "nvidia_scf_pmu_0",
            "cmem_rd_data=0x1a5 cmem_wr_total_bytes=0x1db",
            "32 * 0x1a5 + 0x1db",
            1.0,
        ),
        ("0x431f0af1", "uncore_dmc_0", "read_txns=0xf write_txns=0xb", "0xf + 0xb", 64.0),
        (
            "0x411fd401",
            "arm_cmn_0",
            "hnf_mc_reqs=0xd0005 hnf_mc_retries=0xc0005",
            "0xd0005 - 0xc0005",
            64.0,
        ),
    ] {
        let fixture = Fixture::new(midr).pmu(pmu, 12, &[("cpumask", "0")]);
        for (name, config) in events.split(' ').filter_map(|event| event.split_once('=')) {
            let file = format!("sys/bus/event_source/devices/{pmu}/events/{name}");
            fixture.write(&file, &format!("config={config}"));
        }
        let catalog = fixture.catalog();
        assert_eq!(codes(&catalog, "memory-read-write-bytes").as_deref(), Ok(sum), "{pmu}");
        assert_eq!(catalog.resolve("memory-read-write-bytes").unwrap().unit, in_bytes(bytes));
        assert_eq!(codes(&catalog, "memory-read-bytes").is_ok(), pmu != "arm_cmn_0");
    }
}

#[test]
fn a_name_decodes_only_the_tables_that_it_needs() {
    let catalog = catalog_of("icelakex");
    for name in ["cycles", "INST_RETIRED.ANY", "memory-read-bytes", "imc/event=4/"] {
        catalog.resolve(name).unwrap();
    }
    assert!(catalog.uncore.get().is_none());
    catalog.resolve("sched:sched_switch").unwrap();
    assert_eq!(catalog.uncore_tables().decoded(), 0);
    catalog.resolve("UNC_M_CAS_COUNT.RD").unwrap();
    assert_eq!(catalog.uncore_tables().decoded(), 1);
}

#[test]
fn the_list_has_each_event_once_and_each_name_has_its_code() {
    let catalog = Fixture::skylake().with_memory_controllers().catalog();
    let names = Vec::from_iter(catalog.unit_mask_entries("unc_m_cas_count").unwrap());
    let read = names.iter().find(|entry| entry.name == "UNC_M_CAS_COUNT.RD").unwrap();
    assert_eq!(
        (read.code.as_deref(), &read.aliases[..]),
        (Some("0x304"), &["UNC_M_CAS_COUNT:RD".into()][..])
    );

    let catalog = Fixture::zen4().pmu("amd_umc_0", 12, &[("events/x", "event=1")]);
    let catalog = catalog.pmu("amd_umc_1", 13, &[("events/x", "event=1")]).catalog();
    let entries = catalog.uncore_entries();
    assert_eq!(entries.iter().filter(|entry| entry.name.ends_with("/x/")).count(), 1);
    let coded: Vec<_> = entries.iter().filter(|entry| entry.code.is_some()).collect();
    assert!(coded.len() > 10);
    for entry in coded {
        let all = codes(&catalog, &entry.name).unwrap();
        assert_eq!(all.split(", ").next(), entry.code.as_deref(), "{}", entry.name);
    }
}

#[test]
fn the_data_files_name_only_what_exists() {
    let is_type = |name: &str| CPU_TYPES.iter().any(|cpu| cpu.name == name);
    let sections =
        data::lines(include_str!("../../../data/uncore-pmus.txt")).filter_map(|(_, line)| {
            ["cpus ", "libpfm4 "].iter().find(|word| line.starts_with(*word))?;
            line.rsplit(' ').next()
        });
    for cpus in sections.chain(aliases().map(|([_, cpus], _)| cpus)) {
        assert!(cpus.contains('*') || cpus.split(',').all(is_type), "{cpus}");
    }
    for ([name, cpus], _) in aliases().filter(|([_, cpus], _)| !cpus.contains('*')) {
        for cpu in cpus.split(',') {
            assert_eq!(codes(&catalog_of(cpu), name).map(drop), Ok(()), "{cpu} {name}");
        }
    }
    for cpu in CPU_TYPES.iter() {
        let mut names =
            Vec::from_iter(super::assumed_pmus(&cpu.example()).into_iter().map(|p| p.name));
        names.sort();
        assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "{} {names:?}", cpu.name);
    }
    assert!(
        ALL.iter().all(|event| catalog_of("spr")
            .resolve(event.name)
            .is_ok_and(|e| e.unit != Unit::COUNT))
    );
}
