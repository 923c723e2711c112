//! Reads certificates and keys.

use super::causes::{KEY_TYPES, NEW_KEY};
use crate::config::Pem;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

/// A bundle of all public certificate authorities is about a quarter of this size.
const MAX_BYTES: usize = 1 << 20;

/// The current contents of a [`Pem`]. Comparing two shows whether a certificate was renewed.
#[derive(PartialEq)]
pub struct PemData {
    pub(super) origin: String,
    bytes: Vec<u8>,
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

    /// There is at least one.
    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let all = CertificateDer::pem_slice_iter(&self.bytes).collect::<Result<Vec<_>, _>>();
        let all = all.ok().filter(|all| !all.is_empty());
        all.ok_or_else(|| format!("{} holds no certificate in PEM", self.origin))
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, String> {
        PrivateKeyDer::from_pem_slice(&self.bytes)
            .map_err(|_| format!("{} holds no unencrypted private key in PEM", self.origin))
    }
}

/// What this side shows to its peer. rustls's own check of the pair would refuse X.509 version 1,
/// which the peer may well accept.
pub fn identity(certificate: &PemData, key: &PemData) -> Result<SingleCertAndKey, String> {
    let chain = certificate.certificates()?;
    let signer = super::provider().key_provider.load_private_key(key.key()?).map_err(|_| {
        format!(
            "{} holds a key of a type that is not supported. {KEY_TYPES}; {NEW_KEY}",
            key.origin
        )
    })?;
    let (_, own) = x509_parser::parse_x509_certificate(&chain[0])
        .map_err(|error| format!("{} holds a damaged certificate: {error}", certificate.origin))?;
    if signer.public_key().is_some_and(|public| *public != *own.public_key().raw) {
        return Err(format!(
            "{} and {} are no usable pair: the first certificate is for another key",
            certificate.origin, key.origin
        ));
    }
    Ok(CertifiedKey::new(chain, signer).into())
}
