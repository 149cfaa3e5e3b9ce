//! Workers and relays as their operator uses them, with this test's executable as the compiler.

mod cache;
mod deployed;
mod lives;
mod namespaces;
mod released;
mod security;
mod slow_link;
mod streams;
mod waits;

use isojit::{Client, ClientBuilder, Isolate};
use isojit_server::messages::worker_server::{Worker, WorkerServer};
use isojit_tests::cluster::Server;
use isojit_tests::{Rig, Scripted};
use std::path::Path;
use std::process::Command;

isojit::register_compiler!(Scripted::from_setup);

const ISOJITD: &str = env!("CARGO_BIN_EXE_isojitd");

/// `options` come after the defaults.
fn as_worker(mut command: Command, options: &str) -> Command {
    command.arg("worker").args(options.split_whitespace());
    for default in ["--listen=127.0.0.1:0", "--isolates=1", "--sandbox=off", "--stall-limit=120s"] {
        if !options.contains(default.split('=').next().unwrap()) {
            command.arg(default);
        }
    }
    command.arg("--").arg(std::env::current_exe().unwrap());
    command
}

fn worker(options: &str) -> Server {
    Server::worker(&mut as_worker(Command::new(ISOJITD), options))
}

/// Runs a stand-in for a worker until the runtime is dropped, and gives its URL.
fn serve(worker: impl Worker) -> (tokio::runtime::Runtime, String) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let incoming = tonic::transport::server::TcpIncoming::from(listener);
    runtime.spawn(
        tonic::transport::Server::builder()
            .serve_with_incoming(WorkerServer::new(worker), incoming),
    );
    (runtime, url)
}

fn relay(url: &str, options: &str) -> Isolate {
    options.split_whitespace().fold(Isolate::command(ISOJITD).arg("relay").arg(url), Isolate::arg)
}

fn client(worker: &Server) -> ClientBuilder {
    Client::builder(relay(&worker.url(), "--silence-limit=120s"))
}

fn host(worker: &Server) -> Rig {
    Rig::start(client(worker))
}

/// A compiler on the host's machine, whose `env WHERE` says so.
fn fall_back() -> Isolate {
    Isolate::command(std::env::current_exe().unwrap()).env("WHERE", "here")
}

/// Makes a folder for `--tls` in `parent`, with the script that users have.
fn certificates(parent: &Path, authority: &str, folder: &str, names: &[&str]) -> String {
    let mut script = Command::new(format!("{}/certificates.sh", isojit_tests::cluster::DEPLOY));
    let made = script.args([authority, folder]).args(names).current_dir(parent).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    parent.join(folder).display().to_string()
}
