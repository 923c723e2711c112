//! The server's side of TLS. Its files are read for each connection, so a renewal needs no signal.

use super::lock;
use crate::config::tls::{Authorities, PemData, Purpose, check_signatures_as_usual, identity};
use crate::config::{ClientAuth, ServerTls};
use crate::model::CompactSort;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{CertificateError, DistinguishedName, Error, ServerConfig};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use tokio_rustls::TlsAcceptor;
use x509_parser::extensions::GeneralName;

pub struct ReloadingTls {
    settings: ServerTls,
    /// The files as they were last seen, and the acceptor from the last files that were valid.
    latest: Mutex<(Result<ServerPemFiles, String>, TlsAcceptor)>,
}

#[derive(PartialEq)]
struct ServerPemFiles {
    certificate: PemData,
    key: PemData,
    client_ca: Option<PemData>,
}

impl ReloadingTls {
    pub fn new(settings: ServerTls) -> Result<ReloadingTls, String> {
        let files = read(&settings)?;
        let acceptor = build(&settings, &files)?;
        Ok(ReloadingTls { settings, latest: Mutex::new((Ok(files), acceptor)) })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        let (files, mut latest) = (read(&self.settings), lock(&self.latest));
        if files != latest.0 {
            match files
                .as_ref()
                .map_err(String::clone)
                .and_then(|files| build(&self.settings, files))
            {
                Ok(acceptor) => {
                    tracing::info!("the certificates are renewed");
                    latest.1 = acceptor;
                }
                Err(reason) => tracing::warn!(reason, "the earlier certificates stay in use"),
            }
            latest.0 = files;
        }
        latest.1.clone()
    }
}

fn read(settings: &ServerTls) -> Result<ServerPemFiles, String> {
    Ok(ServerPemFiles {
        certificate: PemData::read(&settings.certificate)?,
        key: PemData::read(&settings.key)?,
        client_ca: settings.client_ca.as_ref().map(PemData::read).transpose()?,
    })
}

fn provider(settings: &ServerTls) -> CryptoProvider {
    let mut provider = crate::config::tls::provider();
    let CryptoProvider { cipher_suites, kx_groups, .. } = &mut provider;
    if let Some(suites) = &settings.suites {
        cipher_suites.retain(|own| own.tls13().is_some() || suites.contains(&own.suite()));
        cipher_suites.order_by_key(|own| suites.iter().position(|suite| *suite == own.suite()));
    }
    if let Some(curves) = &settings.curves {
        kx_groups.retain(|own| curves.contains(&own.name()));
        kx_groups.order_by_key(|own| curves.iter().position(|curve| *curve == own.name()));
    }
    provider
}

fn build(settings: &ServerTls, files: &ServerPemFiles) -> Result<TlsAcceptor, String> {
    let provider = Arc::new(provider(settings));
    let authorities = match &files.client_ca {
        Some(file) => Some(Authorities::of_file(file)?),
        None => settings.client_auth.verifies().then(Authorities::of_system),
    };
    let chain_verifier = authorities.as_ref().and_then(|authorities| {
        let roots = authorities.roots.clone();
        WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build().ok()
    });
    let clients = ClientVerifier {
        policy: settings.client_auth,
        // The system has so many CAs that their names would bloat each handshake.
        names_authorities: files.client_ca.is_some(),
        authorities,
        chain_verifier,
        allowed_sans: settings.client_sans.clone(),
        algorithms: provider.signature_verification_algorithms,
    };
    let versions =
        rustls::ALL_VERSIONS.iter().filter(|offered| settings.versions.contains(&offered.version));
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions.copied().collect::<Vec<_>>())
        .map_err(|error| error.to_string())?
        .with_client_cert_verifier(Arc::new(clients))
        .with_cert_resolver(Arc::new(identity(&files.certificate, &files.key)?));
    config.ignore_client_order = settings.prefers_server_suites;
    // A resumed session would let a client in after its certificate has expired.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    config.alpn_protocols =
        settings.http2.then(|| "h2".into()).into_iter().chain(["http/1.1".into()]).collect();
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct ClientVerifier {
    policy: ClientAuth,
    /// With `None`, any certificate is accepted if the client has its key.
    authorities: Option<Authorities>,
    names_authorities: bool,
    /// `None` also if there is no authority at all.
    chain_verifier: Option<Arc<dyn ClientCertVerifier>>,
    allowed_sans: Vec<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn alternative_names(certificate: &[u8]) -> Option<Vec<String>> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let text = |name: &GeneralName| match *name {
        GeneralName::DNSName(text) | GeneralName::RFC822Name(text) | GeneralName::URI(text) => {
            Some(text.to_owned())
        }
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    };
    let names = certificate.subject_alternative_name().ok()??.value;
    Some(names.general_names.iter().filter_map(text).collect())
}

impl ClientCertVerifier for ClientVerifier {
    fn offer_client_auth(&self) -> bool {
        self.policy != ClientAuth::NoClientCert
    }

    /// A client without a certificate has none of the allowed names.
    fn client_auth_mandatory(&self) -> bool {
        self.policy.is_mandatory() || !self.allowed_sans.is_empty()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chain_verifier
            .as_ref()
            .filter(|_| self.names_authorities)
            .map_or(&[], |chain_verifier| chain_verifier.root_hint_subjects())
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if let Some(authorities) = &self.authorities {
            authorities.verify_listed(certificate, Purpose::Client, now).unwrap_or_else(|| {
                let verifier = self.chain_verifier.as_ref().ok_or(CertificateError::UnknownIssuer);
                verifier?.verify_client_cert(certificate, chain, now).map(drop)
            })?;
        }
        let is_allowed = |name: &String| self.allowed_sans.contains(name);
        match self.allowed_sans.is_empty()
            || alternative_names(certificate).iter().flatten().any(is_allowed)
        {
            true => Ok(ClientCertVerified::assertion()),
            false => Err(CertificateError::NotValidForName.into()),
        }
    }

    check_signatures_as_usual!();
}
