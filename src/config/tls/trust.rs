//! The certificates that a peer's is checked against.

use super::PemData;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, Error, RootCertStore};
use std::sync::Arc;
use x509_parser::parse_x509_certificate;

#[derive(Debug)]
pub struct Authorities {
    pub roots: Arc<RootCertStore>,
    /// Those of the user's file.
    listed: Vec<CertificateDer<'static>>,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Client,
    Server,
}

impl Authorities {
    pub fn of_file(file: &PemData) -> Result<Authorities, String> {
        let (mut roots, listed) = (RootCertStore::empty(), file.certificates()?);
        for certificate in &listed {
            roots.add(certificate.clone()).map_err(|error| format!("{}: {error}", file.origin))?;
        }
        Ok(Authorities { roots: roots.into(), listed })
    }

    /// A container image may have none.
    pub fn of_system() -> Authorities {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Authorities { roots: roots.into(), listed: Vec::new() }
    }

    /// A certificate that is itself in the file needs no chain, as in Go. `openssl req -x509` marks
    /// a self-signed certificate as a CA, and rustls refuses those as a peer's own.
    /// Returns `None` if it is not in the file.
    pub fn verify_listed(
        &self,
        certificate: &CertificateDer,
        purpose: Purpose,
        now: UnixTime,
    ) -> Option<Result<(), Error>> {
        let is_listed = self.listed.contains(certificate);
        is_listed.then(|| check_dates_and_purpose(certificate, purpose, now).map_err(Error::from))
    }
}

fn check_dates_and_purpose(
    certificate: &[u8],
    purpose: Purpose,
    now: UnixTime,
) -> Result<(), CertificateError> {
    let (_, parsed) =
        parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let usage = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    let serves_purpose = usage.is_none_or(|usage| match purpose {
        Purpose::Client => usage.value.client_auth || usage.value.any,
        Purpose::Server => usage.value.server_auth || usage.value.any,
    });
    match now.as_secs() as i64 {
        now if now < parsed.validity.not_before.timestamp() => Err(CertificateError::NotValidYet),
        now if now > parsed.validity.not_after.timestamp() => Err(CertificateError::Expired),
        _ if !serves_purpose => Err(CertificateError::InvalidPurpose),
        _ => Ok(()),
    }
}

/// The methods that rustls's traits for a server's and for a client's certificate both ask for. The
/// verifier has the field `algorithms`.
macro_rules! check_signatures_as_usual {
    () => {
        check_signatures_as_usual!(verify_tls12_signature verify_tls13_signature);

        fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
    ($($verify:ident)+) => {$(
        fn $verify(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signed: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            rustls::crypto::$verify(message, certificate, signed, &self.algorithms)
        }
    )+};
}
pub(crate) use check_signatures_as_usual;
