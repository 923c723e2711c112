//! Churn, scrapes, reloads, stops and inotify overflows, all at once and under both engines.

use crate::support::receiver::Receiver;
use crate::support::*;
use rustix::process::Signal;
use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

const FAULTS: &str = "pmu_cgroup_page_faults_total";
const PARENT: [(&str, &str); 1] = [("cgroup", "/")];
const ENGINES: [&str; 2] = ["bpf", "perf"];
const BETWEEN_CGROUPS: Duration = Duration::from_millis(20);
const FAULTS_IN_EACH: u64 = 1000;
const CLIENTS: usize = 3;
const MAX_SECONDS: u64 = 24 * 3600;

struct Soak {
    exporters: [Exporter; 2],
    parent: Cgroup,
    receiver: Receiver,
    cgroups: AtomicU64,
    scrapes: AtomicU64,
    rounds: AtomicU64,
    overflows: AtomicU64,
}

/// What must end where it began.
#[derive(Debug)]
struct Holdings {
    descriptors: usize,
    watches: usize,
    heap_kib: u64,
}

fn config(
    parent: &Cgroup,
    receiver: &Receiver,
    engine: &str,
    events: &str,
    retention: &str,
) -> String {
    let (root, otlp) =
        (parent.dir.display(), crate::otlp::block(&receiver.url, "grpc", "interval: 2s"));
    let cgroups =
        format!("root: {root}, include: [/, '/**'], engine: {engine}, retention: {retention}");
    format!("events: [{events}]\ncgroups: {{{cgroups}}}{otlp}")
}

impl Soak {
    fn reload(&self, events: &str, retention: &str) {
        for (exporter, engine) in self.exporters.iter().zip(ENGINES) {
            exporter.reload(&config(&self.parent, &self.receiver, engine, events, retention));
        }
    }

    fn run_for(&self, time: Duration) {
        let (start, cpus) = (Instant::now(), cpus());
        let goes_on = || start.elapsed() < time;
        self.reload("faults, minor-faults", "20s");
        std::thread::scope(|scope| {
            for exporter in self.exporters.iter().cycle().take(2 * CLIENTS) {
                scope.spawn(|| self.scrape_while(exporter, goes_on));
            }
            scope.spawn(|| (0..).take_while(|_| goes_on()).for_each(|round| self.disturb(round)));
            // On a schedule that catches up. Each path is used twice in a row.
            for tick in (1..).take_while(|_| goes_on()) {
                let child = self.parent.child((self.cgroups.fetch_add(1, Relaxed) / 2).to_string());
                spin("faults", FAULTS_IN_EACH, cpus[tick as usize % cpus.len()], &child);
                sleep((start + tick * BETWEEN_CGROUPS).saturating_duration_since(Instant::now()));
            }
        });
    }

    fn scrape_while(&self, exporter: &Exporter, goes_on: impl Fn() -> bool) {
        let mut last = exporter.scrape();
        while goes_on() {
            sleep(Duration::from_millis(250));
            let scrape = exporter.scrape();
            scrape.since(&last).value(FAULTS, &PARENT);
            self.scrapes.fetch_add(1, Relaxed);
            last = scrape;
        }
    }

    fn disturb(&self, round: u64) {
        self.reload(["faults, cs, task-clock", "faults"][round as usize % 2], "20s");
        sleep(Duration::from_secs(1));
        self.exporters.iter().for_each(|exporter| exporter.process.signal(Signal::STOP));
        if round.is_multiple_of(15) {
            let queue = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
            // Each turn is two events. A machine with a far longer queue is spared the overflow.
            let turns = Some(queue.trim().parse::<usize>().unwrap() / 2 + 1)
                .filter(|&turns| turns < 50_000);
            let passing = self.parent.dir.join("passing");
            (0..turns.unwrap_or(0)).for_each(|_| {
                fs::create_dir(&passing).and_then(|()| fs::remove_dir(&passing)).unwrap()
            });
            self.overflows.fetch_add(turns.is_some().into(), Relaxed);
        }
        let unseen = format!("/unseen-{}", self.rounds.fetch_add(1, Relaxed));
        let _unseen = self.parent.child(&unseen[1..]);
        sleep(Duration::from_millis(500));
        self.exporters.iter().for_each(|exporter| exporter.process.signal(Signal::CONT));
        self.exporters
            .iter()
            .for_each(|exporter| _ = exporter.scrape().value(FAULTS, &[("cgroup", &unseen)]));
        self.receiver.answer(receiver::Answer::Success);
        sleep(Duration::from_secs(1));
    }

