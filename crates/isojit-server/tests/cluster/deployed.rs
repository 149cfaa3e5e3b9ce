//! What a cluster meets where it is really deployed: broken workers, proxies, other users and old certificates.

use crate::{ISOJITD, as_worker, certificates, client, relay, worker};
use isojit::Client;
use isojit_tests::cluster::Server;
use isojit_tests::{Rig, eventually};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;

/// Passes connections on to each of the workers in turn, as this user if one is given. It gives its URL.
fn balance(workers: Vec<SocketAddr>, user: Option<u32>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        // SAFETY: it only changes who owns what this thread opens.
        user.map(|user| unsafe { libc::setfsuid(user) });
        for (relay, worker) in listener.incoming().zip(workers.iter().cycle()) {
            let ends = [relay.unwrap(), TcpStream::connect(worker).unwrap()];
            for (from, to) in [(0, 1), (1, 0)] {
                let [mut from, mut to] = [from, to].map(|end| ends[end].try_clone().unwrap());
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || {
                    (std::io::copy(&mut from, &mut to), to.shutdown(std::net::Shutdown::Both))
                });
            }
        }
    });
    url
}

fn is_ready(worker: &Server) -> bool {
    worker.get("/ready").starts_with("HTTP/1.0 200")
}

/// A worker whose compiler runs only once `mark` exists.
fn broken_until(mark: &std::path::Path) -> Server {
    let mut command = Command::new(ISOJITD);
    command.args([
        "worker",
        "--listen=127.0.0.1:0",
        "--isolates=1",
        "--stall-limit=120s",
        "--sandbox=off",
    ]);
    command.args(["--", "sh", "-c", "test -e \"$0\" && exec \"$1\""]);
    Server::worker(command.arg(mark).arg(std::env::current_exe().unwrap()))
}

fn hosts_notice_nothing(url: &str, setup: &str) {
    for _ in 0..6 {
        let host = Rig::start(
            Client::builder(relay(url, "--patience=120s --silence-limit=120s")).setup(setup),
        );
        assert_eq!(host.run("emit served"), "served");
        assert_eq!(host.log(), [""; 0]);
    }
}

#[test]
fn a_worker_whose_compiler_does_not_run_is_not_ready_until_it_does() {
    let folder = tempfile::tempdir().unwrap();
    let mark = folder.path().join("repaired");
    let workers = [broken_until(&mark), worker("")];
    assert_eq!(workers.each_ref().map(is_ready), [false, true]);
    hosts_notice_nothing(&balance(workers.each_ref().map(|it| it.address).into(), None), "");
    std::fs::write(mark, "").unwrap();
    eventually(|| is_ready(&workers[0]));
}

#[test]
#[ignore = "it needs HAProxy"]
fn behind_haproxy_no_host_notices_a_worker_that_cannot_start_a_setup() {
    let mut with_variable = as_worker(Command::new(ISOJITD), "");
    let workers = [worker(""), Server::worker(with_variable.env("LICENCE", "granted"))];
    let proxy = Server::proxy_for(&workers, 1);
    for _ in 0..20 {
        let host = Rig::start(Client::builder(relay(&proxy.url(), "")).setup("!env LICENCE"));
        assert_eq!((host.run("emit served").as_str(), host.log()), ("served", Vec::new()));
    }
    eventually(|| !is_ready(&workers[0]));
    assert!(is_ready(&workers[1]));
}

#[test]
fn a_setup_makes_a_worker_unready_only_once_it_is_known_to_work() {
    let folder = tempfile::tempdir().unwrap();
    let licence = folder.path().join("licence");
    let setup = format!("!read {}", licence.display());
    let worker = worker("--recycle-after-tasks=1");
    let error = client(&worker).setup(&*setup).start().unwrap_err();
    assert!(error.to_string().contains("a worker at") && is_ready(&worker), "{error}");

    std::fs::write(&licence, "").unwrap();
    let host = Rig::start(client(&worker).setup(&*setup));
    assert_eq!(host.run("emit served"), "served");
    std::fs::remove_file(&licence).unwrap();
    assert!(host.go("emit never").wait().is_err());
    eventually(|| !is_ready(&worker));
    std::fs::write(&licence, "").unwrap();
    eventually(|| is_ready(&worker));
}

#[test]
fn a_worker_stays_ready_while_another_setup_still_starts() {
    let folder = tempfile::tempdir().unwrap();
    let [licence, witness] = ["licence", "witness"].map(|name| folder.path().join(name));
    let worker = worker("--recycle-after-tasks=1");
    let hosts = [&witness, &licence].map(|file| {
        std::fs::write(file, "").unwrap();
        let host = Rig::start(client(&worker).setup(format!("!read {}", file.display())));
        assert_eq!(host.run("emit served"), "served");
        host
    });
    std::fs::remove_file(&licence).unwrap();
    assert!(hosts[1].go("emit never").wait().is_err());
    assert!(!worker.log().contains("not ready"), "{}", worker.log());
    assert_eq!(hosts[0].run("emit served"), "served");
}

