//! A host, HAProxy and three workers, each in a network namespace, with mutual TLS between them. It needs
//! root, `ip` and `haproxy`, so `.ci/cluster` runs it.

use crate::{ISOJITD, as_worker, certificates, fall_back, slow_link};
use isojit::{Client, FailureKind, Isolate, Task, Ticket};
use isojit_tests::cluster::Server;
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, text};
use std::process::Command;

const MACHINES: [&str; 5] = ["proxy", "host", "w0", "w1", "w2"];

/// The proxy's namespace has a bridge, and each other one a link to that.
struct Network(tempfile::TempDir);

fn namespace(machine: &str) -> String {
    format!("isojit-{}-{machine}", std::process::id())
}

fn address(machine: &str) -> String {
    format!("10.20.0.{}", 1 + MACHINES.iter().position(|it| *it == machine).unwrap())
}

fn on(machine: &str, program: &str) -> Command {
    let mut command = Command::new("ip");
    command.args(["netns", "exec", &namespace(machine), program]);
    command
}

fn run(machine: &str, line: &str) {
    let (program, words) = line.split_once(' ').unwrap();
    let output = on(machine, program).args(words.split(' ')).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

impl Network {
    fn new() -> Self {
        let network = Self(tempfile::tempdir().unwrap());
        for machine in MACHINES {
            assert!(
                Command::new("ip")
                    .args(["netns", "add", &namespace(machine)])
                    .status()
                    .unwrap()
                    .success()
            );
            if machine == "proxy" {
                run(machine, "ip link add eth0 type bridge");
            } else {
                run(
                    "proxy",
                    &format!(
                        "ip link add {machine} type veth peer name eth0 netns {}",
                        namespace(machine)
                    ),
                );
                run("proxy", &format!("ip link set {machine} master eth0 up"));
            }
            run(machine, &format!("ip address add {}/24 dev eth0", address(machine)));
            run(machine, "ip link set eth0 up");
            run(machine, "ip link set lo up");
            certificates(
                network.0.path(),
                "authority",
                machine,
                &["IP:127.0.0.1", &format!("IP:{}", address(machine))],
            );
        }
        network
    }

    fn keys(&self, machine: &str) -> String {
        self.0.path().join(machine).display().to_string()
    }

    fn worker(&self, machine: &str) -> Server {
        self.worker_at(machine, &format!("{}:7411", address(machine)))
    }

    fn worker_at(&self, machine: &str, address: &str) -> Server {
        let options = format!("--listen={address} --tls={} --stall-limit=3s", self.keys(machine));
        Server::worker(as_worker(on(machine, ISOJITD), &options).env("WHERE", machine))
    }

    fn proxy(&self) -> Server {
        let keys = self.keys("proxy");
        let tls = format!("ssl crt {keys}/tls.crt ca-file {keys}/ca.crt verify required alpn h2");
        let workers =
            ["w0", "w1", "w2"].map(|it| format!("{}:7411 {tls} check-proto h1", address(it)));
        Server::haproxy(
            on("proxy", "haproxy"),
            &format!("{}:7410 {tls}", address("proxy")),
            &workers,
            1,
        )
    }

    fn host(&self, proxy: &str) -> Rig {
        let (namespace, keys) = (namespace("host"), self.keys("host"));
        let line = format!(
            "netns exec {namespace} {ISOJITD} relay https://{proxy} --tls={keys} --silence-limit=3s --patience=3s"
        );
        let relay = line.split(' ').fold(Isolate::command("ip"), Isolate::arg);
        Rig::start(Client::builder(relay.fall_back_to(fall_back())).isolates(6))
    }

    /// Its packets are dropped, and nobody is told.
    fn cut_off(&self, machine: &str, is_cut: bool) {
        run(
            "proxy",
            &format!("ip link set {machine} {}", if is_cut { "nomaster" } else { "master eth0" }),
        );
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for machine in MACHINES {
            let _ = Command::new("ip").args(["netns", "delete", &namespace(machine)]).status();
        }
    }
}

/// A task that runs until its gate opens, and where it is.
struct Running {
    ticket: Ticket,
    gate: Gate,
    machine: String,
}

/// Has a task run on each of these workers, which are all that there are, and others wait behind them.
fn fill(rig: &Rig, machines: &[&str]) -> (Vec<Running>, Vec<Ticket>) {
    // HAProxy has seen each of them, and the host has left its fall-back.
    for machine in machines {
        eventually(|| {
            let tickets = [(); 6].map(|()| rig.go("burn-ms 20; env WHERE"));
            let places = tickets.each_ref().map(text);
            places.iter().any(|it| it == machine) && places.iter().all(|it| it != "here")
        });
    }
    let start = |_| {
        let (gate, (said, heard)) = (Gate::default(), std::sync::mpsc::channel());
        let listener = move |_: &isojit::Compilation<'_>, event: &isojit::Event<'_>| {
            if let isojit::Event::Phase { name, .. } = event {
                said.send(name.to_string()).unwrap();
            }
        };
        let task = Task::new("gate", format!("env WHERE; phase-code; {}", gate.step()));
        let ticket = rig.submit(task.listener(Phases(listener))).unwrap();
        Running { ticket, gate, machine: heard.recv_timeout(PATIENCE).unwrap() }
    };
    let mut running: Vec<_> = machines.iter().map(start).collect();
    running.sort_by(|a, b| a.machine.cmp(&b.machine));
    assert!(running.iter().map(|it| &it.machine).eq(machines));
    // Some are too large for a slot, and for HAProxy's buffer.
    let wait =
        |index: usize| Task::new("t", " ".repeat(index % 3 * 100_000) + "frontend 1; env WHERE");
    (running, (0..20).map(|index| rig.submit(wait(index)).unwrap()).collect())
}

struct Phases<F>(F);

impl<F: Fn(&isojit::Compilation<'_>, &isojit::Event<'_>) + Send + Sync> isojit::Listener
    for Phases<F>
{
    fn interest(&self) -> isojit::Interest {
        isojit::Interest::only(&[isojit::EventKind::Phase])
    }

    fn on_event(&self, compilation: &isojit::Compilation<'_>, event: &isojit::Event<'_>) {
        self.0(compilation, event);
    }
}

/// The tasks on `lost` fail, and all others succeed. Gives where the waiting ones have run.
fn settle((running, waiting): (Vec<Running>, Vec<Ticket>), lost: &[&str]) -> Vec<String> {
    let (failing, others): (Vec<_>, Vec<_>) =
        running.iter().partition(|it| lost.contains(&&*it.machine));
    for Running { ticket, .. } in failing {
        let failed = failure(ticket);
        assert!(
            failed.kind() == FailureKind::Crashed
                && failed.reason().contains("the worker was lost"),
            "{failed}"
        );
    }
    running.iter().for_each(|it| it.gate.open());
    others.iter().for_each(|it| _ = text(&it.ticket));
    let mut places: Vec<_> = waiting.iter().map(text).collect();
    places.sort();
    places.dedup();
    places
}

#[test]
#[ignore = "it needs root and HAProxy"]
fn whatever_happens_to_the_cluster_only_running_tasks_fail() {
    let network = Network::new();
    let (mut w0, mut w1, proxy) = (network.worker("w0"), network.worker("w1"), network.proxy());
    let rig = network.host(&proxy.address.to_string());

    println!("a worker is killed");
    let tasks = fill(&rig, &["w0", "w1"]);
    w0.child.kill().unwrap();
    assert_eq!(settle(tasks, &["w0"]), ["w1"]);

    println!("one is added, and takes the queue");
    let tasks = fill(&rig, &["w1"]);
    let w2 = network.worker("w2");
    tasks.1.iter().for_each(|ticket| assert_eq!(text(ticket), "w2"));
    settle(tasks, &[]);

    println!("one is drained");
    let tasks = fill(&rig, &["w1", "w2"]);
    w1.signal(libc::SIGTERM);
    eventually(|| w1.log().contains("draining"));
    // The pause is the subject here: HAProxy's checks must not cut the running stream.
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(settle(tasks, &[]), ["w2"]);
    assert!(w1.child.wait().unwrap().success());

    println!("one is partitioned, and comes back");
    w0 = network.worker("w0");
    let tasks = fill(&rig, &["w0", "w2"]);
    network.cut_off("w0", true);
    assert_eq!(settle(tasks, &["w0"]), ["w2"]);
    network.cut_off("w0", false);

    println!("HAProxy restarts");
    let tasks = fill(&rig, &["w0", "w2"]);
    drop(proxy);
    let proxy = network.proxy();
    assert!(!settle(tasks, &["w0", "w2"]).contains(&"here".into()));

    println!("the host is partitioned: the fall-back takes over");
    assert!(!rig.log().iter().any(|it| it.contains("fall-back")), "{:?}", rig.log());
    let tasks = fill(&rig, &["w0", "w2"]);
    network.cut_off("host", true);
    assert_eq!(settle(tasks, &["w0", "w2"]), ["here"]);

    println!("and hands back");
    network.cut_off("host", false);
    eventually(|| rig.run("env WHERE") != "here");

    println!("links get delay");
    drop((rig, w0, w2));
    let (near, delay) = ("127.0.0.1:7410", std::time::Duration::from_millis(20));
    let _w1 = network.worker_at("w1", near);
    slow_link::start(&namespace("w1"), format!("{}:7411", address("w1")), near.into(), delay);
    slow_link::start(&namespace("host"), near.into(), proxy.address.to_string(), delay);
    let rig = network.host(near);
    assert_eq!(settle(fill(&rig, &["w1"]), &[]), ["w1"]);
    // Its lazy values take several round trips, none of which is charged.
    let lazy = |_: &isojit::Compilation<'_>, event: &isojit::Event<'_>| {
        if let isojit::Event::TierFinished { graph: Some(graph), .. } = event {
            assert_eq!(graph.node_types(isojit::NameForm::Simple).unwrap(), ["Node0"]);
        }
    };
    let task = Task::new("t", "frontend 1;".repeat(10)).listener(lazy).deadline(25 * delay);
    text(&rig.submit(task).unwrap());
    assert!(!rig.log().iter().any(|it| it.contains("listener")));
}
