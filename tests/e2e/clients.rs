//! Clients that are many, slow, idle or malformed.

use crate::support::*;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

const REQUEST: &[u8] = b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n";

fn connect(exporter: &Exporter, sends: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(&exporter.address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(sends).unwrap();
    stream
}

/// Fails where the server keeps the connection open.
fn read_to_its_end(mut stream: TcpStream) -> String {
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn with_200_idle_or_slow_clients_50_scrapers_get_whole_answers_in_bounded_memory() {
    need_root!();
    let parent = Cgroup::new();
    let _children = long_named_children(&parent, 2000);
    let exporter = Exporter::start(&parent.config(EIGHT_EVENTS, "limit: 3000"));
    let body = exporter.get("/metrics").1.len();
    assert!(body > 4 << 20, "more than a socket's buffers take");
    let at_rest = exporter.thread_status("VmHWM:")[0];

    // Each of the first that do not read gets a reading of its own.
    let mut idle: Vec<_> = (0..8).map(|_| exporter.stalled_client("/metrics")).collect();
    idle.extend((0..192).map(|n| connect(&exporter, [&[][..], &REQUEST[..20], REQUEST][n % 3])));
    std::thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| {
                for _ in 0..2 {
                    let (status, text) = exporter.get("/metrics");
                    let series =
                        text.lines().filter(|line| line.starts_with("pmu_cgroup_")).count();
                    assert_eq!((status, series), (200, 8 * 2001));
                }
            });
        }
    });
    let growth = (exporter.thread_status("VmHWM:")[0] - at_rest) as usize * 1024;
    println!("answers of {body} bytes raised the peak by {growth}");
    assert!(growth < 4 * body, "{growth} bytes for answers of {body}");
}

#[test]
fn past_the_limit_on_connections_the_stalest_go_and_a_scraper_gets_in() {
    let mut limited = command("sh");
    limited.args(["-c", "ulimit -n 256; exec \"$@\"", "sh", BINARY]);
    let exporter = Exporter::start_as(limited, "cpus: 0");
    let at_rest = exporter.descriptors().len();
    let mut kept_alive: Vec<_> = (0..300).map(|_| connect(&exporter, REQUEST)).collect();
    assert!(exporter.scrape().has_prefix("process_open_fds"));
    assert!(exporter.descriptors().len() <= at_rest + 32 + 1);
    read_to_its_end(kept_alive.remove(0));
}

#[test]
fn the_listener_still_accepts_when_descriptors_have_run_out() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let exporter = Exporter::start("");
    let limit =
        Some(exporter.descriptors().into_iter().map(|(number, _)| number).max().unwrap() + 4);
    let pid = Pid::from_child(&exporter.process.child);
    prlimit(Some(pid), Resource::Nofile, Rlimit { current: limit, maximum: limit }).unwrap();
    let is_answered = |stream: &TcpStream| stream.peek(&mut [0]).is_ok_and(|length| length > 0);
    let kept_alive = (0..60).map(|_| connect(&exporter, REQUEST)).take_while(is_answered);
    let kept_alive: Vec<_> = kept_alive.collect();
    assert_eq!(kept_alive.len(), 60);
    assert!(exporter.scrape().has_prefix("pmu_event_status"));
}

#[test]
fn a_request_that_is_too_large_or_too_slow_is_cut_off_and_an_idle_scraper_is_not() {
    let exporter = Exporter::start("");
    let with_header = |size| {
        format!("GET /-/healthy HTTP/1.1\r\nConnection: close\r\nX: {}\r\n\r\n", "x".repeat(size))
    };
    let status = |size| read_to_its_end(connect(&exporter, with_header(size).as_bytes()));
    assert!(status(15 << 10).starts_with("HTTP/1.1 200"));
    assert!(!status(40 << 10).starts_with("HTTP/1.1 200"));

    let answered = || {
        Some(connect(&exporter, REQUEST)).filter(|stream| stream.peek(&mut [0]).is_ok()).unwrap()
    };
    let (mut scraper, mut slow_later) = (answered(), answered());
    slow_later.write_all(&REQUEST[..20]).unwrap();
    for stream in [connect(&exporter, b""), connect(&exporter, &REQUEST[..20]), slow_later] {
        read_to_its_end(stream);
    }
    scraper.write_all(with_header(1).as_bytes()).unwrap();
    assert!(read_to_its_end(scraper).ends_with("healthy\n"));
}
