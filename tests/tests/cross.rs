//! The cross-process suite, over isolates of the client's own.

mod suite;

use isojit::{Client, ClientBuilder, Isolate};
use suite::{Compilers, process};

const COMPILERS: Compilers = Compilers::Own;

fn confined(
    isolate: Isolate,
    mode: isojit::Sandbox,
    reads: &[&std::path::Path],
    variables: &[&str],
) -> ClientBuilder {
    let builder =
        reads.iter().fold(Client::builder(isolate).sandbox(mode), ClientBuilder::sandbox_read);
    variables.iter().fold(builder, ClientBuilder::sandbox_env)
}

/// For a test whose tasks must meet the same compiler.
fn lasting_process() -> ClientBuilder {
    process()
}

/// A client's own isolates end with it.
fn end_pools() {}

fn for_c_hosts(_: &mut std::process::Command, _: &std::path::Path) {}

/// What the supervisor of its compilers has warned of.
fn log_of(rig: &isojit_tests::Rig) -> Vec<String> {
    rig.log()
}
