//! Certificates and keys, for the server and for the OTLP client.

use crate::config::Pem;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The current contents of a [`Pem`]. Comparing two shows whether a certificate was renewed.
#[derive(PartialEq)]
pub struct PemData {
    origin: String,
    bytes: Vec<u8>,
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
