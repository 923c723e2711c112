//! `events`, `resolve`, and catalogue names in a config.

use crate::support::*;
use serde_json::{Value, json};

fn events(args: &str) -> Vec<Value> {
    let args: Vec<_> = ["events", "--json"].into_iter().chain(args.split_whitespace()).collect();
    serde_json::from_value(run(&args).succeeded().json()).unwrap()
}

fn names(args: &str) -> Vec<String> {
    events(args).iter().map(|event| event["name"].as_str().unwrap().to_owned()).collect()
}

fn resolve(cpu: &str, names: &[String]) -> Outcome {
    Outcome::of(command(BINARY).args(["resolve", "--json", "--cpu", cpu]).args(names))
}

#[test]
fn portable_events_are_listed_with_their_presets() {
    let listed = events("--cpu zen4");
    assert_eq!(listed.iter().filter(|event| event["code"].is_string()).count(), 108);
    assert_eq!(
        listed[0x32],
        json!({"name": "instructions", "aliases": ["PAPI_TOT_INS"], "code": "0x80000032",
               "component": "cpu", "description": "Instructions retired", "available": true})
    );
    assert_eq!(names("papi-l2-tc? --cpu zen4 --available"), ["l2-cache-misses", "l2-cache-hits"]);
    assert_eq!(names("Migrat --component Software"), ["cpu-migrations"]);
}

#[test]
fn a_list_continues_after_a_name_or_a_code() {
    assert_eq!(names("--limit 1"), ["l1d-cache-misses"]);
    for after in ["instructions", "papi_tot_ins", "0x80000032"] {
        assert_eq!(names(&format!("--after {after} --limit 1")), ["integer-instructions"]);
    }
    let all = events("--native --cpu neoverse-n1");
    let at = all.iter().position(|event| event["name"] == "INST_RETIRED").unwrap();
    for after in ["inst_retired", "r8", "0x08"] {
        assert_eq!(events(&format!("--native --cpu neoverse-n1 --after {after}")), all[at + 1..]);
    }
    assert_eq!(names("--after cpu-weight"), [""; 0]);
}

#[test]
fn every_listed_name_resolves_to_its_listed_code() {
    for (cpu, list) in [
        ("sapphirerapids", "--native"),
        ("AuthenticAMD-25-11", "--native"),
        ("GenuineIntel-15-2", "--native"),
        ("0x00000000c00fac30", "--native"),
        ("GenuineIntel-6-55-4", "--umasks offcore_response_0"),
        ("core2", "--umasks L2_RQSTS"),
        ("sierraforest", "--umasks BR_INST_RETIRED"),
        ("GenuineIntel-6-2D", "--combinations OFFCORE_RESPONSE_0 --limit 500"),
    ] {
        let args = format!("{list} --cpu {cpu}");
        let (listed, answers) = (events(&args), resolve(cpu, &names(&args)).succeeded().json());
        assert!(listed.len() > 5, "{args}");
        for (event, answer) in listed.iter().zip(answers.as_array().unwrap()) {
            let word = |field| answer["terms"][0][field].as_str().unwrap();
            let code = format!("{}:{}", word("config"), word("config1"));
            assert_eq!(event["code"], code.trim_end_matches(":0x0"), "{event}");
        }
    }
}

#[test]
fn available_means_that_it_opens() {
    need_root!();
    let available = names("--available");
    let list = available.join(", ");
    let cgroup = Cgroup::counted_by("bpf");
    let scrape = Exporter::start(&cgroup.config(&list, "")).scrape();
    let with_status = |status| scrape.select("pmu_event_status", &[("status", status)]).len();
    assert!(["page-faults", "run-queue-wait"].iter().all(|&name| available.contains(&name.into())));
    assert_eq!(with_status("unsupported") + with_status("denied"), 0);
    let cycles = Exporter::start("events: [cycles]").scrape().has_prefix("pmu_host_cycles_total");
    assert_eq!(available.contains(&"cycles".to_owned()), cycles);
}

