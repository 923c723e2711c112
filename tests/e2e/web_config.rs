//! `--web.config.file`, as curl and Prometheus meet it.

use crate::support::*;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

pub const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
pub const VERIFYING: &str =
    "  client_ca_file: ca.crt\n  client_auth_type: RequireAndVerifyClientCert\n";

const CBC: &str = "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA";

fn users(password: &str, cost: u32) -> String {
    let hash = bcrypt::hash_with_result(password, cost).unwrap();
    format!("basic_auth_users:\n  prometheus: {}\n", hash.format_for_version(bcrypt::Version::TwoY))
}

pub struct Locked {
    pub exporter: Exporter,
    pub pki: Pki,
    scheme: &'static str,
}

impl Locked {
    pub fn start(web_config: &str) -> Locked {
        Locked::start_as(command(BINARY), Pki::new(), web_config)
    }

    pub fn start_as(mut exporter: Command, pki: Pki, web_config: &str) -> Locked {
        fs::write(pki.path("web.yml"), web_config).unwrap();
        exporter.args(["--web.config.file", &pki.path("web.yml")]);
        let scheme = if web_config.contains(TLS) { "https" } else { "http" };
        Locked { exporter: Exporter::listening(exporter, None), pki, scheme }
    }

    /// Returns what `--write-out` gives for `format`; the status is 000 without an answer.
    fn curl(&self, format: &str, path: &str, args: &str) -> String {
        let mut curl = command("curl");
        curl.current_dir(self.pki.path("")).args(args.split_whitespace());
        curl.args(["-s", "--noproxy", "*", "-o", "/dev/null", "--cacert", "ca.crt", "-w", format]);
        Outcome::of(curl.arg(format!("{}://{}{path}", self.scheme, self.exporter.address))).stdout
    }

    pub fn status(&self, args: &str) -> String {
        self.curl("%{http_code}", "/metrics", args)
    }
}

#[test]
fn stat_reads_through_tls_with_a_password_and_a_client_certificate() {
    need_root!();
    let locked = Locked::start(&format!("{TLS}{VERIFYING}{}", users("right", 4)));
    let stat = |password: &str, files: &str| {
        let mut stat = command(BINARY);
        stat.args(["stat", "--count=1", "--interval=200ms", "--url"]);
        stat.arg(format!("https://prometheus:{password}@{}", locked.exporter.address));
        Outcome::of(stat.args(files.split_whitespace()).current_dir(locked.pki.path("")))
    };
    let files = "--tls.ca-file=ca.crt --tls.cert-file=client.crt --tls.key-file=client.key";
    assert!(stat("right", files).succeeded().stdout.contains(" page_faults="));
    let refused = stat("mistaken", files);
    assert!(refused.stderr.contains("USER:PASSWORD@") && !refused.stderr.contains("mistaken"));
    let without_certificate = stat("right", "--tls.ca-file=ca.crt");
    assert_eq!([refused.status, without_certificate.status], [1, 1]);
}

#[test]
fn every_route_but_the_probes_needs_the_password() {
    need!(has_program("curl"), "curl");
    let headers = "http_server_config: {headers: {X-Frame-Options: deny}}\n";
    let locked = Locked::start(&format!("{TLS}{headers}{}", users("right", 4)));
    let attempts = [
        "-u prometheus:right",
        "",
        "-u prometheus:wrong",
        "-u other:right",
        "-H Authorization:Basic",
    ];
    assert_eq!(attempts.map(|args| locked.status(args)), ["200", "401", "401", "401", "401"]);
    let format = "%{http_code} %header{www-authenticate} %header{x-frame-options}";
    for path in [
        "/",
        "/-/ready",
        "/-/page.js",
        "/api/v1/status",
        "/api/v1/interval",
        "/api/v1/events",
        "/api/v1/why?target=a",
        "/absent",
        "/-/healthy/",
    ] {
        assert_eq!(
            locked.curl(format, path, ""),
            "401 Basic realm=\"pmu-exporter\" deny",
            "{path}"
        );
    }
    assert_eq!(locked.curl(format, "/-/healthy", ""), "200  deny");
    let of_page = |user| locked.curl(format, "/", &format!("-H X-Requested-With:page{user}"));
    assert!(of_page("").starts_with("401 Basic "));
    assert!(of_page(" -u prometheus:old").starts_with("401 Reload "));
    assert_eq!(Locked { scheme: "http", ..locked }.status("-u prometheus:right"), "000");
}

