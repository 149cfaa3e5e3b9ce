//! Who may be at the other end. A host runs whatever code comes back, so beyond loopback that is mutual TLS.

use clap::Args;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, UnixTime};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};
use tonic::transport::{Certificate, Identity};

#[derive(Args, Clone)]
pub struct Security {
    /// Use mutual TLS, with tls.crt and tls.key from this folder, and trust only what its ca.crt has signed.
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// Allow an address other than loopback without TLS. Whoever is on the way can then choose hosts' code.
    #[arg(long, conflicts_with = "tls")]
    no_tls: bool,
}

pub struct Keys {
    pub authority: Certificate,
    pub own: Identity,
}

impl Security {
    /// `None` if TLS is not used, and need not be for this address.
    pub fn keys(&self, address: &str, is_loopback: bool) -> Result<Option<Keys>, String> {
        let Some(folder) = &self.tls else {
            let refusal = || {
                format!(
                    "{address} is not on loopback, so it needs mutual TLS: give --tls DIR, \
                     or turn that off with --no-tls"
                )
            };
            return (is_loopback || self.no_tls).then_some(None).ok_or_else(refusal);
        };
        let read = |name: &str| {
            let path = folder.join(name);
            let text = std::fs::read_to_string(&path);
            let text = text.map_err(|error| format!("cannot read {path:?}: {error}"))?;
            let text = text.trim_start_matches('\u{feff}').to_owned();
            text.contains("-----BEGIN ")
                .then_some(text)
                .ok_or(format!("{path:?} is not in PEM format"))
        };
        if let Some(lapse) = self.lapse() {
            return Err(lapse);
        }
        let own = Identity::from_pem(read("tls.crt")?, read("tls.key")?);
        Ok(Some(Keys { authority: Certificate::from_pem(read("ca.crt")?), own }))
    }

    /// Says so if this side's certificate is not valid just now. A peer that refuses it only hangs up.
    pub fn lapse(&self) -> Option<String> {
        let path = self.tls.as_ref()?.join("tls.crt");
        let text = std::fs::read_to_string(&path).ok()?;
        let der =
            CertificateDer::from_pem_slice(text.trim_start_matches('\u{feff}').as_bytes()).ok()?;
        let certificate = webpki::EndEntityCert::try_from(&der).ok()?;
        let usage = webpki::KeyUsage::client_auth();
        // The dates are checked first, so no authority is needed.
        let checked =
            certificate.verify_for_usage(&[], &[], &[], UnixTime::now(), usage, None, None);
        let date = |time: UnixTime| {
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(time.as_secs()))
        };
        match checked.err()? {
            webpki::Error::CertExpired { not_after, .. } => {
                Some(format!("the certificate {path:?} expired at {}", date(not_after)))
            }
            webpki::Error::CertNotValidYet { not_before, .. } => {
                Some(format!("the certificate {path:?} is not valid before {}", date(not_before)))
            }
            _ => None,
        }
    }
}

/// Says why TLS cannot be set up.
pub fn unusable(error: tonic::transport::Error) -> String {
    let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
    format!("cannot use the certificates: {cause}")
}
