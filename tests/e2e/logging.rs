//! A log that nobody reads.

use crate::support::*;
use rustix::process::{Pid, Signal, kill_process};
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::time::Duration;

const DROPPED: &str = "pmu_exporter_log_lines_dropped_total";
/// What the exporter logs for each of [`Logged::make_log_lines`]'s connections.
const LINE: &str = "a connection has failed";
/// More than the pipe and the exporter's queue hold together.
const MANY: usize = 2000;

/// Every write blocks until the reader reads.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let size = rustix::pipe::fcntl_setpipe_size(&writer, 4096).unwrap();
    writer.write_all(&vec![b'\n'; size]).unwrap();
    (reader, writer)
}

fn read_to_its_end(mut reader: PipeReader) -> String {
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    text
}

/// An exporter whose stderr the test chooses.
struct Logged {
    child: Child,
    address: String,
}

impl Logged {
    fn spawn(stderr: PipeWriter, address: String, more: &[&str]) -> Logged {
        let mut exporter = command(BINARY);
        exporter.args(["--log.level=debug", "--web.listen-address", &address]).args(more);
        Logged { child: exporter.stderr(stderr).spawn().unwrap(), address }
    }

    fn start(stderr: PipeWriter, more: &[&str]) -> Logged {
        let exporter = Logged::spawn(stderr, free_address(), more);
        wait_for("the exporter to listen", || TcpStream::connect(&exporter.address).ok());
        assert_eq!(exporter.get("/-/healthy"), "healthy\n");
        exporter
    }

    fn get(&self, path: &str) -> String {
        let request = agent().get(format!("http://{}{path}", self.address));
        let request = request.config().timeout_global(Some(Duration::from_secs(20))).build();
        request.call().unwrap().body_mut().read_to_string().unwrap()
    }

    fn dropped(&self) -> usize {
        Scrape::parse(&self.get("/metrics")).value(DROPPED, &[]) as usize
    }

    fn make_log_lines(&self, count: usize) {
        for _ in 0..count {
            let mut stream = TcpStream::connect(&self.address).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
            stream.write_all(b"\0\r\n\r\n").unwrap();
            stream.read_to_end(&mut Vec::new()).unwrap();
        }
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    fn exit_status(&mut self) -> Option<i32> {
        wait_for("the exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Logged {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn a_full_pipe_stops_neither_scrapes_nor_probes_nor_sigterm() {
    for format in ["--log.format=logfmt", "--log.format=json"] {
        let (_reader, writer) = full_pipe();
        let mut exporter = Logged::start(writer, &[format]);
        exporter.make_log_lines(MANY);
        assert_eq!(exporter.get("/-/healthy"), "healthy\n");
        assert!(exporter.dropped() > 0);
        exporter.terminate();
        assert_eq!(exporter.exit_status(), Some(0));
    }
}

#[test]
fn each_line_is_either_written_whole_or_counted() {
    for is_nonblocking in [false, true] {
        let (reader, writer) = full_pipe();
        rustix::io::ioctl_fionbio(&writer, is_nonblocking).unwrap();
        let exporter = Logged::start(writer, &["--log.format=json"]);
        assert_eq!(exporter.dropped(), 0);
        exporter.make_log_lines(MANY);
        let dropped = exporter.dropped();

        let mut lines = std::io::BufRead::lines(std::io::BufReader::new(reader));
        let parsed = lines.by_ref().map(Result::unwrap).filter(|line| !line.is_empty());
        let mut parsed = parsed.map(|line| line.parse::<serde_json::Value>().unwrap());
        let mut written = 0;
        let notice = parsed.find(|line| {
            written += usize::from(line["message"] == LINE);
            line["message"].as_str().unwrap().contains("log lines were dropped")
        });
        assert_eq!(notice.unwrap()["count"], dropped);
        assert_eq!(written + dropped, MANY);
    }
}

#[test]
fn waiting_lines_are_written_before_the_exit() {
    let (reader, writer) = full_pipe();
    let mut exporter = Logged::start(writer, &[]);
    exporter.make_log_lines(300);
    exporter.terminate();
    let log = read_to_its_end(reader);
    assert_eq!((log.matches(LINE).count(), exporter.exit_status()), (300, Some(0)));
    assert!(log.contains("message=stopping"), "{log}");
}

#[test]
fn lines_for_a_closed_pipe_are_counted() {
    let (_, writer) = std::io::pipe().unwrap();
    let exporter = Logged::start(writer, &[]);
    exporter.make_log_lines(50);
    wait_for("the count", || (exporter.dropped() > 50).then_some(()));
}

#[test]
fn a_failed_start_exits_despite_a_full_pipe() {
    let (taken, (_reader, writer)) = (TcpListener::bind("127.0.0.1:0").unwrap(), full_pipe());
    let mut exporter = Logged::spawn(writer, taken.local_addr().unwrap().to_string(), &[]);
    assert_eq!(exporter.exit_status(), Some(1));
}

#[test]
fn another_subcommands_error_waits_for_its_reader() {
    let (reader, writer) = full_pipe();
    let mut check = Logged::spawn(writer, free_address(), &["check", "--config=/no/such.yaml"]);
    std::thread::sleep(Duration::from_secs(1));
    assert!(read_to_its_end(reader).contains("error: cannot read /no/such.yaml"));
    assert_eq!(check.exit_status(), Some(2));
}
