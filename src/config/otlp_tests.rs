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
    assert_eq!([config.timeout, config.interval].map(|time| time.as_secs()), [3, 60]);
    assert_eq!([&config.headers["a"], &config.headers["b"]], ["own", "kept"]);
    assert!(config.headers.len() == 2 && config.authority == Some(Pem::File("/etc/ca.crt".into())));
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
