//! Certificates and keys, for the server and for the clients.

mod causes;
mod client;
mod pem;
mod trust;

pub use causes::{cause_of, rustls_error_in};
pub use client::ClientPemFiles;
pub use pem::{PemData, identity};
pub(crate) use trust::check_signatures_as_usual;
pub use trust::{Authorities, Purpose};

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds in seconds with any C compiler"
)]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
