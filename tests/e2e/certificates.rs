//! Certificates as people make them with `openssl`. Each works, or its message has a remedy that does.

use crate::otlp::block;
use crate::support::receiver::Receiver;
use crate::support::*;
use crate::web_config::{Locked, TLS, VERIFYING};
use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use std::fs;

const AS_CLIENT: &str = "--cert client.crt --key client.key";
const HANDSHAKE_FAILED: &str = "a TLS connection has failed";

fn shell(pki: &Pki, script: &str) {
    Outcome::of(command("sh").args(["-ec", script]).current_dir(pki.path(""))).succeeded();
}

fn new_key(name: &str, curve: &str) -> String {
    format!("-newkey ec -pkeyopt ec_paramgen_curve:{curve} -nodes -keyout {name}.key")
}

/// OpenSSL marks it as a CA.
fn self_sign(pki: &Pki, name: &str, curve: &str) {
    let (key, extension) = (new_key(name, curve), "-addext subjectAltName=IP:127.0.0.1");
    shell(pki, &format!("openssl req -x509 {key} -subj /CN={name} {extension} -out {name}.crt"));
}

/// Before OpenSSL 3.2, a certificate without extensions is of version 1.
fn issue_version_1(pki: &Pki, name: &str, curve: &str) {
    let request =
        format!("openssl req {} -subj /CN=127.0.0.1 -out {name}.csr", new_key(name, curve));
    let sign = format!(
        "openssl req -x509 $(openssl req -help 2>&1 | grep -o -e -x509v1) -config /dev/null \
         -in {name}.csr -CA ca.crt -CAkey ca.key -out {name}.crt"
    );
    let check = format!("openssl x509 -in {name}.crt -text | grep -q 'Version: 1'");
    shell(pki, &[request, sign, check].join("\n"));
}

/// The first command that the message quotes with `openssl`.
fn remedy(message: &str) -> &str {
    message.split('`').find(|part| part.contains("openssl")).expect(message)
}

#[test]
fn version_1_is_served_and_a_client_with_it_is_told_how_to_get_version_3() {
    need!(has_program("curl") && has_program("openssl"), "curl and openssl");
    let pki = Pki::new();
    self_sign(&pki, "ca", "P-256");
    ["server", "client"].iter().for_each(|name| issue_version_1(&pki, name, "P-256"));
    let locked = Locked::start_as(command(BINARY), pki, &format!("{TLS}{VERIFYING}"));
    assert_eq!([locked.status(AS_CLIENT), locked.status(AS_CLIENT)], ["000", "000"]);
    locked.exporter.wait_for_log("X.509 version 1");
    let [message] = &locked.exporter.log_lines(HANDSHAKE_FAILED)[..] else { panic!("not once") };
    shell(&locked.pki, &remedy(message).replace("NAME", "client"));
    assert_eq!(locked.status(AS_CLIENT), "200");
}

#[test]
fn a_p521_key_is_named_as_the_cause_wherever_it_is() {
    need!(has_program("curl") && has_program("openssl"), "curl and openssl");
    let pki = Pki::new();
    self_sign(&pki, "server", "P-521");
    fs::write(pki.path("web.yml"), TLS).unwrap();
    let refusal = run(&["check", "--web.config.file", &pki.path("web.yml")]);
    assert!(refusal.status == 2 && refusal.stderr.contains("server.key holds a key of a type"));
    let certify = "openssl req -x509 -key new.key -subj /CN=127.0.0.1 -out server.crt";
    shell(&pki, &[remedy(&refusal.stderr), certify, "mv new.key server.key"].join("\n"));
    assert_eq!(Locked::start_as(command(BINARY), pki, TLS).status("--insecure"), "200");

    for (of_ca, of_client) in [("P-521", "P-256"), ("P-256", "P-521")] {
        let pki = Pki::new();
        self_sign(&pki, "ca", of_ca);
        let (key, not_a_ca) = (new_key("client", of_client), "-addext basicConstraints=CA:FALSE");
        let signed = "-CA ca.crt -CAkey ca.key -out client.crt";
        shell(&pki, &format!("openssl req -x509 {key} -subj /CN=client {not_a_ca} {signed}"));
        let locked = Locked::start_as(command(BINARY), pki, &format!("{TLS}{VERIFYING}"));
        assert_eq!(locked.status(&format!("--insecure {AS_CLIENT}")), "000");
        locked.exporter.wait_for_log("a key such as P-521");
    }
}

