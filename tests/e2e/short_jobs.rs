//! `cgroups.start_at_zero`: Prometheus counts a short job once, however its scrapes arrive.

use crate::support::*;
use socket2::{Domain, Socket, Type};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

const FAULTS: &str = "pmu_cgroup_page_faults_total";
const JOB: f64 = 10_000.0;
/// It bounds the hold at 3 s, also where load makes the scrapes of a test irregular.
const RETENTION: &str = "retention: 6s";
const INTERVAL: Duration = Duration::from_millis(200);

/// The stream comes from 127.0.0.`host`.
fn connect_from(host: u8, to: &str) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, host], 0)).into()).unwrap();
    socket.connect(&to.parse::<SocketAddr>().unwrap().into()).unwrap();
    socket.into()
}

struct Node {
    exporter: Exporter,
    kubelet: Kubelet,
}

impl Node {
    fn start() -> Node {
        let kubelet = Kubelet::new("bpf");
        Node { exporter: kubelet.start("faults", RETENTION), kubelet }
    }

    /// Its cgroup has gone when this returns.
    fn run_job(&self, name: &str) {
        let cgroup = self.kubelet.root.child(format!("{name}.service"));
        self.exporter.catch_up();
        spin("faults", JOB as u64, cpus()[0], &cgroup);
    }

    /// As Prometheus does it, one interval after the last.
    fn scrape_from(&self, host: u8) -> Scrape {
        self.scrape_after(INTERVAL, host)
    }

    fn scrape_after(&self, pause: Duration, host: u8) -> Scrape {
        std::thread::sleep(pause);
        let (mut stream, mut answer) = (connect_from(host, &self.exporter.address), String::new());
        let header = "X-Prometheus-Scrape-Timeout-Seconds: 0.2";
        write!(stream, "GET /metrics HTTP/1.0\r\n{header}\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        Scrape::parse(answer.split_once("\r\n\r\n").unwrap().1)
    }

    /// Scrapes from each of `hosts` in turn, until `unit` has had its count for two rounds.
    fn scrape_until_counted(&self, hosts: &[u8], unit: &str) -> Vec<Scrape> {
        let mut scrapes = Vec::new();
        wait_for("the count", || {
            scrapes.extend(hosts.iter().map(|host| self.scrape_from(*host)));
            let labels = [("unit", unit)];
            let counted = samples(&scrapes, FAULTS, &labels).filter(|count| *count > 0.0);
            (counted.count() >= 2 * hosts.len()).then_some(())
        });
        scrapes
    }
}

fn samples(all: &[Scrape], metric: &str, labels: &[(&str, &str)]) -> impl Iterator<Item = f64> {
    all.iter().filter_map(move |scrape| Some(scrape.select(metric, labels).first()?.1))
}

/// As PromQL's `increase()`, but without its extrapolation. A fall is a restart from 0.
fn increase(scrapes: &[Scrape], metric: &str, labels: &[(&str, &str)]) -> f64 {
    let samples = Vec::from_iter(samples(scrapes, metric, labels));
    samples.windows(2).map(|two| if two[1] < two[0] { two[1] } else { two[1] - two[0] }).sum()
}

#[track_caller]
fn assert_counted_once(scrapes: &[Scrape]) {
    assert_within(1.0, JOB, increase(scrapes, FAULTS, &[("unit", "job.service")]), "the job");
}

#[test]
fn from_three_addresses_in_turn() {
    need_root!();
    let node = Node::start();
    [2, 3, 4].into_iter().for_each(|host| drop(node.scrape_from(host)));
    node.run_job("job");
    assert_counted_once(&node.scrape_until_counted(&[2, 2, 3, 3, 4], "job.service"));
}

#[test]
fn when_the_target_moves_to_another_server_and_back() {
    need_root!();
    let node = Node::start();
    [2, 2, 3, 3].into_iter().for_each(|host| drop(node.scrape_from(host)));
    node.run_job("job");
    let in_shared_storage = [3, 2].map(|host| node.scrape_until_counted(&[host], "job.service"));
    assert_counted_once(&Vec::from_iter(in_shared_storage.into_iter().flatten()));
}

#[test]
fn when_the_first_scrape_with_the_zero_times_out() {
    need_root!();
    let node = Node::start();
    (0..3).for_each(|_| drop(node.scrape_from(2)));
    node.run_job("job");
    assert_counted_once(&node.scrape_until_counted(&[2], "job.service")[1..]);
}

#[test]
fn when_it_ran_before_the_first_scrape() {
    need_root!();
    let node = Node::start();
    node.run_job("job");
    assert_counted_once(&node.scrape_until_counted(&[2], "job.service"));
}

#[test]
fn by_the_slower_of_two_servers_on_one_address() {
    need_root!();
    let node = Node::start();
    // The slow one comes halfway between two scrapes of the fast one.
    let round = || {
        let pauses = [INTERVAL / 2, INTERVAL, INTERVAL, INTERVAL, INTERVAL];
        (pauses.map(|pause| node.scrape_after(pause, 2)), node.scrape_after(INTERVAL / 2, 2))
    };
    drop([round(), round()]);
    node.run_job("job");
    let (fast, slow): (Vec<_>, Vec<_>) = (0..5).map(|_| round()).unzip();
    assert_counted_once(&Vec::from_iter(fast.into_iter().flatten()));
    assert_counted_once(&slow);
}

#[test]
fn what_is_evicted_while_it_is_held_goes_to_the_remainder() {
    need_root!();
    let kubelet = Kubelet::new("bpf");
    let node = Node { exporter: kubelet.start("faults", "limit: 1000"), kubelet };
    node.scrape_from(2);
    ["a", "b"].iter().for_each(|name| node.run_job(name));
    let held = node.scrape_from(2);
    assert_eq!(Vec::from_iter(held.select(FAULTS, &[]).iter().map(|series| series.1)), [0.0; 2]);

    let more = Vec::from_iter((0..1000).map(|n| node.kubelet.root.child(format!("{n}.service"))));
    node.exporter.scrape();
    drop(more);
    // The remainder also has the rest of the machine, so two kinds of client take the same reading.
    let config = node.kubelet.config("faults", "limit: 1000");
    node.exporter.reload_verbatim(&format!("{config}\nmin_read_interval: 1h"));
    let [by_prometheus, by_curl] = [node.scrape_from(2), node.exporter.scrape()];
    assert_eq!(by_curl.value("pmu_exporter_cgroups_evicted_total", &[]), 2.0);
    let of = |scrape: &Scrape| scrape.value("pmu_unattributed_page_faults_total", &[]);
    let remainder = of(&by_prometheus) - of(&by_curl);
    assert_within(1.0, 2.0 * JOB, remainder, "what other clients had in the jobs' series");
}

/// Passes each request on over a new connection, from one of three addresses in turn.
fn start_proxy(target: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, target) = (listener.local_addr().unwrap().to_string(), target.to_owned());
    std::thread::spawn(move || {
        for (client, host) in listener.incoming().flatten().zip([2, 2, 3, 3, 4].into_iter().cycle())
        {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\r\n");
            let mut upstream = connect_from(host, &target);
            write!(upstream, "{head}\r\nConnection: close\r\n\r\n").unwrap();
            std::io::copy(&mut upstream, &mut &client).ok();
        }
    });
    address
}