#[test]
fn why_reads_through_tls_with_a_certificate_and_a_password() {
    let Locked { exporter, pki, .. } =
        Locked::start(&format!("{TLS}{VERIFYING}{}", users("r@ight", 4)));
    let files = [("ca", "ca.crt"), ("cert", "client.crt"), ("key", "client.key")];
    let files = files.map(|(flag, file)| format!("--tls.{flag}-file={}", pki.path(file)));
    for (password, files, fails_to_read) in [
        ("r%40ight", &files[..], false),
        ("wrong", &files, true),
        ("r%40ight", &files[..1], true),
        ("r%40ight", &files[1..], true),
    ] {
        let url = format!("--url=https://prometheus:{password}@{}", exporter.address);
        let stderr =
            Outcome::of(command(BINARY).args(["why", "no-such-workload", &url]).args(files)).stderr;
        assert_eq!(stderr.contains("cannot read https://127.0.0.1"), fails_to_read, "{stderr}");
        assert_eq!(stderr.contains("counted"), !fails_to_read, "{stderr}");
    }
}

#[test]
fn each_client_policy_admits_whom_it_says() {
    need!(has_program("curl"), "curl");
    let policy = |name| format!("  client_auth_type: {name}\n");
    let if_given = policy("VerifyClientCertIfGiven") + "  client_ca_file: ca.crt\n";
    let sans = "  client_allowed_sans: [scraper.example, 10.0.0.1]\n";
    let stranger = Pki::new();
    // Without a certificate; with an allowed name, an allowed address, another name; a stranger's.
    for (keys, expected) in [
        (policy("RequestClientCert"), "yyyyy"),
        (policy("RequireClientCert"), "-yyyy"),
        (if_given.clone(), "yyyy-"),
        (VERIFYING.to_owned(), "-yyy-"),
        (format!("{VERIFYING}{sans}"), "-yy--"),
        (if_given + sans, "-yy--"),
    ] {
        let locked = Locked::start(&format!("{TLS}{keys}"));
        locked.pki.issue("address", "10.0.0.1");
        locked.pki.issue("other", "other.example");
        let clients = ["client", "address", "other", &stranger.path("client")];
        let args = [String::new()]
            .into_iter()
            .chain(clients.map(|name| format!("--cert {name}.crt --key {name}.key")));
        let admitted: String =
            args.map(|args| if locked.status(&args) == "200" { 'y' } else { '-' }).collect();
        assert_eq!(admitted, expected, "{keys}");
    }
}

#[test]
fn versions_suites_curves_and_http2_are_honoured() {
    need!(has_program("curl"), "curl");
    let suite = "--tls-max 1.2 --ciphers ECDHE-ECDSA-AES";
    for (keys, good, bad) in [
        ("min_version: TLS13", "--tlsv1.3", "--tls-max 1.2"),
        ("max_version: tls12", "--tls-max 1.2", "--tlsv1.3"),
        ("curve_preferences: [CurveP384]", "--curves P-384", "--curves X25519"),
        (
            "cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]",
            &format!("{suite}256-GCM-SHA384"),
            &format!("{suite}128-GCM-SHA256"),
        ),
    ] {
        let locked = Locked::start(&format!("{TLS}  {keys}"));
        assert_eq!([locked.status(good), locked.status(bad)], ["200", "000"], "{keys}");
    }
    for (keys, version) in [("", "2 200"), ("http_server_config: {http2: false}", "1.1 200")] {
        assert_eq!(
            Locked::start(&format!("{TLS}{keys}")).curl(
                "%{http_version} %{http_code}",
                "/metrics",
                ""
            ),
            version
        );
    }
}

