//! Reads `/api/v1/status` of an exporter that is running.

use crate::app::error::Error;
use crate::cli::args::RemoteArgs;
use crate::config::Pem;
use crate::config::tls::{ClientPemFiles, PemData, cause_of};
use axum::http::{Request, StatusCode, Uri};
use bytes::Bytes;
use headers::{Authorization, HeaderMapExt, authorization::Basic};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::percent_decode_str;
use std::path::PathBuf;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 256 << 20;

pub struct RemoteExporter {
    /// Without the user and the password, so that it can be shown.
    pub url: Uri,
    credentials: Option<Authorization<Basic>>,
    client: Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
    runtime: tokio::runtime::Runtime,
}

impl RemoteExporter {
    pub fn new(url: &str, args: &RemoteArgs) -> Result<RemoteExporter, Error> {
        // The text is not repeated, since it may hold a password.
        let invalid = || Error::Usage("write --url as http[s]://[USER:PASSWORD@]HOST:PORT".into());
        let (url, credentials) = status_url(url).ok_or_else(invalid)?;
        let read = |file: &Option<PathBuf>| {
            file.clone()
                .map(|file| PemData::read(&Pem::File(file)))
                .transpose()
                .map_err(Error::Usage)
        };
        let identity = read(&args.cert_file)?.zip(read(&args.key_file)?);
        let files = ClientPemFiles { authority: read(&args.ca_file)?, identity };
        let connector = files.connector(url.scheme_str() == Some("https"), "--tls.ca-file");
        let connector = connector.map_err(Error::Usage)?.enable_http1().build();
        let client =
            Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(RemoteExporter { url, credentials, client, runtime })
    }

    pub fn status(&self) -> Result<Bytes, Error> {
        let mut request = Request::get(&self.url).body(Empty::new()).expect("the URL is valid");
        self.credentials.iter().for_each(|c| request.headers_mut().typed_insert(c.clone()));
        let fetch = async {
            let response = self.client.request(request).await?;
            match response.status() {
                StatusCode::OK => {
                    Ok(Limited::new(response, MAX_RESPONSE_BYTES).collect().await?.to_bytes())
                }
                StatusCode::UNAUTHORIZED => {
                    Err("it wants the right USER:PASSWORD@ in the URL".into())
                }
                status => Err(format!("HTTP {status}").into()),
            }
        };
        let outcome = self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, fetch).await? });
        outcome.map_err(|error: axum::BoxError| {
            Error::Failed(format!("cannot read {}: {}", self.url, cause_of(&*error)))
        })
    }
}

/// People give the exporter's address, or the URL that they scrape. A proxy's prefix is kept.
fn status_url(text: &str) -> Option<(Uri, Option<Authorization<Basic>>)> {
    let url: Uri =
        if text.contains("://") { text.parse() } else { format!("http://{text}").parse() }.ok()?;
    let scheme = url.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let authority = url.authority()?.as_str();
    let (user, address) =
        authority.rsplit_once('@').map_or((None, authority), |(u, a)| (Some(u), a));
    let credentials = user.map(|user| {
        let (name, password) = user.split_once(':').unwrap_or((user, ""));
        let [name, password] =
            [name, password].map(|text| percent_decode_str(text).decode_utf8_lossy());
        Authorization::basic(&name, &password)
    });
    let path = url.path().trim_end_matches('/');
    let prefix = ["/metrics", "/api/v1/status"]
        .iter()
        .find_map(|end| path.strip_suffix(end))
        .unwrap_or(path);
    Some((format!("{scheme}://{address}{prefix}/api/v1/status").parse().ok()?, credentials))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_or_a_scraped_url_leads_to_the_status_and_the_password_is_taken_out() {
        for (given, expected) in [
            ("node:9864", "http://node:9864/api/v1/status"),
            ("HTTPS://[::1]:9864/", "https://[::1]:9864/api/v1/status"),
            ("http://proxy/pmu/metrics", "http://proxy/pmu/api/v1/status"),
        ] {
            assert_eq!(status_url(given), Some((expected.parse().unwrap(), None)));
        }
        let (url, credentials) = status_url("http://ops:a%40b:c@node").unwrap();
        assert_eq!(url, "http://node/api/v1/status");
        assert_eq!(credentials, Some(Authorization::basic("ops", "a@b:c")));
        assert_eq!(["ftp://node", "", "http://a b"].map(status_url), [None, None, None]);
    }
}
