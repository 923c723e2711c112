//! Reads `/api/v1/status` of an exporter that is running.

use crate::app::error::Error;
use crate::client::{Address, Client, Options, TlsFlags};
use crate::derive::Status;
use reqwest::StatusCode;
use std::time::Duration;

const ROUTE: &str = "/api/v1/status";

pub struct RemoteExporter(Client);

impl RemoteExporter {
    pub fn new(url: &str, tls: &TlsFlags) -> Result<RemoteExporter, Error> {
        // The text is not repeated, since it may hold a password.
        let invalid = || Error::Usage("write --url as http[s]://[USER:PASSWORD@]HOST:PORT".into());
        let address = Address::parse(url, &["/metrics", ROUTE]).ok_or_else(invalid)?;
        let options = Options {
            headers: Default::default(),
            timeout: Duration::from_secs(30),
            most_bytes: 256 << 20,
            is_of_exporter: true,
        };
        Client::new(address, tls, options).map(RemoteExporter).map_err(Error::Usage)
    }

    pub fn host(&self) -> &str {
        self.0.address.host()
    }

    pub fn status(&self) -> Result<Status, Error> {
        let url = self.0.address.shown(ROUTE);
        let body = self.0.get(ROUTE, &[]).and_then(|answer| match answer.status {
            StatusCode::OK => Ok(answer.body),
            StatusCode::UNAUTHORIZED => Err("it wants the right USER:PASSWORD@ in the URL".into()),
            status => Err(format!("HTTP {status}")),
        });
        let body = body.map_err(|cause| Error::Failed(format!("cannot read {url}: {cause}")))?;
        serde_json::from_slice(&body)
            .map_err(|error| Error::Failed(format!("{url} is not pmu-exporter's status: {error}")))
    }
}
