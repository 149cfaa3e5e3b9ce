//! The cross-process suite, with each client's compilers behind a relay. Each has a worker of its own or,
//! with `ISOJIT_HAPROXY` set, two workers and HAProxy.

mod suite;

use isojit::{Client, ClientBuilder, Isolate};
use isojit_tests::cluster::{Server, isojitd_beside};
use std::cell::RefCell;
use std::path::Path;
use std::process::Command;
use suite::{Compilers, SCRIPTED};

const COMPILERS: Compilers = Compilers::Remote;

thread_local! {
    /// They last as long as their test.
    static SERVERS: RefCell<Vec<Server>> = const { RefCell::new(Vec::new()) };
}

fn start_cluster(isolate: Isolate, options: &[String]) -> String {
    let compiler = isojit_process::Command::try_from(isolate).unwrap();
    let start_worker = |_| {
        let mut worker = Command::new(isojitd_beside(SCRIPTED));
        worker.args(["worker", "--listen=127.0.0.1:0", "--isolates=4", "--stall-limit=120s"]);
        // What is set for the compiler reaches it in the sandbox too.
        for (name, value) in &compiler.variables {
            worker.env(name, value).arg("--sandbox-env").arg(name);
        }
        compiler.directory.iter().for_each(|directory| _ = worker.current_dir(directory));
        Server::worker(worker.args(options).arg("--").args(&compiler.arguments))
    };
    let has_proxy = std::env::var_os("ISOJIT_HAPROXY").is_some();
    let mut servers: Vec<_> = (0..if has_proxy { 2 } else { 1 }).map(start_worker).collect();
    // A proxy sends nothing to a worker whose compiler does not run, so only without one is a host told why.
    let has_proxy =
        has_proxy && servers.iter().all(|it| it.get("/ready").starts_with("HTTP/1.0 200"));
    servers.extend(has_proxy.then(|| Server::proxy_for(&servers, 4)));
    let url = servers.last().unwrap().url();
    SERVERS.with_borrow_mut(|all| all.extend(servers));
    url
}

fn relay(url: String) -> Isolate {
    // The tests of a busy machine must not count as silence.
    Isolate::command(isojitd_beside(SCRIPTED)).arg("relay").arg(url).arg("--silence-limit=120s")
}

fn confined(
    isolate: Isolate,
    mode: isojit::Sandbox,
    reads: &[&Path],
    variables: &[&str],
) -> ClientBuilder {
    let mut options = vec![format!("--sandbox={mode}")];
    options.extend(reads.iter().map(|path| format!("--sandbox-read={}", path.display())));
    options.extend(variables.iter().map(|name| format!("--sandbox-env={name}")));
    Client::builder(relay(start_cluster(isolate, &options))).sandbox(mode)
}

fn lasting_process() -> ClientBuilder {
    let options = ["--sandbox=off", "--time-slice=1h"].map(String::from);
    Client::builder(relay(start_cluster(Isolate::command(SCRIPTED), &options)).arg("--linger=1h"))
}

/// Remote isolates outlive their client, and end with their worker.
fn end_pools() {
    for mut server in SERVERS.take() {
        server.signal(libc::SIGTERM);
        server.child.wait().unwrap();
    }
}

/// Has a C program use a relay: see `builder_for` in `support.h`.
fn for_c_hosts(command: &mut Command, folder: &Path) {
    let url =
        start_cluster(Isolate::command(SCRIPTED).current_dir(folder), &["--sandbox=off".into()]);
    command
        .env("CLUSTER", url)
        .env("ISOJITD", isojitd_beside(SCRIPTED))
        .env("POOL_COMPILER", SCRIPTED);
}

/// The workers supervise the compilers, so the warnings are theirs.
fn log_of(_: &isojit_tests::Rig) -> Vec<String> {
    let logs: String = SERVERS.with_borrow(|servers| servers.iter().map(Server::log).collect());
    logs.lines().filter(|line| line.contains(" WARN ")).map(Into::into).collect()
}
