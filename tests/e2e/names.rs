//! Cgroups with hostile names, in every output. `tests/page` has the status page in a browser.

use crate::support::receiver::{Receiver, translated};
use crate::support::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

const FAULTS: &str = "pmu_cgroup_page_faults_total";

/// Each with its label. The kernel forbids only a newline, `/` and NUL.
const NAMES: [(&[u8], &str); 8] = [
    (br#"a"b\c, d="} 1"#, r#"a"b\c, d="} 1"#),
    (br"ends in \", r"ends in \"),
    (br"\n", r"\n"),
    (b"<script>alert(1)<script>", "<script>alert(1)<script>"),
    (b"\x1b[2J\x07\r\t\xc2\x9b", "\x1b[2J\x07\r\t\u{9b}"),
    (b"\xff", "\u{fffd}ff"),
    (b"\xfe", "\u{fffd}fe"),
    ("\u{fffd}ff".as_bytes(), "\u{fffd}ef\u{fffd}bf\u{fffd}bdff"),
];

under_both_engines!(each_is_counted_under_a_label_of_its_own);

/// With the label of each.
fn children(parent: &Cgroup) -> Vec<(Cgroup, String)> {
    let longest = "x".repeat(255);
    let child = |(name, label): (&[u8], &str)| {
        (parent.child(OsStr::from_bytes(name)), format!("{}/{label}", parent.path))
    };
    NAMES.into_iter().chain([(longest.as_bytes(), &*longest)]).map(child).collect()
}

fn assert_is_inert(output: &str) {
    assert!(!output.chars().any(|c| c.is_control() && c != '\n'), "{output:?}");
}

fn each_is_counted_under_a_label_of_its_own(engine: &'static str) {
    need_root!();
    let (parent, receiver) = (Cgroup::counted_by(engine), Receiver::start(None));
    let children = children(&parent);
    let exporter = Exporter::start(
        &(parent.config("faults", "") + &crate::otlp::block(&receiver.url, "grpc", "")),
    );
    let work = (1..).map(|n| n * 1000);
    children
        .iter()
        .zip(work.clone())
        .for_each(|((child, _), faults)| spin("faults", faults, cpus()[0], child));
    let (scraped, pushed) = (exporter.scrape(), translated(&receiver.next_reading()));
    let status: serde_json::Value =
        serde_json::from_str(&exporter.get("/api/v1/status").1).unwrap();
    let rows = status["scopes"][1]["rows"].as_array().unwrap();
    for ((_, label), faults) in children.iter().zip(work) {
        let count = scraped.value(FAULTS, &[("cgroup", label)]);
        assert_within(2.0, faults as f64, count, &format!("{label:?}"));
        assert_eq!(pushed.value(FAULTS, &[("cgroup", label)]), count);
        assert_eq!(
            rows.iter().find(|row| row["labels"]["cgroup"] == *label).unwrap()["counts"][0],
            count
        );
    }
}

#[test]
fn prometheus_keeps_them_apart() {
    need_root!();
    need!(has_program("prometheus"), "prometheus");
    let parent = Cgroup::new();
    let children = children(&parent);
    let exporter = Exporter::start(&parent.config("faults", ""));
    let prometheus = Prometheus::scraping("prometheus", &exporter.address, "");
    assert_eq!(wait_for("a scrape", || prometheus.query("up")), 1.0);
    for (_, label) in children {
        let selector = format!("count({FAULTS}{{cgroup={}}})", serde_json::json!(label));
        assert_eq!(
            prometheus.query(&selector.replace('\u{fffd}', "\\ufffd")),
            Some(1.0),
            "{label:?}"
        );
    }
}

#[test]
fn stat_keeps_them_apart_and_inert() {
    need_root!();
    let parent = Cgroup::new();
    let children = children(&parent);
    let args = ["stat", "--by=cgroup", "--count=1", "--interval=10ms", "--top=20"];
    let printed = run_with(&parent.config("faults", ""), &args).succeeded().stdout;
    assert_is_inert(&printed);
    for (_, label) in children {
        assert_eq!(printed.matches(&format!(" cgroup={label:?} ")).count(), 1, "{printed}");
    }
}

#[test]
fn the_log_keeps_them_inert() {
    need_root!();
    for format in ["logfmt", "json"] {
        let parent = Cgroup::new();
        let _child = parent.child("\" level=error \x1b[2J\r\u{9b}\u{7f}");
        let mut exporter = command(BINARY);
        exporter.args(["--log.format", format]);
        let exporter = Exporter::start_as(exporter, &parent.config("faults", "limit: 1"));
        let line = exporter.log_lines("some cgroups are not counted").remove(0);
        assert!(line.contains(r#"/\" level=error \"#), "{line}");
        assert_is_inert(&exporter.process.log());
    }
}