    /// Lets the ended series go, and takes stock.
    fn rest(&self) -> [Holdings; 2] {
        for events in ["faults, major-faults", "faults"] {
            self.reload(events, "1ms");
            for exporter in &self.exporters {
                wait_for("the series to end", || {
                    (exporter.scrape().cgroups() == [1, 0, 0]).then_some(())
                });
            }
        }
        let dying = || self.parent.stat("cgroup.stat", "nr_dying_descendants");
        wait_for("the kernel to free every cgroup", || (dying() == 0.0).then_some(()));
        self.exporters.each_ref().map(|exporter| {
            let all = exporter.descriptors();
            let info = |fd| {
                fs::read_to_string(format!("/proc/{}/fdinfo/{fd}", exporter.process.child.id()))
            };
            // A socket or a file of /proc may be open for a push.
            let lasting = all.iter().filter(|(_, target)| {
                !["socket:", "/proc"].iter().any(|kind| target.to_string_lossy().starts_with(kind))
            });
            assert!(all.len() - lasting.clone().count() < 10, "{all:?}");
            Holdings {
                descriptors: lasting.count(),
                watches: all
                    .iter()
                    .flat_map(|fd| info(fd.0))
                    .map(|text| text.matches("inotify wd:").count())
                    .sum(),
                heap_kib: exporter.thread_status("RssAnon:")[0],
            }
        })
    }
}

/// `SOAK_SECONDS` makes it longer.
#[test]
fn nothing_falls_fails_or_leaks() {
    need_root!();
    let seconds = std::env::var("SOAK_SECONDS")
        .map_or(12, |text| text.parse().expect("SOAK_SECONDS is a number"));
    assert!(seconds <= MAX_SECONDS, "SOAK_SECONDS is at most {MAX_SECONDS}");
    let (parent, receiver) = (Cgroup::new(), Receiver::start(None));
    let binary = release_binary().unwrap_or(BINARY.into());
    let exporters = ENGINES.map(|engine| {
        Exporter::start_as(command(&binary), &config(&parent, &receiver, engine, "faults", "20s"))
    });
    let [cgroups, scrapes, rounds, overflows] = Default::default();
    let soak = Soak { exporters, parent, receiver, cgroups, scrapes, rounds, overflows };
    // Brings the threads and buffers that stay.
    soak.run_for(Duration::from_secs(seconds / 60 + 3));
    let before = soak.rest();
    soak.run_for(Duration::from_secs(seconds));
    let after = soak.rest();

    let Soak { cgroups, scrapes, rounds, overflows, .. } = &soak;
    println!(
        "{cgroups:?} cgroups, {scrapes:?} scrapes, {rounds:?} reloads and stops, {overflows:?} overflows"
    );
    for (((exporter, engine), before), after) in
        soak.exporters.iter().zip(ENGINES).zip(before).zip(after)
    {
        println!(
            "{engine}: from {before:?} to {after:?}, peak {} KiB",
            exporter.thread_status("VmHWM:")[0]
        );
        let (scrape, work) = (exporter.scrape(), cgroups.load(Relaxed) * FAULTS_IN_EACH);
        assert_within(1.0, work as f64, scrape.value(FAULTS, &PARENT), "the parent's faults");
        assert_eq!(scrape.value("pmu_exporter_read_errors_total", &[]), 0.0);
        assert_eq!((after.descriptors, after.watches), (before.descriptors, before.watches));
        assert!(after.heap_kib < before.heap_kib + 2048);
        let other_lines =
            exporter.log_lines("").len() - exporter.log_lines("message=reloaded").len();
        assert!(other_lines < 20, "{}", exporter.process.log());
    }
}
