//! Certificates and keys, for the server and for the clients.

use crate::config::Pem;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_rustls::builderstates::WantsProtocols1;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

/// The current contents of a [`Pem`]. Comparing two shows whether a certificate was renewed.
#[derive(PartialEq)]
pub struct PemData {
    origin: String,
    bytes: Vec<u8>,
}

/// Whom a client trusts, and who it is.
#[derive(PartialEq)]
pub struct ClientPemFiles {
    pub authority: Option<PemData>,
    pub identity: Option<(PemData, PemData)>,
}

/// A bundle of all public certificate authorities is about a quarter of this size.
const MAX_BYTES: usize = 1 << 20;

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds in seconds with any C compiler"
)]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl PemData {
    pub fn read(pem: &Pem) -> Result<PemData, String> {
        Ok(match pem {
            Pem::File(path) => PemData {
                origin: path.display().to_string(),
                bytes: crate::config::read_at_most(path, MAX_BYTES)?,
            },
            Pem::Inline { key, text } => {
                PemData { origin: format!("`{key}`"), bytes: text.clone().into() }
            }
        })
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let all = CertificateDer::pem_slice_iter(&self.bytes).collect::<Result<Vec<_>, _>>();
        let all = all.ok().filter(|all| !all.is_empty());
        all.ok_or_else(|| format!("{} holds no certificate in PEM", self.origin))
    }

    pub fn key(&self) -> Result<PrivateKeyDer<'static>, String> {
        PrivateKeyDer::from_pem_slice(&self.bytes)
            .map_err(|_| format!("{} holds no unencrypted private key in PEM", self.origin))
    }

    pub fn authorities(&self) -> Result<RootCertStore, String> {
        let mut store = RootCertStore::empty();
        for certificate in self.certificates()? {
            store.add(certificate).map_err(|error| format!("{}: {error}", self.origin))?;
        }
        Ok(store)
    }

    /// The error message for a key that does not belong to this certificate.
    pub fn mismatch_message(&self, key: &PemData, error: rustls::Error) -> String {
        format!(
            "{} and {} are no usable pair of certificate and key: {error}",
            self.origin, key.origin
        )
    }
}

impl ClientPemFiles {
    /// Without an authority it trusts the system's. `setting` is where the user can name one.
    pub fn connector(
        &self,
        is_tls: bool,
        setting: &str,
    ) -> Result<HttpsConnectorBuilder<WantsProtocols1>, String> {
        let mut roots =
            self.authority.as_ref().map_or(Ok(RootCertStore::empty()), PemData::authorities)?;
        if is_tls
            && roots.is_empty()
            && roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0
                == 0
        {
            return Err(format!("this system has no certificate authorities; set {setting}"));
        }
        let builder = ClientConfig::builder_with_provider(provider().into());
        let builder =
            builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let builder = builder.with_root_certificates(roots);
        let config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => builder
                .with_client_auth_cert(certificate.certificates()?, key.key()?)
                .map_err(|error| certificate.mismatch_message(key, error))?,
        };
        Ok(HttpsConnectorBuilder::new().with_tls_config(config).https_or_http())
    }
}
