//! The web config's `tls_server_config`. What Go offers and rustls does not is skipped with a
//! warning, as long as the rest is at least as safe.

use super::ConfigError;
use super::values::{Block, Field};
use super::web::{MAX_ITEMS, Warnings};
use rustls::{CipherSuite, NamedGroup, ProtocolVersion};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct ServerTls {
    pub certificate: Pem,
    pub key: Pem,
    pub client_auth: ClientAuth,
    /// With `None`, a policy that verifies uses the system's CAs.
    pub client_ca: Option<Pem>,
    pub client_sans: Vec<String>,
    pub versions: Vec<ProtocolVersion>,
    /// For TLS 1.2.
    pub suites: Option<Vec<CipherSuite>>,
    pub curves: Option<Vec<NamedGroup>>,
    pub prefers_server_suites: bool,
    pub http2: bool,
}

#[derive(Clone, PartialEq)]
pub enum Pem {
    File(PathBuf),
    Inline { key: &'static str, text: String },
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum ClientAuth {
    NoClientCert,
    RequestClientCert,
    #[strum(to_string = "RequireAnyClientCert", serialize = "RequireClientCert")]
    RequireAnyClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

impl ClientAuth {
    pub fn verifies(self) -> bool {
        matches!(self, Self::VerifyClientCertIfGiven | Self::RequireAndVerifyClientCert)
    }

    pub fn is_mandatory(self) -> bool {
        matches!(self, Self::RequireAnyClientCert | Self::RequireAndVerifyClientCert)
    }
}

const VERSIONS: [(&str, ProtocolVersion); 4] = [
    ("TLS10", ProtocolVersion::TLSv1_0),
    ("TLS11", ProtocolVersion::TLSv1_1),
    ("TLS12", ProtocolVersion::TLSv1_2),
    ("TLS13", ProtocolVersion::TLSv1_3),
];
const CURVES: [(&str, Option<NamedGroup>); 4] = [
    ("X25519", Some(NamedGroup::X25519)),
    ("CurveP256", Some(NamedGroup::secp256r1)),
    ("CurveP384", Some(NamedGroup::secp384r1)),
    ("CurveP521", None),
];
/// Those of Go's `tls.CipherSuites` that use CBC or lack forward secrecy.
const WEAKER_SUITES: [&str; 8] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
];

pub(super) fn read(
    field: Field,
    directory: &Path,
    http2: bool,
    warnings: &mut Warnings,
) -> Result<ServerTls, ConfigError> {
    let block = field.block(&[
        "cert_file",
        "cert",
        "key_file",
        "key",
        "client_ca_file",
        "client_ca",
        "client_auth_type",
        "client_allowed_sans",
        "min_version",
        "max_version",
        "cipher_suites",
        "prefer_server_cipher_suites",
        "curve_preferences",
    ])?;
    let mut needed = |file_key, key| {
        pem(&block, file_key, key, directory, warnings)?
            .ok_or_else(|| field.problem(format!("TLS needs `{file_key}` or `{key}`")))
    };
    let (certificate, key) = (needed("cert_file", "cert")?, needed("key_file", "key")?);
    let names = |field: Field| {
        field.list(MAX_ITEMS)?.into_iter().map(|item| item.text().map(str::to_owned)).collect()
    };
    let mut versions = versions(field, &block, warnings)?;
    let mut tls = ServerTls {
        certificate,
        key,
        client_auth: block
            .read("client_auth_type", Field::choice)?
            .unwrap_or(ClientAuth::NoClientCert),
        client_ca: pem(&block, "client_ca_file", "client_ca", directory, warnings)?,
        client_sans: block.read("client_allowed_sans", names)?.unwrap_or_default(),
        suites: block.read("cipher_suites", |list| suites(list, &mut versions, warnings))?,
        versions,
        curves: block.read("curve_preferences", |list| curves(list, warnings))?,
        prefers_server_suites: block
            .read("prefer_server_cipher_suites", Field::flag)?
            .unwrap_or(true),
        http2,
    };
    check_client_policy(field, &tls, warnings)?;
    tls.client_ca.take_if(|_| !tls.client_auth.verifies());
    Ok(tls)
}

fn check_client_policy(
    field: Field,
    tls: &ServerTls,
    warnings: &mut Warnings,
) -> Result<(), ConfigError> {
    let verifying = "`client_auth_type` RequireAndVerifyClientCert or VerifyClientCertIfGiven";
    let doubt = match (tls.client_auth.verifies(), tls.client_ca.is_some()) {
        (true, false) => "without `client_ca_file`, any CA that this system trusts can sign a \
                          client's certificate"
            .to_owned(),
        (false, true) => format!("a client CA has no effect without {verifying}"),
        (false, _) if !tls.client_sans.is_empty() => {
            format!("anyone could claim one of `client_allowed_sans` without {verifying}")
        }
        _ => return Ok(()),
    };
    // The endpoint would be open to all, while its config looks locked.
    if tls.client_auth == ClientAuth::NoClientCert {
        return Err(field.problem(doubt));
    }
    warnings.push(field.problem(doubt));
    Ok(())
}

fn pem(
    block: &Block,
    file_key: &str,
    key: &'static str,
    directory: &Path,
    warnings: &mut Warnings,
) -> Result<Option<Pem>, ConfigError> {
    let Some(file) = block.get(file_key) else {
        return block.read(key, |inline| Ok(Pem::Inline { key, text: inline.text()?.to_owned() }));
    };
    let skipped = format!("this is skipped, since `{file_key}` is set too");
    warnings.extend(block.get(key).map(|inline| inline.problem(skipped)));
    Ok(Some(Pem::File(directory.join(file.text()?))))
}

fn versions(
    field: Field,
    block: &Block,
    warnings: &mut Warnings,
) -> Result<Vec<ProtocolVersion>, ConfigError> {
    let oldest = u16::from(ProtocolVersion::TLSv1_2);
    let mut bound = |key| {
        block.read(key, |field| {
            let version = u16::from(field.one_of(&VERSIONS)?);
            let too_old = field.problem("no version before TLS12 is offered");
            match version < oldest {
                true if key == "max_version" => return Err(too_old),
                true => warnings.push(too_old),
                false => {}
            }
            Ok(version.max(oldest))
        })
    };
    let range = bound("min_version")?.unwrap_or(oldest)..=bound("max_version")?.unwrap_or(u16::MAX);
    if range.is_empty() {
        return Err(field.problem("`min_version` is above `max_version`"));
    }
    Ok(VERSIONS.iter().map(|v| v.1).filter(|&version| range.contains(&version.into())).collect())
}

/// Removes TLS 1.2 from `versions` if no suite is left for it.
fn suites(
    list: Field,
    versions: &mut Vec<ProtocolVersion>,
    warnings: &mut Warnings,
) -> Result<Vec<CipherSuite>, ConfigError> {
    let offered = rustls::crypto::ring::ALL_CIPHER_SUITES;
    let of_go = offered
        .iter()
        .filter_map(|suite| Some((suite.suite().as_str()?.replace("TLS13_", "TLS_"), Some(suite))));
    let choices = Vec::from_iter(of_go.chain(WEAKER_SUITES.map(|name| (name.to_owned(), None))));
    // rustls's names, which start with TLS13_, are accepted too.
    let choose = |item: Field| {
        let name = item.text()?;
        let is_named = |own: &str| own.eq_ignore_ascii_case(name);
        let found = offered.iter().find(|suite| suite.suite().as_str().is_some_and(is_named));
        found.map_or_else(|| item.one_of(&choices), |suite| Ok(Some(suite)))
    };
    let mut suites = offered_items(list, choose, warnings)?;
    // As in Go, the suites of TLS 1.3 are all on.
    suites.retain(|suite| suite.tls13().is_none());
    if suites.is_empty() && versions.contains(&ProtocolVersion::TLSv1_2) {
        versions.retain(|version| *version != ProtocolVersion::TLSv1_2);
        let cause = "TLS12 is off, since it needs an ECDHE suite with GCM or CHACHA20";
        if versions.is_empty() {
            return Err(list.problem(format!("{cause}, and `max_version` forbids TLS13")));
        }
        warnings.push(list.problem(cause));
    }
    Ok(suites.iter().map(|suite| suite.suite()).collect())
}

fn curves(list: Field, warnings: &mut Warnings) -> Result<Vec<NamedGroup>, ConfigError> {
    let curves = offered_items(list, |item| item.one_of(&CURVES), warnings)?;
    let cause = "CurveP521 is not offered, and the others are weaker; add CurveP384 to allow it";
    Some(curves).filter(|curves| !curves.is_empty()).ok_or_else(|| list.problem(cause))
}

/// `choose` gives `None` for an item that is valid, but not offered.
fn offered_items<T>(
    list: Field,
    choose: impl Fn(Field) -> Result<Option<T>, ConfigError>,
    warnings: &mut Warnings,
) -> Result<Vec<T>, ConfigError> {
    let (mut offered, mut skipped) = (Vec::new(), Vec::new());
    for item in list.list(MAX_ITEMS)? {
        match choose(item)? {
            Some(value) => offered.push(value),
            None => skipped.push(item.text()?),
        }
    }
    if !skipped.is_empty() {
        warnings.push(list.problem(format!("skipped, since not offered: {}", skipped.join(", "))));
    }
    Ok(offered)
}
