//! The exporter's memory, under a real limit and with clients that stall.

use crate::support::*;
use socket2::{Domain, Socket, Type};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

const FAULTS: &str = "pmu_cgroup_page_faults_total";
const WARNING: &str = "needs more memory than the exporter may use";

fn with_links(mut command: Command, pods: &ManyPods) -> Command {
    command.arg("--path.container-logs").arg(pods.links.path());
    command
}

fn limited_to(mebibytes: usize) -> Option<MemoryCgroup> {
    is_root().then(|| MemoryCgroup::new(mebibytes)).flatten()
}

/// Each is one more column in every row.
fn many_events() -> String {
    let names = ["faults", "minor-faults", "major-faults", "cs", "migrations", "alignment-faults"];
    Vec::from_iter(names.map(|name| format!("{name}, {name}:u, {name}:k"))).join(", ")
}

#[test]
fn with_2000_containers_450_clients_that_stall_fit_in_the_charts_limit() {
    let Some(cgroup) = limited_to(128) else { return skip("root and the memory controller") };
    let pods = ManyPods::new(2000);
    let command = with_links(cgroup.command(BINARY.as_ref()), &pods);
    let exporter = Exporter::start_verbatim(command, Some(&pods.config(EIGHT_EVENTS, "")));
    pods.run_in_each();
    let gzip = "Accept-Encoding: gzip\r\n";
    for (path, header) in
        [("/metrics", gzip), ("/metrics", ""), ("/api/v1/status", gzip), ("/api/v1/catalog", gzip)]
    {
        let ask = |_| {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            socket.set_recv_buffer_size(4096).unwrap();
            socket.connect(&exporter.address.parse::<SocketAddr>().unwrap().into()).unwrap();
            let mut stream = TcpStream::from(socket);
            write!(stream, "GET {path} HTTP/1.1\r\nHost: a\r\n{header}\r\n").unwrap();
            stream
        };
        let stalled = Vec::from_iter((0..450).map(ask));
        assert!(stalled.iter().all(|stream| stream.peek(&mut [0]).unwrap() == 1));
        assert_eq!(exporter.scrape().select(FAULTS, &[]).len(), 2000);
        println!("{path} {header:?}: the peak is {} MiB", cgroup.peak_mib());
    }
    assert!(cgroup.peak_mib() < 100.0);
}

#[test]
fn clients_that_stall_on_readings_of_their_own_make_room_for_the_next() {
    need_root!();
    let pods = ManyPods::new(2000);
    let exporter =
        Exporter::start_as(with_links(command(BINARY), &pods), &pods.config(EIGHT_EVENTS, ""));
    let answer = exporter.get("/metrics").1.len();
    let stalled = ["/metrics"; 20].map(|path| exporter.stalled_client(path));
    let is_whole =
        |mut stream: &TcpStream| stream.read_exact(&mut vec![0; answer * 9 / 10]).is_ok();
    assert!(is_whole(&stalled[19]) && !is_whole(&stalled[0]));
}

#[test]
fn stalled_clients_do_not_hold_their_answers() {
    need_root!();
    let pods = ManyPods::new(2000);
    let exporter =
        Exporter::start_as(with_links(command(BINARY), &pods), &pods.config(EIGHT_EVENTS, ""));
    // The heap takes a few scrapes to grow to the room that encoding needs, which no client holds.
    let [.., answer] = [(); 5].map(|()| exporter.get("/metrics").1.len());
    let resident = || exporter.thread_status("RssAnon:")[0] as usize * 1024;
    let before = resident();
    let paths = ["/metrics", "/metrics", "/metrics", "/api/v1/status"];
    let _stalled = paths.map(|path| exporter.stalled_client(path));
    let growth = resident().saturating_sub(before);
    assert!(answer > 6 << 20 && growth < answer / 3, "four answers of {answer} took {growth}");
}

#[test]
fn the_heap_does_not_grow_with_the_scrapes() {
    need_root!();
    let exporter = Exporter::start("");
    let heap_after = |scrapes| {
        (0..scrapes)
            .for_each(|_| drop(exporter.request("/metrics", &[("Accept-Encoding", "gzip")])));
        exporter.thread_status("RssAnon:")[0]
    };
    let [early, late] = [5, 200].map(heap_after);
    assert!(late < early + 512, "the heap grew from {early} to {late} KiB");
}