#[test]
fn the_list_agrees_with_check_on_what_a_cpu_can_count() {
    // Sandy Bridge has the events that fp-operations adds up, but too few counters for them.
    for cpu in ["sandybridge", "skylakex", "alderlake", "neoverse-n1"] {
        let listed = events(&format!("--cpu {cpu} --component cpu"));
        for chunk in listed.chunks(64) {
            let list = Value::from_iter(chunk.iter().map(|event| event["name"].clone()));
            let config = format!("events: {list}\ncgroups: {{enabled: false}}");
            let plan = run_with(&config, &["check", "--json", "--cpu", cpu]).json();
            for (index, event) in chunk.iter().enumerate() {
                let is_planned = plan["events"][index]["expected_coverage"].is_number();
                assert_eq!(event["available"], is_planned, "{cpu} {event}");
            }
        }
    }
}

#[test]
fn the_list_says_no_where_the_config_leaves_no_cpu() {
    need_root!();
    let listed = run_with("cpus: [4000]", &["events", "page-faults", "--json"]).succeeded().json();
    assert_eq!(listed[0]["available"], false, "{listed}");
}

#[test]
fn what_cannot_be_listed_is_whole_json_and_status_1() {
    for (args, cause) in [
        (["--after", "cylces"], "did you mean cycles"),
        (["--umasks", "UOPS_ISSUED"], "zen4 has no event UOPS_ISSUED"),
        (["--combinations", "cycles"], "no unit masks"),
        (["--native", "zebra"], "matches the pattern"),
    ] {
        let outcome = run(&[&["events", "--json", "--cpu", "zen4"], &args[..]].concat());
        assert_eq!((outcome.status, outcome.json()), (1, json!([])));
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
    assert_eq!(run(&["events", "--component", "gpu"]).status, 2);
}

#[test]
fn an_endless_list_ends_with_its_reader() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    for format in ["--json", "--native"] {
        let args = ["events", format, "--cpu", "skx", "--combinations", "OFFCORE_RESPONSE_0"];
        Outcome::of(command(BINARY).args(args).stdout(writer.try_clone().unwrap())).succeeded();
    }
}

#[test]
fn resolve_answers_for_each_core_type_and_names_codes() {
    let inputs = ["PAPI_BR_CN", "r7ec4", "INST_RETIRED:ANY_P:e"].map(String::from);
    let answers = resolve("GenuineIntel-6-97", &inputs).json();
    let fields = |a: &Value| json!([a["pmu"], a["status"], a["name"], a["terms"][0]["config"]]);
    assert_eq!(
        Value::from_iter(answers.as_array().unwrap().iter().map(fields)),
        json!([
            ["cpu_core", "ok", "conditional-branches", "0x11c4"],
            ["cpu_atom", "ok", "conditional-branches", "0x7ec4"],
            ["cpu_core", "ok", "r7ec4", "0x7ec4"],
            ["cpu_atom", "ok", "BR_INST_RETIRED.COND", "0x7ec4"],
            ["cpu_core", "invalid", "INST_RETIRED:ANY_P:e", null],
            ["cpu_atom", "invalid", "INST_RETIRED:ANY_P:e", null],
        ])
    );
}

#[test]
fn one_config_serves_a_mixed_fleet() {
    let events = "PAPI_L2_TCM, '0x80000032', MEM_LOAD_RETIRED.L3_MISS, ls_dispatch.ld_dispatch, \
                  L2D_CACHE_REFILL, UOPS_ISSUED:ANY:c=1:i=1:u";
    let exporter = Exporter::start(&format!("events: [{events}]"));
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(
            exporter.scrape().label_values("pmu_event_status", "event")
        )),
        [
            "instructions",
            "l2_cache_misses",
            "l2d_cache_refill",
            "ls_dispatch_ld_dispatch",
            "mem_load_retired_l3_miss",
            "uops_issued_any_c_1_i_1_user"
        ]
    );
    let foreign =
        if cfg!(target_arch = "x86_64") { "l2d_cache_refill" } else { "mem_load_retired_l3_miss" };
    assert_eq!(exporter.scrape().status(foreign, "host"), "unsupported");
}

