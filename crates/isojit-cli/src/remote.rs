//! Compiling on a cluster.

use clap::Args;
use isojit::Isolate;
use std::path::PathBuf;

#[derive(Args)]
pub struct Remote {
    /// Compile on a worker or a cluster, such as http://127.0.0.1:7411: see `isojitd worker`.
    #[arg(long, value_name = "URL", conflicts_with_all = ["isolate", "pool"])]
    remote: Option<String>,
    /// Use mutual TLS, with tls.crt, tls.key and ca.crt from this folder.
    #[arg(long, value_name = "DIR", requires = "remote")]
    remote_tls: Option<PathBuf>,
    /// Allow an address other than loopback without TLS.
    #[arg(long, requires = "remote", conflicts_with = "remote_tls")]
    remote_no_tls: bool,
    /// Compile on this machine while the cluster is away.
    #[arg(long, requires = "remote")]
    remote_fall_back: bool,
}

impl Remote {
    /// `isojitd` is the one beside this program, or else the one on the path.
    pub fn isolate(&self) -> Option<Isolate> {
        let url = self.remote.as_ref()?;
        let mut relay = Isolate::command(crate::program_beside("isojitd")).arg("relay");
        if let Some(folder) = &self.remote_tls {
            relay = relay.arg("--tls").arg(folder);
        } else if self.remote_no_tls {
            relay = relay.arg("--no-tls");
        }
        relay = relay.arg("--").arg(url);
        Some(if self.remote_fall_back { relay.fall_back_to(Isolate::current_exe()) } else { relay })
    }
}