#[test]
fn cgroups_that_do_not_fit_the_memory_limit_are_left_out_and_it_is_said() {
    let Some(cgroup) = limited_to(58) else { return skip("root and the memory controller") };
    let pods = ManyPods::new(3000);
    let command = || with_links(cgroup.command(BINARY.as_ref()), &pods);
    let config = pods.config(&many_events(), "engine: bpf, per_cpu: true");
    let exporter = Exporter::start_as(command(), &format!("host: {{by: host}}\n{config}"));
    let rise = exporter.measure(|| pods.run_in_each());
    let _stalled = ["/metrics"; 4].map(|path| exporter.stalled_client(path));
    exporter.reload(&format!("host: {{by: cpu}}\n{config}"));

    let [tracked, _, dropped] = exporter.scrape().cgroups();
    println!("{tracked} fit, and the peak was {} MiB", cgroup.peak_mib());
    assert!(cgroup.peak_mib() < 58.0, "the estimate is too low");
    assert!(tracked > 0 && dropped > 0 && tracked + dropped == 3000, "{tracked} and {dropped}");
    assert!(!exporter.log_lines(WARNING).is_empty());
    let cause = format!("memory, 58 MiB, has room for about {tracked} cgroups; raise it");
    assert_eq!(exporter.log_lines(&cause).len(), 1);
    let sum = |metric| rise.select(metric, &[]).iter().map(|series| series.1).sum::<f64>();
    let attributed = sum(FAULTS) + sum("pmu_unattributed_page_faults_total");
    assert_within(5.0, sum("pmu_host_page_faults_total"), attributed, "nothing vanishes");
}

#[test]
fn what_check_estimates_is_enough() {
    need_root!();
    let pods = ManyPods::new(2000);
    let config = pods.config(EIGHT_EVENTS, "engine: bpf");
    let links = pods.links.path().to_str().unwrap();
    let checked = run_with(&config, &["check", "--json", "--path.container-logs", links]).json();
    assert_eq!(checked["cost"]["cgroups"], 2000);
    let [peak, each] = ["memory_bytes", "memory_bytes_per_cgroup"]
        .map(|key| checked["cost"][key].as_u64().unwrap() as usize);
    // A ninth more are kept for cgroups that end.
    let limit = (peak + each * 2000 / 8).div_ceil(1 << 20);
    let Some(cgroup) = limited_to(limit) else { return skip("the memory controller") };
    let exporter = Exporter::start_as(with_links(cgroup.command(BINARY.as_ref()), &pods), &config);
    pods.run_in_each();
    pods.while_watched(&exporter, || {
        let _stalled = ["/metrics"; 4].map(|path| exporter.stalled_client(path));
        exporter.reload(&format!("host: {{by: host}}\n{config}"));
    });
    assert_eq!(exporter.scrape().cgroups(), [2000, 0, 0]);
    assert_eq!(exporter.log_lines(WARNING), [""; 0]);
    println!("the peak was {} MiB of {limit}", cgroup.peak_mib());
    assert!(cgroup.peak_mib() > limit as f64 / 2.0, "the estimate is far too high");
}

#[test]
fn where_the_bpf_program_would_not_load_in_that_memory_the_perf_engine_counts() {
    let Some(limit) = limited_to(20) else { return skip("root and the memory controller") };
    let cgroup = Cgroup::new();
    let exporter = Exporter::start_as(limit.command(BINARY.as_ref()), &cgroup.config("faults", ""));
    let rise = exporter.measure(|| spin("faults", 10_000, cpus()[0], &cgroup));
    assert_within(1.0, 10_000.0, rise.value(FAULTS, &[]), "the cgroup");
    assert_eq!(rise.label_values("pmu_exporter_engine_info", "engine"), ["perf"]);
    assert_eq!(exporter.log_lines("raise the limit on memory").len(), 1);
}

#[test]
fn the_default_set_gives_way_before_cgroups_or_the_engine_do() {
    let Some(limit) = limited_to(64) else { return skip("root and the memory controller") };
    let parent = Cgroup::new();
    let children = Vec::from_iter((0..1300).map(|n| parent.child(n.to_string())));
    let config = format!("cgroups: {{include: ['{}/*']}}", parent.path);
    let exporter = Exporter::start_as(limit.command(BINARY.as_ref()), &config);
    crate::time_by_default::assert_does_without(&exporter, "raise the limit on memory");
    let scrape = exporter.scrape();
    assert_eq!(scrape.label_values("pmu_exporter_engine_info", "engine"), ["bpf"]);
    assert_eq!(scrape.cgroups(), [1300, 0, 0]);

    drop(children);
    exporter.reload(&format!("host: {{by: host}}\n{config}"));
    assert_eq!(exporter.scrape().status("io_wait_seconds", "cgroup"), "counting");
}
