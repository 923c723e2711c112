use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::fs;
use tempfile::TempDir;

/// A private authority. Its files are `ca.crt`, and a `.crt` and a `.key` for each name.
pub struct Pki {
    dir: TempDir,
    authority: CertifiedIssuer<'static, KeyPair>,
}

impl Pki {
    /// Has issued `server` and `client`.
    pub fn new() -> Pki {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let pki = Pki { dir: TempDir::new().unwrap(), authority };
        fs::write(pki.path("ca.crt"), pki.authority.pem()).unwrap();
        pki.issue("server", "127.0.0.1");
        pki.issue("client", "scraper.example");
        pki
    }

    pub fn issue(&self, name: &str, alternative_name: &str) {
        let (params, key) =
            (CertificateParams::new([alternative_name.into()]), KeyPair::generate().unwrap());
        let certificate = params.unwrap().signed_by(&key, &self.authority).unwrap();
        fs::write(self.path(&format!("{name}.crt")), certificate.pem()).unwrap();
        fs::write(self.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
    }

    pub fn path(&self, file: &str) -> String {
        self.dir.path().join(file).display().to_string()
    }
}