#[test]
fn a_pattern_finds_descriptions_and_topics_and_each_event_once() {
    let portable = names("numa --cpu spr");
    assert!(
        ["memory-remote-reads", "node-loads"].iter().all(|n| portable.contains(&n.to_string()))
    );
    assert!(names("mispredicted --cpu spr").contains(&"branch-misses".to_owned()));
    assert!(names("virtual-memory --native --cpu skx").contains(&"ITLB.ITLB_FLUSH".to_owned()));

    let native = events("numa --native --cpu spr");
    let remote: Vec<_> = native.iter().filter(|e| e["code"] == "0x12a:0x730000001").collect();
    assert_eq!(remote.len(), 1);
    assert_eq!(remote[0]["name"], "OCR.DEMAND_DATA_RD.REMOTE_DRAM");
    assert!(remote[0]["aliases"].to_string().contains("OCR:DEMAND_DATA_RD_REMOTE_DRAM"));
}

#[test]
fn uncore_events_are_judged_by_the_cpu_that_is_asked_about() {
    let listed = events("--component uncore --available --cpu zen4");
    let code = |name: &str| listed.iter().find(|e| e["name"] == name).map(|e| e["code"].clone());
    assert_eq!(code("umc_cas_cmd.rd"), Some(json!("0x10a")));
    assert_eq!((code("memory-read-bytes"), code("energy-dram-joules")), (Some(json!(null)), None));

    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "cpus: 2-3\nevents: [UNC_M_CAS_COUNT.RD, energy-dram-joules]").unwrap();
    let check =
        |cpu| run(&["check", "--json", "--cpu", cpu, "--config", config.path().to_str().unwrap()]);
    let plan = check("skx").succeeded().json();
    let group =
        plan["groups"].as_array().unwrap().iter().find(|g| g["pmu"] == "uncore_imc_0").unwrap();
    assert_eq!(group["counters"][0]["config"], "0x304");
    let on_zen = check("zen4");
    assert_eq!((on_zen.status, on_zen.json()["problems"].as_array().unwrap().len()), (1, 2));
}

#[test]
fn an_uncore_event_of_any_cpu_leaves_the_other_events_counted() {
    need_root!();
    let events = "page-faults, 'knl_unc_edc_eclk0::UNC_E_RPQ_INSERTS', UNC_E_EDC_ACCESS.HIT_CLEAN";
    let scrape = Exporter::start(&format!("events: [{events}]")).scrape();
    assert_eq!(scrape.status("page_faults", "host"), "counting");
    for event in ["knl_unc_edc_eclk0_unc_e_rpq_inserts", "unc_e_edc_access_hit_clean"] {
        assert_eq!(scrape.status(event, "uncore"), "unsupported");
    }
}

mod first_of {
    use super::*;
    use crate::stat_tasks::count;

    /// The kernel has no such software event, and says so only when it is opened.
    const REFUSED: &str = "software/config=99/";

    fn events(entries: &str) -> String {
        format!("{{name: x, first_of: [{entries}]}}")
    }

    fn taken(scrape: &Scrape) -> Vec<&str> {
        let infos = scrape.select("pmu_event_info", &[("event", "x")]);
        infos.into_iter().map(|(labels, _)| labels["native"].as_str()).collect()
    }

    #[test]
    fn an_entry_that_cannot_be_counted_is_passed_over_by_every_command() {
        need_root!();
        let info = run(&["info", "--json"]).json();
        let has_pmu = info["pmus"].as_array().unwrap().iter().any(|pmu| pmu["class"] == "core");
        let hardware = if has_pmu { "" } else { "cycles, " };
        let cgroup = Cgroup::new();
        let entries = format!("{hardware}no:such_tracepoint, {REFUSED}, page-faults, cs");
        let config = cgroup.config(&events(&entries), "");

        let rise = Exporter::start(&config).measure(|| spin("faults", 20_000, cpus()[0], &cgroup));
        assert_eq!(taken(&rise), ["page-faults"; 2]);
        assert_within(1.0, 20_000.0, rise.value("pmu_cgroup_x_total", &cgroup.label()), "faults");

        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &config).unwrap();
        let mut stat = command(BINARY);
        stat.args(["stat", "--json", "--config"]).arg(file.path()).arg("--").arg(&*SPIN);
        let totals = Outcome::of(stat.args(["faults", "20000"])).succeeded().stderr;
        assert_within(1.0, 20_000.0, count(&serde_json::from_str(&totals).unwrap(), "x"), "stat");

