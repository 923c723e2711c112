use super::*;

/// `variables` are lines of `NAME=value`, in which `*` stands for `OTEL_EXPORTER_OTLP_`.
fn complete(block: &str, variables: &str) -> Result<Option<OtlpConfig>, String> {
    let source =
        ConfigFile::from_bytes(Path::new("/etc/c.yaml"), format!("otlp: {{{block}}}").as_bytes());
    let variables = variables.replace('*', "OTEL_EXPORTER_OTLP_");
    let variable = |name: &str| {
        variables
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    source.parse()?.otlp.complete(&variable)
}

#[test]
fn the_url_follows_the_specification() {
    for (block, variables, url) in [
        ("endpoint: 'http://a:4318'", "", "http://a:4318/v1/metrics"),
        ("endpoint: 'HTTPS://a/otlp/v1/metrics/?k=v'", "", "https://a/otlp/v1/metrics?k=v"),
        ("endpoint: 'http://[::1]:4317/', protocol: GRPC", "", "http://[::1]:4317/"),
        ("", "*ENDPOINT=http://fd00::1:4318", "http://[fd00::1]:4318/v1/metrics"),
        (
            "",
            "*ENDPOINT=http://1:2:3:4:5:6:7:8:80/a?b",
            "http://[1:2:3:4:5:6:7:8]:80/a/v1/metrics?b",
        ),
        ("", "*ENDPOINT=http://fd00::1:14318", "http://[fd00::1]:14318/v1/metrics"),
        ("protocol: grpc", "*ENDPOINT=fd00::1:4317", "https://[fd00::1]:4317/"),
        ("", "*ENDPOINT=http://[10.0.0.1]:80", "http://10.0.0.1:80/v1/metrics"),
        ("endpoint: 'http://own'", "*METRICS_ENDPOINT=http://b", "http://own/v1/metrics"),
        ("", "*ENDPOINT=http://a/base\n*METRICS_ENDPOINT=", "http://a/base/v1/metrics"),
        ("", "*ENDPOINT=http://a\n*METRICS_ENDPOINT=http://b", "http://b/"),
        ("", "*ENDPOINT=a:4317\n*PROTOCOL=grpc", "https://a:4317/"),
        (
            "",
            "*ENDPOINT=a:4317\n*PROTOCOL=http/json\n*METRICS_PROTOCOL=grpc\n*INSECURE=True",
            "http://a:4317/",
        ),
    ] {
        assert_eq!(
            complete(block, variables).unwrap().unwrap().url.to_string(),
            url,
            "{block}{variables}"
        );
    }
}

#[test]
fn the_file_wins_key_by_key() {
    let block = "endpoint: 'https://a', timeout: 3s, headers: {A: own}, tls: {ca_file: ca.crt}";
    let variables = "*TIMEOUT=1000\n*HEADERS=a=lost,b=kept\nOTEL_METRIC_EXPORT_INTERVAL=60000\n*CERTIFICATE=/lost";
    let config = complete(block, variables).unwrap().unwrap();
    assert_eq!([config.timeout.unwrap(), config.interval].map(|time| time.as_secs()), [3, 60]);
    assert_eq!([&config.headers["a"], &config.headers["b"]], ["own", "kept"]);
    assert!(config.headers.len() == 2 && config.authority == Some(Pem::File("/etc/ca.crt".into())));
}

#[test]
fn a_timeout_of_0_is_none() {
    for (block, variables, seconds) in [
        ("", "", [Some(10), None]),
        ("timeout: 0", "*TIMEOUT=1000\nOTEL_METRIC_EXPORT_TIMEOUT=30000", [None, Some(30)]),
        ("", "*TIMEOUT=0\nOTEL_METRIC_EXPORT_TIMEOUT=0", [None, None]),
        ("", "*TIMEOUT=-1\nOTEL_METRIC_EXPORT_TIMEOUT=soon", [Some(10), None]),
    ] {
        let config = complete(&format!("endpoint: 'http://a', {block}"), variables);
        let OtlpConfig { timeout, export_timeout, .. } = config.unwrap().unwrap();
        assert_eq!([timeout, export_timeout].map(|t| t.map(|t| t.as_secs())), seconds);
    }
}

#[test]
fn nothing_is_pushed_without_an_endpoint_or_where_the_environment_forbids_it() {
    for (block, variables) in [
        ("protocol: grpc", "*TIMEOUT=nonsense"),
        ("endpoint: 'http://a'", "OTEL_METRICS_EXPORTER=none"),
        ("endpoint: 'http://a'", "OTEL_SDK_DISABLED=true"),
    ] {
        assert!(complete(block, variables).unwrap().is_none());
    }
}

#[test]
fn errors_name_the_cause_and_no_secret() {
    for (block, variables, cause) in [
        ("endpoint: 'a:4318'", "", "must start with http://"),
        ("endpoint: 'ftp://a'", "", "line 1: endpoint: this is no URL"),
        ("endpoint: 'http://a:99999'", "", "this is no URL"),
        ("endpoint: 'http://u:SECRET@a'", "", "put credentials in a header"),
        ("", "*ENDPOINT=http://fd00::1:80", "put the IPv6 address in brackets"),
        ("", "*ENDPOINT=http://fd00::1", "put the IPv6 address in brackets"),
        ("timeout: 1ms", "", "or 0 for no timeout"),
        ("resources: pod", "", "is not one of node, workload"),
        ("max_request_bytes: 999", "", "from 1000 to 67108864"),
        ("max_request_bytes: 1MB", "", "is not a whole number"),
        ("interval: 0s", "", "from 10ms to 24h"),
        ("headers: 'a: SECRET'", "", "expected lines of the form"),
        ("headers: {a=b SECRET}", "", "headers: "),
        ("headers: {a: \"SECRET\\u0001\"}", "", "the value of a has"),
        ("endpoint: 'https://a', tls: {cert_file: a}", "", "must be set together"),
        ("endpoint: 'http://a', tls: {ca_file: a}", "", "is not https://"),
        ("", "*ENDPOINT=http://u:SECRET@a", "OTEL_EXPORTER_OTLP_ENDPOINT: put credentials"),
    ] {
        let error = complete(block, variables).err().expect(cause);
        assert!(error.contains(cause) && !error.contains("SECRET"), "{error}");
    }
}

#[test]
fn more_headers_than_http_can_hold_are_ignored() {
    let headers: String = (0..30_000).map(|n| format!("h{n}=,")).collect();
    let config = complete("endpoint: 'http://a'", &format!("*HEADERS={headers}"));
    assert!(config.unwrap().unwrap().headers.is_empty());
}
