//! The client's side of TLS, for OTLP and for reading an exporter or a Prometheus.

use super::{Authorities, PemData, Purpose, check_signatures_as_usual, identity, provider};
use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, Error, RootCertStore};
use std::sync::Arc;

/// Whom a client trusts, and who it is.
#[derive(PartialEq)]
pub struct ClientPemFiles {
    pub authority: Option<PemData>,
    pub identity: Option<(PemData, PemData)>,
}

impl ClientPemFiles {
    /// Without an authority it trusts the system's. `setting` is where the user can name one.
    pub fn client_config(&self, is_tls: bool, setting: &str) -> Result<ClientConfig, String> {
        let builder = ClientConfig::builder_with_provider(provider().into());
        let builder =
            builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let builder = match &self.authority {
            None if !is_tls => builder.with_root_certificates(RootCertStore::empty()),
            file => {
                let verifier = ServerVerifier::new(file.as_ref(), setting)?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
        };
        Ok(match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                builder.with_client_cert_resolver(Arc::new(identity(certificate, key)?))
            }
        })
    }
}

/// rustls's checks, and [`Authorities::verify_listed`].
#[derive(Debug)]
struct ServerVerifier {
    authorities: Authorities,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerVerifier {
    fn new(file: Option<&PemData>, setting: &str) -> Result<ServerVerifier, String> {
        let authorities =
            file.map_or_else(|| Ok(Authorities::of_system()), Authorities::of_file)?;
        if authorities.roots.is_empty() {
            return Err(format!("this system has no certificate authorities; set {setting}"));
        }
        Ok(ServerVerifier { authorities, algorithms: provider().signature_verification_algorithms })
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, roots) = (ParsedCertificate::try_from(certificate)?, &self.authorities.roots);
        self.authorities.verify_listed(certificate, Purpose::Server, now).unwrap_or_else(|| {
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)
        })?;
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    check_signatures_as_usual!();
}