#[test]
fn what_go_offers_beyond_that_is_skipped_with_a_warning() {
    need!(has_program("curl"), "curl");
    let (gcm, tls12) = ("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "--tls-max 1.2");
    let with_cbc = "--tls-max 1.2 --ciphers ECDHE-ECDSA-AES128-SHA";
    let unverified = "client_auth_type: RequireAnyClientCert\n  ";
    let with_certificate = "--cert client.crt --key client.key";
    for (keys, warning, good, bad) in [
        ("min_version: TLS10".into(), "line 4: min_version: no version", tls12, "--tls-max 1.1"),
        ("curve_preferences: [CurveP521, X25519]".into(), ": CurveP521", "", "--curves P-256"),
        (format!("cipher_suites: [{CBC}, {gcm}, TLS_AES_128_GCM_SHA256]"), CBC, tls12, with_cbc),
        ("cipher_suites: [TLS13_AES_128_GCM_SHA256]".into(), "TLS12 is off", "", tls12),
        ("cert: unused".into(), "since `cert_file` is set too", "", with_cbc),
        (format!("{unverified}client_ca_file: ca.crt"), "has no effect", with_certificate, ""),
        (
            format!("{unverified}client_allowed_sans: [scraper.example]"),
            "anyone could claim",
            with_certificate,
            "--cert server.crt --key server.key",
        ),
    ] {
        let locked = Locked::start(&format!("{TLS}  {keys}"));
        let warnings = locked.exporter.log_lines("web.yml, line");
        assert!(warnings.len() == 1 && warnings[0].contains(warning), "{keys}: {warnings:?}");
        assert_eq!([locked.status(good), locked.status(bad)], ["200", "000"], "{keys}");
    }
}

#[test]
fn without_a_client_ca_the_systems_are_trusted_or_none() {
    need!(has_program("curl"), "curl");
    let stranger = Pki::new();
    for (system_file, expected) in [("ca.crt", "y-y"), ("absent.crt", "y--")] {
        let (pki, mut exporter) = (Pki::new(), command(BINARY));
        exporter.env("SSL_CERT_FILE", pki.path(system_file)).env_remove("SSL_CERT_DIR");
        let config = format!("{TLS}  client_auth_type: VerifyClientCertIfGiven");
        let locked = Locked::start_as(exporter, pki, &config);
        locked.exporter.wait_for_log("any CA that this system trusts");
        let as_client = |name: &str| format!("--cert {name}.crt --key {name}.key");
        let attempts = [String::new(), as_client(&stranger.path("client")), as_client("client")];
        let admitted = attempts.map(|args| if locked.status(&args) == "200" { 'y' } else { '-' });
        assert_eq!(String::from_iter(admitted), expected);
    }
}

#[test]
fn a_burst_of_0_allows_nothing_and_an_interval_of_0_everything() {
    for (interval, status, warnings) in [("1s", 429, 1), ("0", 200, 0)] {
        let config = format!("rate_limit: {{interval: {interval}, burst: 0}}");
        let Locked { exporter, .. } = Locked::start(&config);
        assert_eq!(["/metrics", "/-/healthy"].map(|path| exporter.get(path).0), [status, 200]);
        assert_eq!(exporter.log_lines("every scrape gets the status 429").len(), warnings);
    }
}

#[test]
fn a_renewed_certificate_is_served_at_once_and_half_a_renewal_does_no_harm() {
    need!(has_program("curl"), "curl");
    let (locked, next) = (Locked::start(TLS), Pki::new());
    let renew = |file| fs::copy(next.path(file), locked.pki.path(file)).unwrap();
    renew("server.crt");
    assert_eq!([locked.status(""), locked.status("")], ["200", "200"]);
    assert_eq!(locked.exporter.log_lines("the earlier certificates stay").len(), 1);
    renew("server.key");
    assert_eq!(locked.status(""), "000", "the old authority does not know it");
    renew("ca.crt");
    assert_eq!(locked.status(""), "200");
}

#[test]
fn a_changed_password_applies_and_an_emptied_file_unlocks_nothing() {
    need!(has_program("curl"), "curl");
    let locked = Locked::start(&format!("{TLS}{}", users("old", 4)));
    let statuses =
        || ["-u prometheus:old", "-u prometheus:new", ""].map(|args| locked.status(args));
    assert_eq!(statuses(), ["200", "401", "401"]);
    for (text, logged) in [
        (format!("{TLS}{}", users("new", 4)), "message=reloaded"),
        (String::new(), "is empty"),
        ("{}".into(), "turning TLS on or off takes a restart"),
        (format!("{TLS}basic_auth_users:"), "removing the last user takes a restart"),
    ] {
        fs::write(locked.pki.path("web.yml"), text).unwrap();
        locked.exporter.wait_for_log(logged);
        assert_eq!(statuses(), ["401", "200", "401"]);
    }
}

#[test]
fn the_rate_limit_spares_the_probes() {
    let locked = Locked::start("rate_limit: {interval: 1h, burst: 2}");
    let statuses = ["/metrics", "/-/ready", "/metrics", "/-/healthy", "/-/page.js"];
    let statuses = statuses.map(|path| locked.exporter.get(path).0);
    // Without privilege it may count nothing, and is then not ready.
    let ready = if !is_root() && statuses[1] == 503 { 503 } else { 200 };
    assert_eq!(statuses, [200, ready, 429, 200, 200]);
}

#[test]
fn the_status_page_has_a_rate_limit_of_its_own_and_is_told_how_long_to_wait() {
    let Locked { exporter, .. } = Locked::start("rate_limit: {interval: 1h, burst: 2}");
    let paths =
        ["/", "/api/v1/status", "/api/v1/info", "/api/v1/search?q=a", "/metrics", "/metrics"];
    assert_eq!(paths.map(|path| exporter.get(path).0), [200, 200, 429, 429, 200, 200]);
    assert_eq!(exporter.get("/api/v1/why").0, 429);
    let refusal = exporter.request("/api/v1/interval", &[]);
    let seconds: u32 = refusal.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((1800..=3600).contains(&seconds), "{seconds}");
}

#[test]
fn a_flood_of_wrong_passwords_does_not_starve_a_scraper() {
    need!(has_program("curl"), "curl");
    const FLOODERS: u32 = 100;
    let locked = Locked::start(&users("right", 10));
    let (refused, is_over) = (AtomicU32::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..FLOODERS {
            scope.spawn(|| {
                let url = format!("http://prometheus:wrong@{}/metrics", locked.exporter.address);
                for _ in (0..20).take_while(|_| !is_over.load(Relaxed)) {
                    let Ok(answer) = agent().get(&url).call() else { break };
                    refused.fetch_add((answer.status() == 401).into(), Relaxed);
                }
            });
        }
        wait_for("the flood", || (refused.load(Relaxed) >= 5).then_some(()));
        // Time is told in the checks that go before: a place in the queue would take 100.
        let checks_during = |args| {
            let before = refused.load(Relaxed);
            (locked.status(args), refused.load(Relaxed) - before < FLOODERS / 2)
        };
        let first = checks_during("-u prometheus:right --interface 127.0.0.2");
        let known_from_the_floods_address = checks_during("-u prometheus:right");
        is_over.store(true, Relaxed);
        locked.exporter.process.signal(rustix::process::Signal::KILL);
        assert_eq!(
            [first, known_from_the_floods_address],
            [("200".into(), true), ("200".into(), true)]
        );
    });
}

