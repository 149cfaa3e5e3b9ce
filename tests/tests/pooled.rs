//! The cross-process suite, with each client's processes borrowed from a pool.

mod suite;

use isojit::{Client, ClientBuilder, Isolate};
use isojit_pool::{Pool, PoolBuilder};
use std::cell::RefCell;
use std::path::{Path, PathBuf};
use suite::{Compilers, SCRIPTED, process};

const COMPILERS: Compilers = Compilers::Pooled;

thread_local! {
    /// They last as long as their test.
    static POOLS: RefCell<Vec<(Pool, tempfile::TempDir)>> = const { RefCell::new(Vec::new()) };
}

fn start_pool(isolate: Isolate, configure: impl FnOnce(PoolBuilder) -> PoolBuilder) -> PathBuf {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("pool");
    // One client has it to itself, so its gates must not count as stalls.
    let builder = Pool::builder(&socket, isolate).isolates(8).stall_limit(isojit_tests::PATIENCE);
    POOLS.with_borrow_mut(|pools| pools.push((configure(builder).start().unwrap(), folder)));
    socket
}

fn confined(
    isolate: Isolate,
    mode: isojit::Sandbox,
    reads: &[&Path],
    variables: &[&str],
) -> ClientBuilder {
    let socket = start_pool(isolate, |builder| {
        let builder = reads.iter().fold(builder.sandbox(mode), PoolBuilder::sandbox_read);
        variables.iter().fold(builder, PoolBuilder::sandbox_env)
    });
    Client::builder(Isolate::pool(socket)).sandbox(mode)
}

fn lasting_process() -> ClientBuilder {
    process()
}

/// Borrowed isolates outlive their client, and end with their pool.
fn end_pools() {
    POOLS.take();
}

/// Has a C program borrow the scripted compiler: see `builder_for` in `support.h`.
fn for_c_hosts(command: &mut std::process::Command, folder: &Path) {
    let socket = start_pool(Isolate::command(SCRIPTED).current_dir(folder), |builder| builder);
    command.env("POOL", socket).env("POOL_COMPILER", SCRIPTED);
}

/// What the supervisor of its compilers has warned of.
fn log_of(rig: &isojit_tests::Rig) -> Vec<String> {
    rig.log()
}
