//! How long a person waits for each command and route, beyond the time that it watches. The workloads are
//! containers with the default events, and a task has run in each before every reading.

use crate::programs::{binary, cpu_milliseconds};
use crate::report::{figure, medians};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};
use test_support::*;

const ROUNDS: usize = 3;
const POD: &str = "payment-gateway-api-7d9f8b6c54-00000";
const WATCHED_MS: f64 = 300.0;
/// `doctor` counts for so long.
const TRIAL_MS: f64 = 1100.0;

struct Node {
    pods: ManyPods,
    config: tempfile::NamedTempFile,
    cgroup: Cgroup,
}

pub fn table() -> comfy_table::Table {
    let [small, large] = [10, 10_000].map(|workloads| Node::new(workloads).measure());
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::ASCII_MARKDOWN);
    table.set_header(["Wait", "10 workloads", "10,000"]);
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        table.add_row([name.to_owned(), figure(small, "ms"), figure(large, "ms")]);
    }
    table
}

fn milliseconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let (started, outcome) = (Instant::now(), work());
    (1e3 * started.elapsed().as_secs_f64(), outcome)
}

impl Node {
    fn new(workloads: usize) -> Node {
        let (pods, config) = (ManyPods::new(workloads), tempfile::NamedTempFile::new().unwrap());
        let (root, limit) = (pods.root.dir.display(), workloads.max(2000));
        let text = format!("cgroups: {{root: {root}, limit: {limit}}}\nmin_read_interval: 0s");
        std::fs::write(&config, text).unwrap();
        Node { pods, config, cgroup: Cgroup::new() }
    }

    fn command(&self) -> Command {
        let mut command = command_in(&self.cgroup, &binary());
        command.arg("--path.container-logs").arg(self.pods.links.path());
        command.arg("--config").arg(self.config.path());
        command
    }

    fn median<T>(&self, mut work: impl FnMut() -> T) -> f64 {
        medians(ROUNDS, || {
            self.pods.run_in_each();
            [milliseconds(&mut work).0]
        })[0]
    }

    fn measure(&self) -> Vec<(&'static str, f64)> {
        let run =
            |words: &[&str]| self.median(|| Outcome::of(self.command().args(words)).succeeded());
        let watch = format!("{WATCHED_MS}ms");
        let mut rows = vec![
            (
                "The start, until it is ready",
                self.median(|| Exporter::start_verbatim(self.command(), None)),
            ),
            ("`check`", run(&["check"])),
            ("`doctor`", self.median(|| Outcome::of(self.command().arg("doctor"))) - TRIAL_MS),
            ("`events`", run(&["events"])),
            ("`verify`", run(&["verify"])),
            ("`why`", run(&["why", POD, "--duration", &watch]) - WATCHED_MS),
        ];
        let exporter = Exporter::start_verbatim(self.command(), None);
        let get = |path: &str| {
            let (status, text) = exporter.get(path);
            assert_eq!(status, 200, "{text}");
            text
        };
        let remote = ["why", POD, "--duration", &watch, "--url", &exporter.address];
        let mut page: Value = serde_json::from_str(&get("/api/v1/interval")).unwrap();
        let refresh = || {
            let next =
                format!("/api/v1/interval?started={}&since={}", page["started"], page["uptime"]);
            page = serde_json::from_str(&get(&next)).unwrap();
        };
        rows.extend([
            (
                "`why --url`",
                self.median(|| Outcome::of(command(binary()).args(remote)).succeeded())
                    - WATCHED_MS,
            ),
            (
                "`/api/v1/why`",
                self.median(|| get(&format!("/api/v1/why?target={POD}&duration={watch}")))
                    - WATCHED_MS,
            ),
            ("The page's refresh", self.median(refresh)),
            ("`/api/v1/status`", self.median(|| get("/api/v1/status"))),
            ("`/metrics`", self.median(|| get("/metrics"))),
        ]);
        drop(exporter);
        rows.extend(self.top());
        rows.push(("CPU time for a push over OTLP", self.push()));
        rows
    }

    fn top(&self) -> [(&'static str, f64); 3] {
        let command = self.command();
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let line = String::from_iter(words.map(|word| format!("'{}' ", word.display())));
        let (first, tmux) = milliseconds(|| {
            let tmux = Tmux::start(&format!("{line} top"));
            tmux.wait_for("istio-proxy");
            tmux
        });
        let key = medians(ROUNDS, || {
            let before = tmux.wait_for("istio-proxy");
            let (time, _) = milliseconds(|| {
                tmux.press(&["Enter"]);
                tmux.wait_until(|screen| screen.lines().nth(2) != before.lines().nth(2))
            });
            tmux.press(&["Escape"]);
            std::thread::sleep(Duration::from_millis(300));
            [time]
        });
        let before = cpu_milliseconds(&self.cgroup);
        let (time, ()) = milliseconds(|| {
            for _ in 0..5 {
                self.pods.run_in_each();
                std::thread::sleep(Duration::from_millis(800));
            }
        });
        let each_second = 1e3 * (cpu_milliseconds(&self.cgroup) - before) / time;
        [
            ("`top`, to its first table", first),
            ("A key in `top`", key[0]),
            ("CPU time of `top` in a second", each_second),
        ]
    }

    /// The receiver takes all, and reads none of it.
    fn push(&self) -> f64 {
        const PUSHES: u32 = 4;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut command = self.command();
        command.env(
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("http://{}", listener.local_addr().unwrap()),
        );
        command.env("OTEL_METRIC_EXPORT_INTERVAL", "2000");
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| _ = acknowledge(stream))
        });
        let exporter = Exporter::start_verbatim(command, None);
        self.pods.run_in_each();
        std::thread::sleep(Duration::from_secs(3));
        let (before, started) = (cpu_milliseconds(&self.cgroup), Instant::now());
        for push in 1..=PUSHES {
            self.pods.run_in_each();
            std::thread::sleep((Duration::from_secs(2) * push).saturating_sub(started.elapsed()));
        }
        let each = (cpu_milliseconds(&self.cgroup) - before) / f64::from(PUSHES);
        assert_eq!(exporter.scrape().value("pmu_exporter_otlp_failures_total", &[]), 0.0);
        each
    }
}

fn acknowledge(stream: std::net::TcpStream) -> std::io::Result<()> {
    let (mut reader, mut line, mut length) = (BufReader::new(&stream), String::new(), 0);
    while reader.read_line(&mut line)? > 0 {
        if let Some(number) = line.to_lowercase().strip_prefix("content-length:") {
            length = number.trim().parse().unwrap();
        } else if line == "\r\n" {
            std::io::copy(&mut reader.by_ref().take(length), &mut std::io::sink())?;
            (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Type: application/x-protobuf\r\nContent-Length: 0\r\n\r\n")?;
        }
        line.clear();
    }
    Ok(())
}
