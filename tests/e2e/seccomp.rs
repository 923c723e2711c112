//! Under a real seccomp filter. Docker and containerd answer `EPERM`, and CRI-O also `ENOSYS`.

use crate::doctor::check;
use crate::support::*;
use libc::{EACCES, ENOSYS, EPERM};
use std::process::Command;

/// `mode` is that of `spin`, and chooses the call.
pub fn filtered(mode: &str, errno: i32) -> Command {
    let mut spin = command(&*SPIN);
    spin.args([mode, &errno.to_string(), BINARY]);
    spin
}

/// The files of a kernel that has neither call, as a filtered process sees them.
fn bare_kernel() -> (tempfile::TempDir, [String; 2]) {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("sys/devices/system/cpu/online", "0".to_owned()),
        ("proc/self/status", "Seccomp:\t2".to_owned()),
        ("proc/self/mountinfo", std::fs::read_to_string("/proc/self/mountinfo").unwrap()),
    ] {
        let file = root.path().join(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    let flag = |name| format!("--path.{name}fs={}", root.path().join(name).display());
    let flags = ["sys", "proc"].map(flag);
    (root, flags)
}

#[test]
fn a_filtered_perf_event_open_is_denied_and_the_filter_is_named() {
    // Without the capability, EPERM is put down to that.
    for errno in [ENOSYS].into_iter().chain(is_root().then_some(EPERM)) {
        let exporter = Exporter::start_as(filtered("seccomp", errno), "events: [cycles, faults]");
        let scrape = exporter.scrape();
        assert!(!scrape.has_prefix("pmu_host_") && !scrape.has_prefix("pmu_cgroup_"));
        for event in ["cycles", "page_faults"] {
            assert_eq!(["host", "cgroup"].map(|scope| scrape.status(event, scope)), ["denied"; 2]);
        }
        let (status, body) = exporter.get("/-/ready");
        assert_eq!(status, 503);
        assert!(body.contains("a seccomp profile") && body.contains("sysAdmin=true"), "{body}");

        let report = Outcome::of(filtered("seccomp", errno).args(["doctor", "--json"])).json();
        assert_eq!(check(&report, "seccomp")["result"], "fail");
        assert!(!report.to_string().contains("CONFIG_PERF_EVENTS"), "{report}");
    }
}

#[test]
fn stat_names_the_filter() {
    let own_pid = std::process::id().to_string();
    for target in [["--", "true"], ["-p", &own_pid]] {
        let Outcome { status, stderr, .. } =
            Outcome::of(filtered("seccomp", ENOSYS).args(["stat", "-e", "faults"]).args(target));
        assert!(stderr.contains("a seccomp profile"), "{status} {stderr}");
    }
}

#[test]
fn a_kernel_without_perf_events_says_so_even_under_a_filter() {
    let (_root, flags) = bare_kernel();
    let mut launcher = filtered("seccomp", ENOSYS);
    launcher.args(&flags);
    let exporter = Exporter::start_as(launcher, "events: [faults]");
    assert_eq!(exporter.scrape().status("page_faults", "host"), "unsupported");
    exporter.wait_for_log("this kernel lacks CONFIG_PERF_EVENTS");

    let mut doctor = filtered("seccomp", ENOSYS);
    let report = Outcome::of(doctor.args(["doctor", "--json"]).args(&flags)).json();
    assert_eq!(check(&report, "seccomp")["result"], "skipped");
    assert!(check(&report, "paranoid")["detail"].to_string().contains("CONFIG_PERF_EVENTS"));
}

#[test]
fn a_refused_bpf_call_is_denied_unless_the_kernel_lacks_it() {
    need_root!();
    let config = |engine| format!("events: [faults]\ncgroups: {{engine: {engine}}}");
    // EACCES is SELinux's answer.
    let of_any_call = [ENOSYS, EPERM, EACCES].map(|errno| ("seccomp-bpf", errno));
    for (mode, errno) in of_any_call.into_iter().chain([("seccomp-load", EACCES)]) {
        let exporter = Exporter::start_as(filtered(mode, errno), &config("bpf"));
        let scrape = exporter.scrape();
        let statuses = ["host", "cgroup"].map(|scope| scrape.status("page_faults", scope));
        assert_eq!(statuses, ["counting", "denied"], "{mode} {errno}");
    }

    let exporter = Exporter::start_as(filtered("seccomp-bpf", ENOSYS), &config("auto"));
    assert_eq!(exporter.scrape().status("page_faults", "cgroup"), "counting");
    exporter.wait_for_log("allow bpf in any seccomp profile");

    let (_root, flags) = bare_kernel();
    let mut launcher = filtered("seccomp-bpf", ENOSYS);
    launcher.args(flags);
    let exporter = Exporter::start_as(launcher, &config("bpf"));
    assert_eq!(exporter.scrape().status("page_faults", "cgroup"), "unsupported");
}
