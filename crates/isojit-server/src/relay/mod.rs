//! `isojitd relay`: an isolate that has no compiler. This thread speaks to the host, and one more runs gRPC.

mod attempt;
mod cluster;
mod dial;
mod loopback;
mod offers;
mod sending;
mod stream;

use crate::Trouble;
use crate::options::RelayOptions;
use cluster::Cluster;
use isojit_process::inside::{Refusal, serve_if_isolate};

pub fn run(options: &RelayOptions) -> Result<(), Trouble> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let _within = runtime.enter();
    serve_if_isolate(|greeting| {
        let cluster = Cluster::reach(options, greeting.settings, &greeting.setup);
        let cluster = cluster.map_err(|trouble| Refusal(trouble.to_string()))?;
        Ok(offers::Relaying { cluster, linger: *options.linger })
    });
    Err("a relay is an isolate: give this command to a host or a pool, as its compiler's".into())
}