#[test]
fn what_cannot_be_honoured_is_refused_at_the_start() {
    let (pki, other) = (Pki::new(), Pki::new());
    for (text, cause) in [
        (format!("{TLS}  max_version: TLS11"), "line 4: max_version: no version before TLS12"),
        (format!("{TLS}  min_version: TLS111"), "is not one of TLS10"),
        (format!("{TLS}  cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]"), " TLS_AES_128_GCM_SHA256,"),
        (format!("{TLS}  max_version: TLS12\n  cipher_suites: [{CBC}]"), "needs an ECDHE suite"),
        (format!("{TLS}  curve_preferences: [CurveP521]"), "add CurveP384"),
        (format!("{TLS}  curve_preferences: [X25519, CurveP257]"), "is not one of"),
        (format!("{TLS}  min_version: TLS13\n  max_version: TLS12"), "is above `max_version`"),
        (format!("{TLS}  client_ca_file: ca.crt"), "a client CA has no effect"),
        (format!("{TLS}  client_allowed_sans: [a]"), "anyone could claim"),
        (format!("{TLS}  client_auth: x"), "the nearest is \"client_auth_type\""),
        ("tls_server_config: {cert_file: server.crt}".into(), "TLS needs `key_file`"),
        (TLS.replace("server.key", "absent.key"), "absent.key: No such file"),
        (TLS.replace("server.key", "ca.crt"), "holds no unencrypted private key"),
        (TLS.replace("server.key", &other.path("server.key")), "no usable pair"),
        ("basic_auth_users: {a: hunter2}".into(), "line 1: basic_auth_users: this is no bcrypt"),
        ("basic_auth_users: {a:hunter2}".into(), "line 1: basic_auth_users: this is no bcrypt"),
        ("http_server_config: {headers: {Server: x}}".into(), "unknown key \"Server\""),
        ("http_server_config: {headers: {X-Frame-Options: allow}}".into(), "deny, sameorigin"),
        ("rate_limit: {interval: 1s}".into(), "needs a `burst`"),
    ] {
        fs::write(pki.path("web.yml"), &text).unwrap();
        for subcommand in ["serve", "check"] {
            let Outcome { status, stderr, .. } =
                run(&[subcommand, "--web.config.file", &pki.path("web.yml")]);
            assert!(
                status == 2 && stderr.contains(cause) && !stderr.contains("hunter2"),
                "{text}: {stderr}"
            );
        }
    }
}

