//! What the exporter makes of an OTLP receiver's answers, and of its silence.

use crate::otlp::{FAILURES, PROTOCOLS, SECRET, block};
use crate::support::receiver::{Answer, Receiver};
use crate::support::*;
use serde_json::Value;

fn otlp_state(exporter: &Exporter) -> Value {
    serde_json::from_str::<Value>(&exporter.get("/api/v1/status").1).unwrap()["otlp"].take()
}

/// The state after the receiver has given this answer to a whole push.
fn state_after(exporter: &Exporter, receiver: &Receiver, answer: Answer) -> Value {
    receiver.answer(answer);
    receiver.wait_for(2);
    otlp_state(exporter)
}

#[test]
fn only_an_otlp_answer_is_a_success_and_the_receivers_words_are_shown() {
    const PROTOBUF: &str = "application/x-protobuf";
    const JSON: &str = "application/json; charset=utf-8";
    let receiver = Receiver::start(None);
    let headers = format!("headers: {{X-Scope-OrgID: 1, authorization: Bearer {SECRET}}}");
    let url = format!("{}/?key=in%2Bquery", receiver.url);
    let exporter = Exporter::start(&block(&url, "http/protobuf", &headers));
    let rejected = br#"{"partialSuccess": {"rejectedDataPoints": "7", "errorMessage": "old"}}"#;
    for (status, content_type, body, error) in [
        (200, PROTOBUF, &b""[..], ""),
        (200, "Text/HTML", b"<html>Sign in</html>", "HTTP 200 OK with a web page"),
        (204, "text/html", b"", ""),
        (200, PROTOBUF, b"<html>Sign in</html>", "a body that cannot be decoded"),
        (202, JSON, b"{}", ""),
        (200, PROTOBUF, &[b'x'; 70_000], "a body of over 64 KiB"),
        (200, JSON, rejected, "rejected 7 data points: old"),
        (302, "text/html", b"<a>Found</a>", "HTTP 302 Found (redirects are not followed)"),
        (413, "text/html", b"<p>large</p>", "lower otlp.max_request_bytes"),
        (400, JSON, br#"{"error": "bad"}"#, r#"HTTP 400 Bad Request {"error": "bad"}"#),
        (400, "text/plain", &[b'x'; 70_000], "HTTP 400 Bad Request xxx"),
        (
            401,
            "text/plain",
            b"tenant 1 has 150 series\nfor xs3cret-token, in+query or in%2Bquery",
            "HTTP 401 Unauthorized tenant *** has 150 series for x***, *** or ***",
        ),
    ] {
        let state = state_after(&exporter, &receiver, Answer::Http(status, content_type, body));
        let shown = state["error"].as_str().unwrap_or_default();
        assert!(shown.contains(error) && shown.is_empty() == error.is_empty(), "{error}: {state}");
        assert!(shown.len() < 500 && !shown.contains('<'), "{shown}");
        receiver.wait_for(4);
        let has_risen = otlp_state(&exporter)["failures"] != state["failures"];
        assert_eq!(has_risen, !error.is_empty(), "{error}");
    }
    assert!(!exporter.process.log().contains(SECRET));
}

#[test]
fn a_warning_is_shown_and_logged_once_and_is_no_failure() {
    let plain = (PROTOCOLS[0], Answer::Http(200, "text/plain", b"OK\n"), "be a success: OK");
    let warnings = PROTOCOLS.map(|protocol| (protocol, Answer::Warning, "warns: near the quota"));
    for (protocol, answer, text) in warnings.into_iter().chain([plain]) {
        let receiver = Receiver::start(None);
        let exporter = Exporter::start(&block(&receiver.url, protocol, ""));
        let state = state_after(&exporter, &receiver, answer);
        assert!(state["warning"].as_str().unwrap().ends_with(text), "{state}");
        receiver.wait_for(4);
        assert!(state_after(&exporter, &receiver, Answer::Success)["warning"].is_null());
        exporter.wait_for_log(text);
        let failures = exporter.scrape().value(FAILURES, &[]);
        assert_eq!((exporter.log_lines(text).len(), failures), (1, 0.0));
    }
}

#[test]
fn without_a_timeout_a_request_waits_unless_the_export_has_one() {
    for protocol in PROTOCOLS {
        let receiver = Receiver::start(None);
        let start = |export_timeout| {
            receiver.answer(Answer::Never);
            let mut exporter = command(BINARY);
            exporter.env("OTEL_EXPORTER_OTLP_TIMEOUT", "0");
            exporter.env("OTEL_METRIC_EXPORT_TIMEOUT", export_timeout);
            Exporter::start_as(exporter, &block(&receiver.url, protocol, ""))
        };
        let waiting = start("0");
        waiting.wait_for_log("later pushes wait for it");
        assert!(!receiver.wait_for(1)[0].headers.contains_key("grpc-timeout"));
        assert_eq!((receiver.pushes().len(), waiting.scrape().value(FAILURES, &[])), (1, 0.0));
        drop(waiting);

        let limited = start("300");
        limited.wait_for_log("did not end within OTEL_METRIC_EXPORT_TIMEOUT");
        assert!(limited.scrape().value(FAILURES, &[]) >= 1.0);
        receiver.answer(Answer::Success);
        limited.wait_for_log("OTLP pushes succeed again");
    }
}
