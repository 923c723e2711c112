//! What real programs lose to the default config, on this kernel. Each server and its clients have a cgroup.
//!
//! Short runs with and without the exporter alternate, so that the machine's moods hit both alike.

use crate::programs::binary;
use crate::report::{figure, verdict};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use test_support::*;

const PAIRS: usize = 30;
/// Student's t for 95%, with that many.
const T: f64 = 2.05;
const MOST_LOST: f64 = 2.0;
const POSTGRESQL: &str = "/usr/lib/postgresql/15/bin";

/// A name, a server, and a client that prints nothing if its time is its result. Each is a line for a shell, in a
/// directory of their own. `$PORT` is a free one on loopback.
const WORKLOADS: [[&str; 3]; 5] = [
    ["redis, 1 client", REDIS, "redis-benchmark -p $PORT -c 1 -n 12000 -t get -q >/dev/null"],
    ["redis, 50 clients", REDIS, "redis-benchmark -p $PORT -c 50 -n 60000 -t get -q >/dev/null"],
    [
        "nginx",
        "echo \"daemon off; master_process off; pid pid; error_log stderr; events {} \
         http { access_log off; server { listen 127.0.0.1:$PORT; return 200 ok; } }\" >conf; exec nginx -p . -c conf",
        "wrk -t 1 -c 16 -d 1s http://127.0.0.1:$PORT | awk '/^Requests/ { print 1 / $2 }'",
    ],
    [
        "pgbench",
        "chown 65534 . && exec setpriv --reuid=65534 --regid=65534 --clear-groups sh -c \
         'initdb -U bench data >&2 && exec postgres -D data -p $PORT -h 127.0.0.1 -k .'",
        "export PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=bench PGDATABASE=postgres; \
         { [ -e filled ] || { pgbench -i -q && touch filled; }; } && pgbench -n -S -c 4 -t 2500 >/dev/null",
    ],
    ["a parallel compile", "", "seq 4 | xargs -P 4 -I N cc -O1 -c -o N.o $SOURCE"],
];
const REDIS: &str = "exec redis-server --bind 127.0.0.1 --port $PORT --save '' >&2";

/// Asks its server to end, so that its children do too.
struct Served(Process);

impl Drop for Served {
    fn drop(&mut self) {
        self.0.signal(rustix::process::Signal::TERM);
        self.0.child.wait().ok();
    }
}

pub fn table() -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::ASCII_MARKDOWN);
    table.set_header([
        "Workload",
        "Switches a second",
        "Lost",
        "Our programs' own time",
        "Target, at most",
    ]);
    for [name, server, client] in WORKLOADS {
        let ([lost, margin], [switches, own]) = measure(server, client);
        let target = match (lost - margin > MOST_LOST, lost + margin <= MOST_LOST) {
            (false, false) => format!("{MOST_LOST}%: within the noise"),
            (_, is_met) => verdict(format!("{MOST_LOST}%"), is_met),
        };
        let lost = format!("{lost:+.1}% ± {margin:.1}%");
        table.add_row([name.to_owned(), figure(switches, ""), lost, figure(own, "%"), target]);
    }
    table
}

/// The percentage that is lost, with its margin. Also the switches in a second, and the percentage of the
/// workload's CPU time that the exporter gives as its own.
fn measure(server: &str, client: &str) -> ([f64; 2], [f64; 2]) {
    let parent = Cgroup::new();
    let [of_server, of_client] =
        ["server.service", "client.service"].map(|name| parent.child(name));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let shell = |cgroup: &Cgroup, line: &str| -> Command {
        let mut shell = command_in(cgroup, Path::new("sh"));
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rigs/spin.c");
        shell.env("PATH", format!("{POSTGRESQL}:{}", std::env::var("PATH").unwrap()));
        shell.args(["-c", line]).env("PORT", port.to_string()).env("SOURCE", source);
        shell
    };
    let served = Served(Process::start(shell(&of_server, server), ""));
    let attempt = || {
        let started = Instant::now();
        let ran = Outcome::of(shell(&of_client, client).current_dir(served.0.path("")));
        let seconds = started.elapsed().as_secs_f64();
        (ran.status == 0).then(|| (ran.stdout.trim().parse().unwrap_or(seconds), seconds))
    };
    let is_listening =
        || server.is_empty() || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
    wait_for(client, || is_listening().then(attempt)?);
    let run = || attempt().expect(client);

    let mut sums = [0.0; 4];
    let mut watched = || {
        let exporter = Exporter::start_verbatim(command(binary()), None);
        let (before, used) = (exporter.scrape(), parent.stat("cpu.stat", "usage_usec"));
        let (cost, seconds) = run();
        let used = (parent.stat("cpu.stat", "usage_usec") - used) / 1e6;
        let rise = exporter.scrape().since(&before);
        let own = |name| rise.value(&format!("pmu_exporter_{name}_total"), &[]);
        let parts = [own("switches"), seconds, own("switch_overhead_seconds"), used];
        sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
        cost
    };
    let logarithms = Vec::from_iter((0..PAIRS).map(|pair| -> f64 {
        match pair % 2 {
            0 => watched().ln() - run().0.ln(),
            _ => -run().0.ln() + watched().ln(),
        }
    }));
    let mean = logarithms.iter().sum::<f64>() / PAIRS as f64;
    let variance = logarithms.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (PAIRS - 1) as f64;
    let margin = T * (variance / PAIRS as f64).sqrt();
    ([100.0 * mean.exp_m1(), 100.0 * margin], [sums[0] / sums[1], 100.0 * sums[2] / sums[3]])
}