fn assert_is_scraped_by(program: impl AsRef<Path>) {
    let locked = Locked::start(&format!("{TLS}{VERIFYING}{}", users("right", 4)));
    let open = Exporter::start("");
    let [ca, certificate, key] =
        ["ca.crt", "client.crt", "client.key"].map(|file| locked.pki.path(file));
    let job = format!(
        "scheme: https, basic_auth: {{username: prometheus, password: right}}, \
         tls_config: {{ca_file: {ca}, cert_file: {certificate}, key_file: {key}}}"
    );
    let servers = [(&locked.exporter, &*job), (&open, "")]
        .map(|(exporter, job)| Prometheus::scraping(&program, &exporter.address, job));
    for prometheus in servers {
        wait_for("three scrapes", || {
            prometheus.query("count_over_time(pmu_exporter_build_info[1m]) >= 3")
        });
        assert_eq!(prometheus.query("count(pmu_event_status)"), Some(29.0));
    }
}

#[test]
fn prometheus_2_scrapes_it_open_and_locked() {
    need!(has_program("prometheus"), "prometheus");
    assert_is_scraped_by("prometheus");
}

#[test]
#[ignore = "fetches Prometheus 3"]
fn prometheus_3_scrapes_it_open_and_locked() {
    need_root!();
    assert_is_scraped_by(rig("prometheus3").join("prometheus"));
}
