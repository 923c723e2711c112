//! A config that changes under a running exporter, and systemd's notifications.

use crate::support::*;
use rustix::process::Signal;
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

const SUCCESSFUL: &str = "pmu_exporter_config_last_reload_successful";

under_both_engines!(events_that_stay_keep_their_totals_and_miss_no_counts);

fn events_that_stay_keep_their_totals_and_miss_no_counts(engine: &'static str) {
    need_root!();
    let cgroup = Cgroup::counted_by(engine);
    let config = |events| cgroup.config(events, "");
    let exporter = Exporter::start(&config("faults"));
    let (cpu, mut runs, mut last) = (*cpus().last().unwrap(), 0.0, exporter.scrape());
    std::thread::scope(|scope| {
        let mut work = start_spin("faults", 100_000, cpu, &[&cgroup]);
        let reloads = scope.spawn(|| {
            for events in ["cs, faults", "faults", "faults, task-clock, cs"].repeat(2) {
                exporter.reload(&config(events));
                let scrape = exporter.scrape();
                scrape.since(&last);
                assert_eq!(scrape.has_prefix("pmu_cgroup_context_switches"), events.contains("cs"));
                last = scrape;
            }
        });
        loop {
            finish(work);
            runs += 1.0;
            if reloads.is_finished() {
                break;
            }
            work = start_spin("faults", 100_000, cpu, &[&cgroup]);
        }
    });
    let counted = exporter.scrape().value("pmu_cgroup_page_faults_total", &[]);
    assert_within(1.0, runs * 100_000.0, counted, "faults over six reloads");
}

#[test]
fn totals_go_on_under_the_other_engine() {
    need_root!();
    let cgroup = Cgroup::counted_by("bpf");
    let config = cgroup.config("faults", "");
    let exporter = Exporter::start(&config);
    for engine in ["perf", "bpf"] {
        spin("faults", 10_000, cpus()[0], &cgroup);
        exporter.reload(&config.replace("bpf", engine));
        assert_eq!(exporter.scrape().label_values("pmu_exporter_engine_info", "engine"), [engine]);
    }
    let counted = exporter.scrape().value("pmu_cgroup_page_faults_total", &[]);
    assert_within(1.0, 20_000.0, counted, "faults under both");
}

#[test]
fn what_is_no_longer_counted_has_no_series_and_goes_on_later() {
    need_root!();
    let cgroup = Cgroup::new();
    let config = cgroup.config("{event: faults, name: x}", "");
    let exporter = Exporter::start(&config);
    spin("faults", 10_000, cpus()[0], &cgroup);
    let before = exporter.scrape();
    exporter.reload(
        &(cgroup.config("{event: faults, name: x}", "exclude: '/**'") + "\nhost: {enabled: no}"),
    );
    assert!(!["pmu_host_x", "pmu_cgroup_x"].iter().any(|name| exporter.scrape().has_prefix(name)));
    exporter.reload(&config);
    assert_eq!(exporter.scrape().since(&before).value("pmu_cgroup_x_total", &[]), 0.0);

    fs::write(exporter.process.path("config.yaml"), config.replace("faults", "task-clock"))
        .unwrap();
    exporter.wait_for_log("the metric x would change its unit");
}

fn events(exporter: &Exporter) -> String {
    exporter.scrape().label_values("pmu_event_status", "event").join(" ")
}

pub fn only(event: &str) -> String {
    format!("cgroups: {{enabled: no}}\nevents: [{event}]\nmin_read_interval: 0s\n")
}

pub fn wait_for_event(exporter: &Exporter, event: &str) {
    wait_for(event, || (events(exporter) == event).then_some(()));
}

#[test]
fn a_bad_or_empty_config_leaves_the_old_one_running() {
    let exporter = Exporter::start_verbatim(command(BINARY), Some(&only("faults")));
    let file = exporter.process.path("config.yaml");
    assert_eq!(exporter.scrape().value(SUCCESSFUL, &[]), 1.0);
    for (text, cause) in [
        (Some(only("cylces")), "config.yaml, line 2: no CPU has an event"),
        (Some("hots: {}".into()), "line 1: unknown key"),
        (
            Some("otlp: {endpoint: 'https://127.0.0.1:1', tls: {ca_file: absent}}".into()),
            "cannot read absent",
        ),
        (Some("\n".into()), "is empty"),
        (None, "cannot read config.yaml"),
    ] {
        match text {
            Some(text) => fs::write(&file, text).unwrap(),
            None => fs::remove_file(&file).map(|()| exporter.process.signal(Signal::HUP)).unwrap(),
        }
        exporter.wait_for_log(cause);
        assert_eq!(
            (events(&exporter).as_str(), exporter.scrape().value(SUCCESSFUL, &[])),
            ("page_faults", 0.0)
        );
    }
    fs::write(&file, only("faults")).unwrap();
    wait_for("success", || (exporter.scrape().value(SUCCESSFUL, &[]) == 1.0).then_some(()));
}

