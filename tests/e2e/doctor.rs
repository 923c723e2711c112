//! `pmu-exporter doctor`.

use crate::support::*;
use serde_json::Value;

pub fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
}

#[test]
fn it_names_a_missing_pmu_and_passes_a_software_config() {
    need_root!();
    let has_pmu = run(&["info", "--json"]).json()["pmus"][0]["class"] == "core";
    let outcome = run(&["doctor", "--json"]);
    let pmu = check(&outcome.json(), "pmu").clone();
    assert_eq!(pmu["result"] == "fail", !has_pmu);
    assert!(has_pmu || outcome.status == 1 && pmu["remedy"].to_string().contains("virtual PMU"));

    let report = run_with("events: [{set: scheduler}]", &["doctor", "--json"]).succeeded().json();
    for name in ["bpf", "cgroups", "events", "page-faults", "paranoid", "descriptors"] {
        assert_eq!(check(&report, name)["result"], "ok", "{report}");
    }
    assert!(check(&report, "switch-cost")["detail"].to_string().contains("the bpf engine adds"));
    let mut left = std::fs::read_dir(Cgroup::new().dir.parent().unwrap()).unwrap().flatten();
    assert!(!left.any(|entry| entry.file_name().to_string_lossy().contains("doctor")));
}

#[test]
fn without_privilege_it_ends_with_what_to_do() {
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    need!(paranoid.trim().parse::<i32>().unwrap() > 0, "kernel.perf_event_paranoid above 0");
    need!(has_program("setpriv"), "setpriv");
    let mut setpriv = command("setpriv");
    setpriv.args(
        is_root().then_some(["--inh-caps=-all", "--bounding-set=-all"]).into_iter().flatten(),
    );
    let outcome = Outcome::of(setpriv.args([BINARY, "doctor"]));
    let to_do: Vec<_> =
        outcome.stdout.lines().rev().take_while(|line| line.starts_with("To do")).collect();
    assert!(
        outcome.status == 1 && to_do.iter().any(|line| line.contains("CAP_PERFMON")),
        "{}",
        outcome.stdout
    );
}

#[test]
fn it_names_a_low_descriptor_limit() {
    need_root!();
    let script = "ulimit -n 24; exec \"$@\"";
    let outcome = Outcome::of(command("sh").args(["-c", script, "sh", BINARY, "doctor", "--json"]));
    assert_eq!(check(&outcome.json(), "descriptors")["result"], "fail");
}

#[test]
fn a_missing_root_gets_its_own_remedy_whatever_its_name() {
    need_root!();
    let parent = Cgroup::new();
    for root in [parent.dir.join("BPF"), "/absent/BPF".into()] {
        let config = format!("events: [cs]\ncgroups: {{root: {}}}", root.display());
        let report = run_with(&config, &["doctor", "--json"]).json();
        for name in ["cgroups", "events"] {
            assert_eq!(check(&report, name)["result"], "fail", "{report}");
            assert!(check(&report, name)["remedy"].to_string().contains("correct cgroups.root"));
        }
        assert_ne!(check(&report, "bpf")["result"], "fail", "{report}");
    }
}

#[test]
fn it_names_a_seccomp_filter() {
    let eperm = rustix::io::Errno::PERM.raw_os_error().to_string();
    let outcome =
        Outcome::of(command(&*SPIN).args(["seccomp", &eperm, BINARY, "doctor", "--json"]));
    assert_eq!((outcome.status, &check(&outcome.json(), "seccomp")["result"]), (1, &"fail".into()));
}

#[test]
fn it_warns_of_isolated_cpus_that_are_counted() {
    let sysfs = tempfile::TempDir::new().unwrap();
    let cpu_dir = sysfs.path().join("devices/system/cpu");
    std::fs::create_dir_all(&cpu_dir).unwrap();
    std::fs::write(cpu_dir.join("online"), "0-1").unwrap();
    let verdict = |cpus| {
        let config = format!("cpus: {cpus}\nevents: [cs]\ncgroups: {{enabled: false}}");
        let args = ["doctor", "--json", "--path.sysfs", sysfs.path().to_str().unwrap()];
        check(&run_with(&config, &args).json(), "isolated-cpus")["result"].clone()
    };
    for (isolated, nohz_full) in [("1", "(null)"), ("", "1")] {
        std::fs::write(cpu_dir.join("isolated"), isolated).unwrap();
        std::fs::write(cpu_dir.join("nohz_full"), nohz_full).unwrap();
        assert_eq!(["all", "0"].map(verdict), ["warn", "ok"], "nohz_full={nohz_full}");
    }
}

#[test]
fn each_cause_has_a_line_with_its_own_events() {
    need_root!();
    let config = "events: [faults, first_pmu/event/, second_pmu/event/]";
    let text = run_with(config, &["doctor"]).stdout;
    let lines = Vec::from_iter(text.lines().filter(|line| line.contains("Cause: ")));
    let names =
        |line: &&str| ["first_pmu", "second_pmu"].map(|name| line.matches(name).count() > 1);
    assert_eq!(Vec::from_iter(lines.iter().map(names)), [[true, false], [false, true]], "{text}");
}