        let report = run_with(&config, &["doctor", "--json"]).json();
        assert_eq!(crate::doctor::check(&report, "events")["result"], "ok", "{report}");

        let config = format!("events: [{}]", events(&format!("{hardware}page-faults")));
        let plan = run_with(&config, &["check", "--json"]).succeeded().json();
        assert_eq!(plan["groups"][0]["counters"][0]["native"], "page-faults", "{plan}");
    }

    #[test]
    fn a_total_keeps_its_entry_until_the_list_is_edited() {
        need_root!();
        need!(has_program("unshare") && has_program("nsenter"), "unshare and nsenter");
        let mut without_tracefs = command("unshare");
        let script = "umount -a -l -t tracefs,debugfs; exec \"$@\"";
        without_tracefs.args(["--mount", "sh", "-c", script, "sh", BINARY]);
        let config = |entries, more| {
            format!("events: [{}, {more}]\ncgroups: {{enabled: false}}", events(entries))
        };
        let entries = "sched:sched_switch, page-faults";
        let exporter = Exporter::start_as(without_tracefs, &config(entries, "cs"));
        assert_eq!(taken(&exporter.scrape()), ["page-faults"]);

        let mut mount = command("nsenter");
        mount.args(["--mount", "--target", &exporter.process.child.id().to_string()]);
        Outcome::of(mount.args(["mount", "-t", "tracefs", "none", "/sys/kernel/tracing"]))
            .succeeded();
        exporter.reload(&config(entries, "sched:sched_switch"));
        let scrape = exporter.scrape();
        assert_eq!(scrape.status("sched_sched_switch", "host"), "counting");
        assert_eq!(taken(&scrape), ["page-faults"]);
        assert!(exporter.log_lines("another entry").is_empty());

        exporter.reload(&config("sched:sched_switch, cs", "faults"));
        assert_eq!(taken(&exporter.scrape()), ["sched:sched_switch"]);
        assert_eq!(exporter.log_lines("from=page-faults to=sched:sched_switch").len(), 1);
    }
}

#[test]
fn a_cpu_is_known_by_its_id_and_by_its_makers_name() {
    for (cpus, name, pmu, config) in [
        ("graviton5 0x410fd841", "STALL_FRONTEND_FLUSH", "armv8", "0x8162"),
        ("axion", "topdown-backend-bound-slots", "armv8", "0x3d"),
        // The small cores of Raptor Lake have 0x7ec4.
        ("bartlettlake GenuineIntel-6-D7", "BR_INST_RETIRED.COND", "cpu", "0x11c4"),
        ("hygon dhyana HygonGenuine-24-0-1", "tlb-data-misses", "cpu", "0xf045"),
        // Not the kernel's generic events, which have older cores' codes on Hygon.
        ("hygon", "cache-references", "cpu", "0xff60"),
        ("hygon", "cache-misses", "cpu", "0x964"),
        ("hygon", "stalled-cycles-frontend", "cpu", "0x287"),
        ("hygon", "stalled-cycles-backend", "cpu", "0x187"),
    ] {
        for cpu in cpus.split(' ') {
            let answers = resolve(cpu, &[name.into()]).succeeded().json();
            let [answer] = &answers.as_array().unwrap()[..] else { panic!("{cpu}: {answers}") };
            let found = [&answer["pmu"], &answer["terms"][0]["config"]];
            assert_eq!(found, [pmu, config], "{cpu} {name}");
        }
    }
}

#[test]
fn resolve_names_the_errata_of_exact_and_approximate_events() {
    let names = ["llc-misses", "instructions"].map(String::from);
    let answers = resolve("skylakex", &names).succeeded().json();
    for (index, fidelity, id) in [(0, "approximate", "SKL057"), (1, "exact", "SKL091")] {
        let answer = &answers[index];
        assert_eq!(answer["fidelity"], fidelity);
        assert!(answer["reason"].as_str().unwrap().contains(id), "{answer}");
    }
}
