//! Clients that close their sending side after the request, as `nc -N` and `socat` do.

use crate::support::*;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

const REQUEST: &[u8] = b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n";
/// Lets a large answer fill the socket's buffers.
const PAUSE: Duration = Duration::from_millis(300);

fn connect(exporter: &Exporter) -> TcpStream {
    let stream = TcpStream::connect(&exporter.address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

#[expect(deprecated, reason = "the exporter's own provider")]
fn connect_tls(exporter: &Exporter, pki: &Pki) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(pki.path("ca.crt")).unwrap()).unwrap();
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
    let client = ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap());
    StreamOwned::new(client.unwrap(), connect(exporter))
}

/// Also checks that the server then closes the connection. Returns the size of the body.
#[track_caller]
fn assert_whole_answer(mut stream: impl Read) -> usize {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").expect("there is an answer");
    assert!(head.starts_with("HTTP/1.1 200"), "{head}");
    let length = format!("content-length: {}", body.len());
    assert!(head.lines().any(|line| line == length), "{} bytes after {head}", body.len());
    body.len()
}

/// `pause` is the time between the request and the first read.
fn plain(exporter: &Exporter, pause: Duration) -> usize {
    let mut stream = connect(exporter);
    stream.write_all(REQUEST).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    std::thread::sleep(pause);
    assert_whole_answer(stream)
}

fn with_tls(config: &str) -> [usize; 2] {
    let (pki, mut exporter) = (Pki::new(), command(BINARY));
    let web_config = "tls_server_config: {cert_file: server.crt, key_file: server.key}";
    std::fs::write(pki.path("web.yml"), web_config).unwrap();
    exporter.args(["--web.config.file", &pki.path("web.yml")]);
    let exporter = Exporter::listening(exporter, Some(config));
    [true, false].map(|sends_close_notify| {
        let mut stream = connect_tls(&exporter, &pki);
        stream.write_all(REQUEST).unwrap();
        if sends_close_notify {
            stream.conn.send_close_notify();
        }
        stream.flush().unwrap();
        stream.sock.shutdown(Shutdown::Write).unwrap();
        std::thread::sleep(PAUSE);
        assert_whole_answer(stream)
    })
}

#[test]
fn they_get_their_answer() {
    let exporter = Exporter::start("");
    // Now and then the answer is sent before the exporter sees the close, which proves nothing.
    for _ in 0..50 {
        plain(&exporter, Duration::ZERO);
    }
}

#[test]
fn they_get_their_answer_over_tls() {
    with_tls("");
}

#[test]
fn they_get_all_of_an_answer_that_is_larger_than_the_sockets_buffers() {
    need_root!();
    let parent = Cgroup::new();
    let _children = long_named_children(&parent, 2000);
    let config = parent.config(EIGHT_EVENTS, "limit: 3000");
    for size in with_tls(&config).into_iter().chain([plain(&Exporter::start(&config), PAUSE)]) {
        assert!(size > 4 << 20, "{size}");
    }
}

#[test]
fn half_a_request_only_ends_the_connection() {
    let exporter = Exporter::start("");
    let mut stream = connect(&exporter);
    stream.write_all(&REQUEST[..20]).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}
