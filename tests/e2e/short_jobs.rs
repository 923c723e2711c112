//! `cgroups.start_at_zero`.

use crate::support::*;

const FAULTS: &str = "pmu_cgroup_page_faults_total";

fn scrape_as(exporter: &Exporter, server: &str) -> Scrape {
    let headers = [("User-Agent", server), ("X-Prometheus-Scrape-Timeout-Seconds", "10")];
    Scrape::parse(str::from_utf8(exporter.request("/metrics", &headers).body()).unwrap())
}

#[test]
fn each_of_two_real_servers_sees_all_of_five_short_pods() {
    need_root!();
    need!(has_program("prometheus"), "prometheus");
    let node = Kubelet::new("bpf");
    let config = node.config("faults", "aggregate: {by: [workload]}");
    let exporter = Exporter::start_verbatim(node.exporter(), Some(&config));
    let servers = [(); 2].map(|()| Prometheus::scraping("prometheus", &exporter.address, ""));
    servers.iter().for_each(|server| server.wait_for_scrapes(2));
    for suffix in ["x2k9q", "b4n7z", "c5p8w", "d6q2v", "f7r4t"] {
        let (_pod, app) = node.pod_with_container(&format!("report-29012345-{suffix}"));
        spin("faults", 10_000, cpus()[0], &app);
    }
    for server in &servers {
        server.wait_for_scrapes(4);
        for metric in [FAULTS, "pmu_aggregate_page_faults_total"] {
            let over_time = |function| {
                server
                    .query(&format!("sum({function}({metric}{{workload='report'}}[1m]))"))
                    .unwrap()
            };
            assert_eq!(["min_over_time", "resets"].map(over_time), [0.0, 0.0], "{metric}");
            assert_within(1.0, 50_000.0, over_time("max_over_time"), metric);
            assert!(over_time("increase") >= 50_000.0, "{metric}");
        }
    }
}

#[test]
fn only_a_server_that_has_scraped_before_sees_zero_and_only_once() {
    need_root!();
    let node = Kubelet::new("bpf");
    let exporter = node.start("faults", "");
    let job =
        |name: &str| spin("faults", 5000, cpus()[0], &node.root.child(format!("{name}.service")));
    let is_zero = |scrape: Scrape, name: &str| {
        let count = scrape.value(FAULTS, &[("unit", &format!("{name}.service"))]);
        assert!(count == 0.0 || count >= 5000.0, "{count}");
        count == 0.0
    };
    ["a", "b"].iter().for_each(|server| drop(scrape_as(&exporter, server)));
    job("first");
    assert!(!is_zero(exporter.scrape(), "first"), "curl");
    let seen = ["a", "a", "new", "b", "b"].map(|s| is_zero(scrape_as(&exporter, s), "first"));
    assert_eq!(seen, [true, false, false, true, false]);

    exporter.reload(&node.config("faults", "start_at_zero: false"));
    job("second");
    assert!(!is_zero(scrape_as(&exporter, "a"), "second"));
    exporter.reload(&node.config("faults", "start_at_zero: true"));
    assert!(!is_zero(scrape_as(&exporter, "a"), "second"), "it must not fall");
}

#[test]
fn a_server_that_comes_through_several_proxies_is_one_server() {
    need_root!();
    need!(has_program("curl"), "curl");
    let node = Kubelet::new("bpf");
    let exporter = node.start("faults", "");
    let through = |proxy: &str| {
        let mut curl = command("curl");
        curl.args(["-sf", "--interface", proxy, "-HX-Prometheus-Scrape-Timeout-Seconds: 10"])
            .arg(format!("-HX-Forwarded-For: 192.0.2.1, {proxy}"))
            .arg(format!("http://{}/metrics", exporter.address));
        Scrape::parse(&Outcome::of(&mut curl).succeeded().stdout)
    };
    let [one, other] = ["127.0.0.2", "127.0.0.3"];
    [one, other].into_iter().for_each(|proxy| drop(through(proxy)));
    spin("faults", 5000, cpus()[0], &node.root.child("job.service"));
    let is_zero = [one, one, other].map(|proxy| through(proxy).value(FAULTS, &[]) == 0.0);
    assert_eq!(is_zero, [true, false, false]);
}

/// A 0 before its total would put all its past work into one interval.
#[test]
fn a_series_that_only_changes_its_labels_does_not_start_anew() {
    need_root!();
    let node = Kubelet::new("bpf");
    let (service, exporter) = (node.root.child("a.service"), node.start("faults", ""));
    spin("faults", 5000, cpus()[0], &service);
    let total = scrape_as(&exporter, "a").value(FAULTS, &[]);
    exporter.reload(&node.config("faults", "labels: ['/(?<letter>.)[.]service']"));
    assert_eq!(scrape_as(&exporter, "a").value(FAULTS, &[("letter", "a")]), total);
}