#[test]
fn a_self_signed_certificate_is_its_own_ca_and_no_other() {
    need!(has_program("curl") && has_program("openssl"), "curl and openssl");
    let pki = Pki::new();
    ["server", "client", "other"].iter().for_each(|name| self_sign(&pki, name, "P-256"));
    shell(&pki, "cat server.crt client.crt >ca.crt");
    let [ca, other] = ["ca.crt", "other.crt"].map(|file| pki.path(file));
    let locked = Locked::start_as(command(BINARY), pki, &format!("{TLS}{VERIFYING}"));
    assert_eq!(locked.status(AS_CLIENT), "200");
    assert_eq!(locked.status("--cert other.crt --key other.key"), "000");
    locked.exporter.wait_for_log("it is marked as a CA; add it to the CA file");

    let port = locked.exporter.address.split_once(':').unwrap().1;
    for (host, ca, cause) in [
        ("127.0.0.1", &ca, "counted"),
        ("localhost", &ca, "not valid for name"),
        ("127.0.0.1", &other, "add it to the CA file"),
    ] {
        let mut why = command(BINARY);
        why.args(["why", "no-such-workload", "--tls.ca-file", ca]);
        why.args(["--tls.cert-file=client.crt", "--tls.key-file=client.key"]);
        why.arg(format!("--url=https://{host}:{port}")).current_dir(locked.pki.path(""));
        let stderr = Outcome::of(&mut why).stderr;
        assert!(stderr.contains(cause), "{cause}: {stderr}");
    }
}

#[test]
fn a_listed_certificate_still_needs_its_dates_and_its_purpose() {
    need!(has_program("curl"), "curl");
    let year = |year| rcgen::date_time_ymd(year, 1, 1);
    for (years, purpose, cause) in [
        ([2001, 2002], ExtendedKeyUsagePurpose::ClientAuth, "it has expired"),
        ([3001, 3002], ExtendedKeyUsagePurpose::ClientAuth, "it is not valid yet"),
        ([2001, 3002], ExtendedKeyUsagePurpose::ServerAuth, "does not allow this use"),
    ] {
        let (pki, key) = (Pki::new(), KeyPair::generate().unwrap());
        let mut params = CertificateParams::default();
        [params.not_before, params.not_after] = years.map(year);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.extended_key_usages = vec![purpose];
        fs::write(pki.path("client.crt"), params.self_signed(&key).unwrap().pem()).unwrap();
        fs::write(pki.path("client.key"), key.serialize_pem()).unwrap();
        let config = format!("{TLS}{}", VERIFYING.replace("ca.crt", "client.crt"));
        let locked = Locked::start_as(command(BINARY), pki, &config);
        assert_eq!(locked.status(AS_CLIENT), "000");
        locked.exporter.wait_for_log(cause);
    }
}

#[test]
fn a_push_trusts_a_receivers_self_signed_certificate() {
    need!(has_program("openssl"), "openssl");
    let pki = Pki::new();
    self_sign(&pki, "server", "P-256");
    let receiver = Receiver::start(Some(&pki));
    let [ca, certificate, key] = ["server.crt", "client.crt", "client.key"].map(|f| pki.path(f));
    let tls = format!("tls: {{ca_file: {ca}, cert_file: {certificate}, key_file: {key}}}");
    let exporter = Exporter::start(&block(&receiver.url, "grpc", &tls));
    receiver.wait_for(2);
    assert!(exporter.log_lines("has failed").is_empty());
}

#[test]
fn a_probe_or_plain_http_gets_no_warning() {
    need!(has_program("curl"), "curl");
    let locked = Locked::start(&format!("{TLS}{VERIFYING}"));
    drop(std::net::TcpStream::connect(&locked.exporter.address).unwrap());
    assert!(agent().get(format!("http://{}/", locked.exporter.address)).call().is_err());
    assert_eq!(locked.status(""), "000");
    locked.exporter.wait_for_log("the peer sent no certificate");
    assert_eq!(locked.exporter.log_lines(HANDSHAKE_FAILED).len(), 1);
}