#[test]
fn by_each_of_two_real_servers_of_which_one_is_behind_a_proxy() {
    need_root!();
    need!(has_program("prometheus"), "prometheus");
    let node = Kubelet::new("bpf");
    let config = node.config("faults", "retention: 20s, aggregate: {by: [workload]}");
    let exporter = Exporter::start_verbatim(node.exporter(), Some(&config));
    let targets = [exporter.address.clone(), start_proxy(&exporter.address)];
    let servers = targets.map(|target| Prometheus::scraping("prometheus", &target, ""));
    servers.iter().for_each(|server| server.wait_for_scrapes(5));
    for suffix in ["x2k9q", "b4n7z", "c5p8w", "d6q2v", "f7r4t"] {
        let (_pod, app) = node.pod_with_container(&format!("report-29012345-{suffix}"));
        spin("faults", JOB as u64, cpus()[0], &app);
    }
    for server in &servers {
        wait_for("the counts", || server.query(&format!("count({FAULTS} > 0) == 5")));
        server.wait_for_scrapes(5);
        for metric in [FAULTS, "pmu_aggregate_page_faults_total"] {
            let over_time = |function| {
                let series = format!("{metric}{{workload='report'}}");
                server.query(&format!("sum({function}({series}[2m]))")).unwrap()
            };
            assert_eq!(["min_over_time", "resets"].map(over_time), [0.0, 0.0], "{metric}");
            assert_within(1.0, 5.0 * JOB, over_time("max_over_time"), metric);
            assert!((5.0 * JOB..7.0 * JOB).contains(&over_time("increase")), "{metric}");
        }
    }
}

#[test]
fn other_clients_get_the_count_at_once_and_a_reload_makes_nothing_fall() {
    need_root!();
    let node = Node::start();
    let count = |scrape: Scrape, unit| scrape.value(FAULTS, &[("unit", unit)]);
    let turn =
        |on| node.exporter.reload(&node.kubelet.config("faults", &format!("start_at_zero: {on}")));
    node.run_job("first");
    assert_eq!(count(node.scrape_from(2), "first.service"), 0.0);
    assert_within(1.0, JOB, count(node.exporter.scrape(), "first.service"), "curl");

    turn(false);
    node.run_job("second");
    assert_within(1.0, JOB, count(node.scrape_from(2), "second.service"), "while it is off");
    turn(true);
    assert_within(1.0, JOB, count(node.scrape_from(3), "second.service"), "once it is on again");
}

/// A 0 before its total would put all its past work into one interval.
#[test]
fn a_series_that_only_changes_its_labels_does_not_start_anew() {
    need_root!();
    let node = Node::start();
    let service = node.kubelet.root.child("a.service");
    spin("faults", 5000, cpus()[0], &service);
    let total = node.scrape_until_counted(&[2], "a.service").pop().unwrap().value(FAULTS, &[]);
    node.exporter.reload(&node.kubelet.config("faults", "labels: ['/(?<letter>.)[.]service']"));
    assert_eq!(node.scrape_from(2).value(FAULTS, &[("letter", "a")]), total);
}
