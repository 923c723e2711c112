//! Reads an exporter or a Prometheus over HTTP. No message has a password, a token or a query.

use crate::config::Pem;
use crate::config::tls::{ClientPemFiles, PemData, cause_of};
use percent_encoding::percent_decode_str;
use reqwest::blocking::{self, RequestBuilder};
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode, Url};
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

/// Longer parameters go into a body, since proxies refuse a long URL.
const MOST_BYTES_IN_URL: usize = 1500;
const MOST_REDIRECTS: usize = 5;

#[derive(clap::Args, Clone)]
pub struct TlsFlags {
    /// The authority that signed that server's certificate, instead of the system's
    #[arg(long = "tls.ca-file", value_name = "FILE", requires = "server")]
    pub ca_file: Option<PathBuf>,
    /// The certificate to show to a server that asks for one
    #[arg(long = "tls.cert-file", value_name = "FILE", requires_all = ["server", "key_file"])]
    pub cert_file: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long = "tls.key-file", value_name = "FILE", requires = "cert_file")]
    pub key_file: Option<PathBuf>,
}

/// What a user has typed as a server's URL.
#[derive(Debug, PartialEq)]
pub struct Address {
    /// Without the user and the password. Its path is a proxy's prefix.
    url: Url,
    pub credentials: Option<(String, String)>,
}

pub struct Options {
    pub headers: HeaderMap,
    pub timeout: Duration,
    /// After decompression.
    pub most_bytes: usize,
    /// Any other server is reached through the proxy of the usual variables, such as `HTTPS_PROXY`.
    pub is_of_exporter: bool,
}

pub struct Client {
    pub address: Address,
    http: blocking::Client,
    timeout: Duration,
    most_bytes: usize,
}

impl Address {
    /// People also paste the URL of one of the server's `pages`.
    pub fn parse(text: &str, pages: &[&str]) -> Option<Address> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let mut url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
        // A `/` in a password ends the host, and the rest of the password would be shown.
        let rest = [Some(url.path()), url.query(), url.fragment()];
        let is_cut = url.password().is_none() && rest.iter().flatten().any(|t| t.contains('@'));
        if is_cut || !["http", "https"].contains(&url.scheme()) {
            return None;
        }
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = (!url.username().is_empty() || url.password().is_some())
            .then(|| (decode(url.username()), decode(url.password().unwrap_or_default())));
        let path = url.path().trim_end_matches('/');
        let prefix =
            pages.iter().find_map(|page| path.strip_suffix(page)).unwrap_or(path).to_owned();
        url.set_path(&prefix);
        url.set_fragment(None);
        url.set_username("").and(url.set_password(None)).ok()?;
        Some(Address { url, credentials })
    }

    /// With its port, if that is not the usual one.
    pub fn host(&self) -> &str {
        self.url.authority()
    }

    /// For people.
    pub fn shown(&self, path: &str) -> String {
        shown(&self.url) + path
    }

    pub fn query(&self) -> Option<&str> {
        self.url.query()
    }
}

fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path().trim_end_matches('/')
}

impl Client {
    pub fn new(address: Address, tls: &TlsFlags, options: Options) -> Result<Client, String> {
        let Options { headers, timeout, most_bytes, is_of_exporter } = options;
        let read = |file: &Option<PathBuf>| {
            file.clone().map(|file| PemData::read(&Pem::File(file))).transpose()
        };
        let identity = read(&tls.cert_file)?.zip(read(&tls.key_file)?);
        let files = ClientPemFiles { authority: read(&tls.ca_file)?, identity };
        let tls = files.client_config(address.url.scheme() == "https", "--tls.ca-file")?;
        // Any header may be a secret, so no request goes anywhere else.
        let origin = address.url.origin();
        let redirects = Policy::custom(move |attempt| {
            match attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS {
                true => attempt.follow(),
                false => attempt.stop(),
            }
        });
        let builder = blocking::Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(redirects)
            .referer(false);
        // An exporter has room for few connections, and packing its answer would cost its host.
        let builder = match is_of_exporter {
            true => builder.no_proxy().no_gzip().pool_max_idle_per_host(0),
            false => builder,
        };
        let http = builder.build().map_err(|error| cause_of(&error))?;
        Ok(Client { address, http, timeout, most_bytes })
    }

    pub fn get(&self, path: &str, parameters: &[(&str, String)]) -> Result<Answer, String> {
        self.send(self.request(Method::GET, path, parameters))
    }

    /// For a route that takes its parameters from a form too.
    pub fn get_or_post(&self, path: &str, parameters: &[(&str, String)]) -> Result<Answer, String> {
        match parameters.iter().map(|(_, value)| value.len()).sum::<usize>() > MOST_BYTES_IN_URL {
            true => self.send(self.request(Method::POST, path, &[]).form(parameters)),
            false => self.get(path, parameters),
        }
    }

    fn request(&self, method: Method, path: &str, parameters: &[(&str, String)]) -> RequestBuilder {
        let mut url = self.address.url.clone();
        url.set_path(&[self.address.url.path().trim_end_matches('/'), path].concat());
        for (name, value) in parameters {
            url.query_pairs_mut().append_pair(name, value);
        }
        let request = self.http.request(method, url).timeout(self.timeout);
        match &self.address.credentials {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }

    fn send(&self, request: RequestBuilder) -> Result<Answer, String> {
        let cause = |error: &(dyn std::error::Error + 'static)| match cause_of(error) {
            cause if cause == "operation timed out" => {
                format!("no answer within {}", humantime::format_duration(self.timeout))
            }
            cause => cause,
        };
        let response = request.send().map_err(|error| cause(&error.without_url()))?;
        let (status, location) = (response.status(), response.headers().get(LOCATION));
        let location = location.and_then(|to| response.url().join(to.to_str().ok()?).ok());
        if let Some(to) = location.filter(|_| status.is_redirection()) {
            return Err(format!("it redirects to {}, which is not followed", shown(&to)));
        }
        let mut body = Vec::new();
        let limit = self.most_bytes as u64 + 1;
        response.take(limit).read_to_end(&mut body).map_err(|error| cause(&error))?;
        match body.len() > self.most_bytes {
            true => Err(format!("its answer is over {} MiB", self.most_bytes >> 20)),
            false => Ok(Answer { status, body }),
        }
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<Address> {
        Address::parse(text, &["/metrics"])
    }

    #[test]
    fn an_address_or_a_page_leads_to_the_route_and_the_secrets_are_taken_out() {
        for (given, expected) in [
            ("node:9864", "http://node:9864/api"),
            ("HTTPS://[::1]:9864/", "https://[::1]:9864/api"),
            ("http://proxy/pmu/metrics", "http://proxy/pmu/api"),
            ("ops:secret@proxy/pmu/?key=secret#secret", "http://proxy/pmu/api"),
        ] {
            assert_eq!(parse(given).unwrap().shown("/api"), expected);
        }
        let credentials = parse("http://ops:a%40b:c@node").unwrap().credentials;
        assert_eq!(credentials, Some(("ops".into(), "a@b:c".into())));
        for wrong in ["ftp://node", "", "http://a b", "http://ops:12/secret@node"] {
            assert_eq!(parse(wrong), None, "{wrong}");
        }
    }
}
