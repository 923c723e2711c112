//! The receiver's URL. No message here repeats its input, which may hold a secret.

use axum::http::Uri;
use std::net::{Ipv4Addr, Ipv6Addr};

/// The ports that the specification gives to gRPC and to HTTP.
const OTLP_PORTS: [&str; 2] = ["4317", "4318"];

pub(super) fn parse(text: &str) -> Result<Uri, String> {
    let is_web = |url: &Uri| url.scheme_str().is_none_or(|s| ["http", "https"].contains(&s));
    let url = with_right_brackets(text)?
        .parse()
        .ok()
        .filter(|url: &Uri| is_web(url) && url.host().is_some_and(|host| !host.is_empty()));
    let has_bad_port = |url: &Uri| {
        url.port().is_none() && url.authority().is_some_and(|a| !a.as_str().ends_with(a.host()))
    };
    let url = url
        .filter(|url| !has_bad_port(url))
        .ok_or("this is no URL such as http://localhost:4318")?;
    match url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        true => Err("put credentials in a header, not in the URL".to_owned()),
        false => Ok(url),
    }
}

/// Kubernetes puts an address of either family into `http://$(NODE_IP):4318` and into
/// `http://[$(NODE_IP)]:4318`, but a URL has brackets around IPv6 only.
fn with_right_brackets(text: &str) -> Result<String, String> {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + "://".len()));
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let in_brackets = authority.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    if let Some((host, port)) = in_brackets.filter(|(host, _)| host.parse::<Ipv4Addr>().is_ok()) {
        return Ok([scheme, host, port, path].concat());
    }
    let is_ipv6 = |host: &str| host.parse::<Ipv6Addr>().is_ok();
    match authority.rsplit_once(':').filter(|(host, _)| is_ipv6(host)) {
        Some((host, port)) if OTLP_PORTS.contains(&port) || !is_ipv6(authority) => {
            Ok(format!("{scheme}[{host}]:{port}{path}"))
        }
        _ if is_ipv6(authority) => Err("put the IPv6 address in brackets, as in \
            http://[$(NODE_IP)]:4318, since its end could be a port"
            .into()),
        _ => Ok(text.to_owned()),
    }
}