#[test]
fn a_host_is_not_told_what_a_compiler_has_printed_for_another() {
    let worker = worker("");
    let hosts = [(); 2].map(|()| crate::host(&worker));
    assert_eq!(hosts[0].run("say secret; emit served"), "served");
    let crashed = hosts[1].go("say own; segv");
    assert!(crashed.wait().is_err());
    let summary = format!("{:?}", crashed.summary().unwrap());
    assert!(summary.contains("own") && !summary.contains("secret"), "{summary}");
}

#[test]
fn a_worker_that_keeps_no_idle_isolate_serves() {
    let worker = worker("--idle-timeout=0s");
    hosts_notice_nothing(&worker.url(), "");
}

#[test]
fn on_loopback_another_users_worker_must_be_trusted_by_name() {
    if isojit_channel::linux::named_socket::own_user() != 0 {
        return eprintln!("SKIPPED: only root can listen as another user");
    }
    let worker = worker("");
    let url = balance(vec![worker.address], Some(65534));
    let error =
        Client::builder(relay(&url, "--patience=0s --silence-limit=120s")).start().unwrap_err();
    assert!(error.to_string().contains("user 65534 listens there"), "{error}");
    let trusting =
        Rig::start(Client::builder(relay(&url, "--trust-user=65534 --silence-limit=120s")));
    assert_eq!(trusting.run("emit served"), "served");
}

#[test]
fn the_listener_is_found_also_if_its_socket_is_of_ipv6() {
    if TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("SKIPPED: this machine has no IPv6");
    }
    for (listens, dialled) in [("[::ffff:127.0.0.1]", "127.0.0.1"), ("[::1]", "[::1]")] {
        let worker = worker(&format!("--listen={listens}:0 --no-tls"));
        let url = format!("http://{dialled}:{}", worker.address.port());
        assert_eq!(
            Rig::start(Client::builder(relay(&url, "--silence-limit=120s"))).run("emit served"),
            "served"
        );
    }
}

#[test]
fn a_worker_that_can_accept_no_more_ends_and_says_why() {
    let mut worker = worker("");
    let process = rustix::process::Pid::from_child(&worker.child);
    let process =
        rustix::process::pidfd_open(process, rustix::process::PidfdFlags::empty()).unwrap();
    for number in 3..64 {
        // SAFETY: it only copies a descriptor of the test's own child.
        let copy = unsafe { libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), number, 0) };
        if copy >= 0 {
            // SAFETY: the copy is new.
            let socket = TcpStream::from(unsafe { OwnedFd::from_raw_fd(copy as i32) });
            if socket.local_addr().is_ok_and(|address| address == worker.address) {
                socket.shutdown(std::net::Shutdown::Both).unwrap();
            }
        }
    }
    eventually(|| worker.child.try_wait().unwrap().is_some_and(|status| status.code() == Some(1)));
    assert!(worker.log().contains("cannot accept connections"));
}

#[test]
fn a_proxys_page_is_named_for_what_it_is() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let page = async || {
        (axum::http::StatusCode::SERVICE_UNAVAILABLE, "<html>No server is available</html>")
    };
    let routes = tonic::service::Routes::from(axum::Router::new().fallback(page));
    let incoming = tonic::transport::server::TcpIncoming::from(listener);
    runtime.spawn(tonic::transport::Server::builder().serve_with_incoming(routes, incoming));
    let error =
        Client::builder(relay(&url, "--patience=0s --silence-limit=120s")).start().unwrap_err();
    assert!(error.to_string().contains("503 Service Unavailable: no worker is ready"), "{error}");
}

#[test]
fn a_certificate_that_has_expired_is_named_on_either_side() {
    let folder = tempfile::tempdir().unwrap();
    let keys = certificates(folder.path(), "authority", "old", &["IP:127.0.0.1"]);
    // It is signed again, for no time at all.
    let sign = "openssl x509 -x509toreq -in old/tls.crt -key old/tls.key -out request && \
        openssl x509 -req -in request -days 0 -extfile <(echo subjectAltName=IP:127.0.0.1) \
        -CA authority/ca.crt -CAkey authority/ca.key -out old/tls.crt";
    let signed =
        Command::new("bash").args(["-c", sign]).current_dir(folder.path()).output().unwrap();
    assert!(signed.status.success(), "{signed:?}");
    // With no workers, it stops listening.
    let url = balance(Vec::new(), None).replace("http", "https");
    let host = || Client::builder(relay(&url, &format!("--tls={keys} --patience=0s")));
    eventually(|| host().start().unwrap_err().to_string().contains("tls.crt\" expired at 2"));
    let refused = as_worker(Command::new(ISOJITD), &format!("--tls={keys}")).output().unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("tls.crt\" expired at 2"),
        "{refused:?}"
    );
}
