//! The server's side of TLS. Its files are read for each connection, so a renewal needs no signal.

use super::lock;
use crate::config::{ClientAuth, ServerTls};
use crate::tls::Contents;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use tokio_rustls::TlsAcceptor;
use x509_parser::extensions::GeneralName;

pub struct Tls {
    settings: ServerTls,
    /// The files as they were last seen, and the last acceptor that they made.
    latest: Mutex<(Result<Files, String>, TlsAcceptor)>,
}

#[derive(PartialEq)]
struct Files {
    certificate: Contents,
    key: Contents,
    client_ca: Option<Contents>,
}

impl Tls {
    pub fn new(settings: ServerTls) -> Result<Tls, String> {
        let files = read(&settings)?;
        let acceptor = build(&settings, &files)?;
        Ok(Tls { settings, latest: Mutex::new((Ok(files), acceptor)) })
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

fn read(settings: &ServerTls) -> Result<Files, String> {
    Ok(Files {
        certificate: Contents::read(&settings.certificate)?,
        key: Contents::read(&settings.key)?,
        client_ca: settings.client_ca.as_ref().map(Contents::read).transpose()?,
    })
}

fn provider(settings: &ServerTls) -> CryptoProvider {
    let mut provider = crate::tls::provider();
    if let Some(suites) = &settings.suites {
        provider.cipher_suites.retain(|own| own.tls13().is_some() || suites.contains(&own.suite()));
        provider
            .cipher_suites
            .sort_by_key(|own| suites.iter().position(|suite| *suite == own.suite()));
    }
    if let Some(curves) = &settings.curves {
        provider.kx_groups.retain(|own| curves.contains(&own.name()));
        provider.kx_groups.sort_by_key(|own| curves.iter().position(|curve| *curve == own.name()));
    }
    provider
}

fn build(settings: &ServerTls, files: &Files) -> Result<TlsAcceptor, String> {
    let provider = Arc::new(provider(settings));
    let chains = |authority: &Contents| {
        let builder = WebPkiClientVerifier::builder_with_provider(
            authority.authorities()?.into(),
            provider.clone(),
        );
        builder.build().map_err(|error| error.to_string())
    };
    let clients = Clients {
        policy: settings.client_auth,
        chains: files.client_ca.as_ref().map(chains).transpose()?,
        allowed_sans: settings.client_sans.clone(),
        algorithms: provider.signature_verification_algorithms,
    };
    let versions =
        rustls::ALL_VERSIONS.iter().filter(|own| settings.versions.contains(&own.version));
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions.copied().collect::<Vec<_>>())
        .map_err(|error| error.to_string())?
        .with_client_cert_verifier(Arc::new(clients))
        .with_single_cert(files.certificate.certificates()?, files.key.key()?)
        .map_err(|error| files.certificate.mismatch(&files.key, error))?;
    config.ignore_client_order = settings.prefers_own_suites;
    // A resumed session would let a client's certificate outlive its end.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    config.alpn_protocols =
        settings.http2.then(|| "h2".into()).into_iter().chain(["http/1.1".into()]).collect();
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct Clients {
    policy: ClientAuth,
    /// `None` takes any certificate whose key the client has.
    chains: Option<Arc<dyn ClientCertVerifier>>,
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
    Some(
        certificate
            .subject_alternative_name()
            .ok()??
            .value
            .general_names
            .iter()
            .filter_map(text)
            .collect(),
    )
}

impl ClientCertVerifier for Clients {
    fn offer_client_auth(&self) -> bool {
        self.policy != ClientAuth::NoClientCert
    }

    /// A client without a certificate has none of the allowed names.
    fn client_auth_mandatory(&self) -> bool {
        self.policy.is_mandatory() || !self.allowed_sans.is_empty()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chains.as_ref().map_or(&[], |chains| chains.root_hint_subjects())
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if let Some(chains) = &self.chains {
            chains.verify_client_cert(own, chain, now)?;
        }
        let is_allowed = |name: &String| self.allowed_sans.contains(name);
        match self.allowed_sans.is_empty()
            || alternative_names(own).iter().flatten().any(is_allowed)
        {
            true => Ok(ClientCertVerified::assertion()),
            false => Err(CertificateError::NotValidForName.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
