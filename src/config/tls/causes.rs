//! Why a connection failed, in words that say how to mend it.

use rustls::{AlertDescription, CertificateError, Error};
use std::error::Error as StdError;

pub(super) const KEY_TYPES: &str =
    "The supported keys are RSA of 2048 to 4096 bits, P-256, P-384 and Ed25519";
pub(super) const NEW_KEY: &str = "make one with `openssl genpkey -algorithm EC -pkeyopt \
    ec_paramgen_curve:P-384 -out new.key`, and a new certificate for it";
/// Any extension makes OpenSSL write version 3.
const SIGN_AGAIN: &str = "sign it again with `echo subjectAltName=DNS:NAME | openssl x509 -req \
    -in NAME.csr -CA ca.crt -CAkey ca.key -days 365 -sha256 -extfile /dev/stdin -out NAME.crt`";

/// The error and its causes. `source` of an I/O error skips the error that it wraps.
fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|wrapped| wrapped as _),
        None => error.source(),
    })
}

pub fn rustls_error_in<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a Error> {
    chain(error).find_map(|error| error.downcast_ref())
}

/// Uses the innermost cause, because hyper's outer errors have no detail.
pub fn cause_of(error: &(dyn StdError + 'static)) -> String {
    let innermost = || chain(error).last().unwrap_or(error).to_string();
    rustls_error_in(error).and_then(explain).unwrap_or_else(innermost)
}

fn explain(error: &Error) -> Option<String> {
    match error {
        Error::InvalidCertificate(fault) => {
            Some(format!("invalid peer certificate: {}", explain_certificate(fault)?))
        }
        // A peer keeps its certificate back if this side cannot check its key's signature.
        Error::NoCertificatesPresented => Some(format!(
            "the peer sent no certificate. It has none, or one of another CA, or one with a key \
             such as P-521. {KEY_TYPES}; {NEW_KEY}"
        )),
        Error::AlertReceived(AlertDescription::HandshakeFailure) => Some(format!(
            "the peer ended the handshake. It may want a client certificate, share no cipher suite \
             or curve, or have a key such as P-521. {KEY_TYPES}; {NEW_KEY}"
        )),
        _ => None,
    }
}

fn explain_certificate(fault: &CertificateError) -> Option<String> {
    Some(match fault {
        CertificateError::UnknownIssuer => "no trusted CA has signed it".into(),
        CertificateError::Expired => "it has expired".into(),
        CertificateError::NotValidYet => "it is not valid yet".into(),
        CertificateError::InvalidPurpose => "its extendedKeyUsage does not allow this use".into(),
        CertificateError::NotValidForName => "it has none of `client_allowed_sans`".into(),
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => format!(
            "its signature cannot be checked. If that uses SHA-1 or SHA-512, {SIGN_AGAIN}. If its \
             CA has a key such as P-521, {NEW_KEY}. {KEY_TYPES}"
        ),
        CertificateError::Other(other) => match other.0.downcast_ref()? {
            webpki::Error::UnsupportedCertVersion => {
                format!("it is of X.509 version 1, and only version 3 is checked; {SIGN_AGAIN}")
            }
            webpki::Error::CaUsedAsEndEntity => {
                format!("it is marked as a CA; add it to the CA file, or {SIGN_AGAIN}")
            }
            _ => return None,
        },
        _ => return None,
    })
}