#[test]
fn a_save_counts_once_it_is_complete_and_sighup_waits_for_that_too() {
    let exporter = Exporter::start_verbatim(command(BINARY), Some(&only("faults")));
    let mut file = fs::File::create(exporter.process.path("config.yaml")).unwrap();
    for (part, hangs_up) in only("cs").split_inclusive('\n').zip([false, true, false]) {
        file.write_all(part.as_bytes()).unwrap();
        hangs_up.then(|| exporter.process.signal(Signal::HUP));
        std::thread::sleep(Duration::from_millis(700));
        assert!(exporter.log_lines("reloaded").is_empty());
    }
    drop(file);
    wait_for_event(&exporter, "context_switches");
    exporter.wait_for_log("message=reloaded");
    let before = exporter.log_lines("message=reloaded").len();
    exporter.process.signal(Signal::HUP);
    wait_for("SIGHUP", || (exporter.log_lines("message=reloaded").len() > before).then_some(()));
}

#[test]
fn a_writer_that_never_closes_is_reported_and_sighup_overrules_it() {
    let exporter = Exporter::start_verbatim(command(BINARY), Some(&only("faults")));
    let mut file = fs::File::create(exporter.process.path("config.yaml")).unwrap();
    file.write_all(only("cs").as_bytes()).unwrap();
    exporter.wait_for_log("is still open for writing");
    assert_eq!(exporter.scrape().value(SUCCESSFUL, &[]), 0.0);
    exporter.process.signal(Signal::HUP);
    wait_for_event(&exporter, "context_switches");
}

#[test]
fn a_rename_and_a_configmaps_turn_are_noticed_every_time() {
    let dir = tempfile::TempDir::new().unwrap();
    let path = |name: &str| dir.path().join(name);
    // As the kubelet does it.
    let publish = |event: &str| {
        let old = fs::read_link(path("..data"));
        fs::create_dir(path(event)).unwrap();
        fs::write(path(event).join("c.yaml"), only(event)).unwrap();
        symlink(event, path("..data_tmp")).unwrap();
        fs::rename(path("..data_tmp"), path("..data")).unwrap();
        old.iter().for_each(|old| fs::remove_dir_all(dir.path().join(old)).unwrap());
    };
    publish("page_faults");
    symlink("..data/c.yaml", path("c.yaml")).unwrap();
    let mut exporter = command(BINARY);
    exporter.arg("--config").arg(path("c.yaml"));
    let exporter = Exporter::start_verbatim(exporter, None);
    for event in ["minor_faults", "major_faults"] {
        publish(event);
        wait_for_event(&exporter, event);
    }
    for event in ["cpu_migrations", "context_switches"] {
        fs::write(path("new"), only(event)).unwrap();
        fs::rename(path("new"), path("c.yaml")).unwrap();
        wait_for_event(&exporter, event);
    }
    fs::remove_dir_all(&dir).unwrap();
    exporter.wait_for_log("cannot read");
    fs::create_dir(&dir).and_then(|()| fs::write(path("c.yaml"), only("faults"))).unwrap();
    wait_for_event(&exporter, "page_faults");
}

#[test]
fn systemd_hears_that_it_is_ready_and_that_it_stops() {
    let dir = tempfile::TempDir::new().unwrap();
    let socket = UnixDatagram::bind(dir.path().join("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut exporter = command(BINARY);
    exporter.env("NOTIFY_SOCKET", dir.path().join("notify"));
    // Nothing counts, which must not make the unit fail.
    let exporter = Exporter::start_as(exporter, "events: [no_pmu/event/]");
    let heard = || {
        let mut message = [0; 64];
        let length = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    assert_eq!(heard(), "READY=1\n");
    exporter.process.signal(Signal::TERM);
    assert_eq!(heard(), "STOPPING=1\n");
}
