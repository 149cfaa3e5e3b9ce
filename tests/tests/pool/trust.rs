//! Who may use a pool, and what one host can do to another.

use crate::{Place, Process, SCRIPTED, SHORT};
use isojit::{Client, Isolate, ProfileStore};
use isojit_channel::linux::named_socket::{Connection, own_user};
use isojit_channel::linux::process::Output;
use isojit_channel::{Control, linux::sealed};
use isojit_protocol::Settings;
use isojit_protocol::pool::{FromHost, Message, Needs, ToHost};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, text};
use std::fs::{File, Permissions, set_permissions};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

const NOBODY: u32 = 65534;

/// The build folder may be out of that user's reach.
fn as_nobody(place: &Place, role: &str) -> Command {
    set_permissions(&place.folder, Permissions::from_mode(0o777)).unwrap();
    assert!(
        Command::new("install").arg(SCRIPTED).arg(place.folder.path()).status().unwrap().success()
    );
    let mut command = Command::new(place.file("scripted"));
    command.uid(NOBODY).gid(NOBODY).current_dir(&place.folder).arg(role).arg(&place.socket);
    command
}

#[test]
fn only_its_own_user_and_those_that_it_allows_may_connect() {
    let place = Place::new();
    let pool = place.pool().start().unwrap();
    assert_eq!(place.socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    if own_user() != 0 {
        return eprintln!("the rest needs root, to be another user");
    }
    let last_line = || {
        Process::start(as_nobody(&place, "--borrows").arg("emit served"))
            .lines
            .by_ref()
            .last()
            .unwrap()
            .unwrap()
    };
    assert!(last_line().contains("Permission denied"));
    set_permissions(&place.socket, Permissions::from_mode(0o666)).unwrap();
    assert!(last_line().contains("user 65534 may not use this pool"));
    drop(pool);
    let _pool = place.pool().allow_user(NOBODY).start().unwrap();
    assert_eq!(last_line(), "served");
}

#[test]
fn a_host_takes_no_code_from_a_stranger() {
    if own_user() != 0 {
        return eprintln!("it needs root, to be another user");
    }
    let place = Place::new();
    let mut pool = Process::start(&mut as_nobody(&place, "--lends"));
    assert_eq!(pool.line(), "ready");
    let error = place.client().start().unwrap_err().to_string();
    assert!(error.contains("user 65534, whom the client does not trust"), "{error}");
    let error =
        Client::builder(Isolate::pool(&place.socket).pool_user(NOBODY)).start().unwrap_err();
    assert!(error.to_string().contains("user 0 may not use this pool"), "{error}");
    assert_eq!(place.status().refusals, 1);
}

#[test]
fn an_isolate_keeps_nothing_of_the_host_before() {
    let place = Place::new();
    let (_pool, store) = (place.pool().start().unwrap(), ProfileStore::new(1 << 20).unwrap());
    let printed = Arc::new(Mutex::new(Vec::new()));
    let sink = printed.clone();
    let first = place
        .client()
        .profiles(&store)
        .output(move |bytes| sink.lock().unwrap().extend_from_slice(bytes));
    let (first, second) = (Rig::start(first), Rig::tracing(place.client()));
    let mapped = |host: &Rig| host.run("read /proc/self/maps").matches("/memfd:isojit").count();
    let descriptors = second.run("fds").lines().count();
    assert_eq!(mapped(&first), 2);
    first.run("say secret; mutter secret");
    assert_eq!((mapped(&second), second.run("fds").lines().count()), (1, descriptors));
    let ending = second.go("say mine; exit 1");
    failure(&ending);
    assert_eq!(second.history.trace(&ending).unwrap(), "mine\n");
    eventually(|| *printed.lock().unwrap() == b"secret\nsecretsecret");
}

/// A host that speaks the protocol itself.
struct Raw(Connection);

impl Raw {
    fn join(place: &Place) -> Self {
        let raw = Self(Connection::to(&place.socket).unwrap());
        let needs = Needs { identity: None, sandbox: false, file_limit: u64::MAX };
        raw.send(&FromHost::Join { version: isojit_protocol::handshake::VERSION, needs }, &[]);
        assert!(matches!(raw.hear(), Some(ToHost::Welcome { .. })));
        raw
    }

    fn send(&self, message: &FromHost, fds: &[BorrowedFd<'_>]) {
        self.0.send(&message.encode(), fds).unwrap();
    }

    fn ask(&self, lease: u64, fds: &[BorrowedFd<'_>]) {
        self.send(&FromHost::Ask { lease, priority: i32::MAX, fresh: false }, fds);
    }

    fn hear(&self) -> Option<ToHost> {
        ToHost::decode(&self.0.await_packet(ToHost::LIMIT, Some(PATIENCE)).unwrap().bytes).ok()
    }
}

#[test]
fn nonsense_to_the_pool_ends_only_its_own_connection() {
    let (place, gate, mut random) = (Place::new(), Gate::default(), fastrand::Rng::with_seed(7));
    let (_pool, good) = (place.pool().start().unwrap(), place.host());
    let running = gate.hold(&good);
    let _silent = Connection::to(&place.socket).unwrap();
    let noise = [1, 100, 100_000].map(|length| (0..length).map(|_| random.u8(..)).collect());
    let out_of_turn =
        [FromHost::Status {}.encode(), b"{\"later\":{}}".into(), "[".repeat(8000).into()];
    for packet in noise.into_iter().chain(out_of_turn) {
        let raw = Raw::join(&place);
        raw.0.send(&packet, &[]).unwrap();
        assert!(matches!(
            (raw.hear(), raw.hear()),
            (Some(ToHost::Refused { lease: None, .. }), None)
        ));
    }
    let (raw, null, small) =
        (Raw::join(&place), File::open("/dev/null").unwrap(), sealed::of_bytes(b"x").unwrap());
    let shrinkable = sealed::create().unwrap();
    for fds in [
        &[][..],
        &[null.as_fd(); 3],
        &[small.as_fd(); 3],
        &[shrinkable.as_fd(); 3],
        &[null.as_fd(); 8],
    ] {
        raw.ask(1, fds);
        assert!(matches!(raw.hear(), Some(ToHost::Refused { lease: Some(1), .. })));
    }
    // The good host's lease has this number too.
    raw.send(&FromHost::Release { lease: 1 }, &[]);
    raw.send(&FromHost::Kill { lease: 1, backtrace: false }, &[]);
    assert!(matches!(raw.hear(), Some(ToHost::Ended { .. })));
    // It reads none of the answers.
    eventually(|| {
        (0..100).any(|_| {
            raw.0
                .send(&FromHost::Kill { lease: 1, backtrace: false }.encode(), &[])
                .is_err_and(|it| it.kind() != std::io::ErrorKind::WouldBlock)
        })
    });
    gate.open();
    text(&running);
    assert_eq!((place.status().isolates_started, good.log()), (1, vec![]));
}

#[test]
fn nonsense_to_an_isolate_costs_others_only_a_wait() {
    use std::os::unix::fs::FileExt;
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(8));
    let (_pool, good) = (place.pool().stall_limit(10 * SHORT).start().unwrap(), place.host());
    let settings = Settings { message_limit: 1 << 20, ..Settings::default() };
    for round in 0..12 {
        let greeting = if round == 0 { vec![1] } else { settings.greeting(&[], &[]) };
        let ((control, memory), (_output, printed)) =
            (Control::create(&greeting).unwrap(), Output::pipe().unwrap());
        let noise: Vec<_> = (0..600_000).map(|_| random.u8(..)).collect();
        // The first words would only stop the isolate.
        memory.write_all_at(&noise[..random.usize(..noise.len())], 32).unwrap();
        control.offer(0, 1, &noise[..random.usize(..100)], &[]);
        let raw = Raw::join(&place);
        raw.ask(1, &[memory.as_fd(), control.notifier(), printed.as_fd()]);
        assert!(matches!(raw.hear(), Some(ToHost::Granted { .. })));
        assert_eq!(good.run("emit served"), "served");
    }
}

#[test]
fn a_task_whose_lease_is_ended_under_it_was_not_cancelled() {
    // Stands between a host and its pool, and lets only the pool see the connection end.
    let (place, front) = (Place::new(), Place::new());
    let _pool = place.pool().start().unwrap();
    let listener = isojit_channel::linux::listener::Listener::at(&front.socket, 0o600).unwrap();
    let host = Rig::start(front.client().lazy_start(true));
    let (ticket, mut accepted) = (host.go("heed-cancel"), None);
    eventually(|| {
        accepted = listener.accept().unwrap();
        accepted.is_some()
    });
    let ends = [accepted.unwrap(), Connection::to(&place.socket).unwrap()];
    // Join, welcome, ask, grant.
    for from in [0, 1, 0, 1] {
        let packet = ends[from].await_packet(ToHost::LIMIT, Some(PATIENCE)).unwrap();
        ends[1 - from]
            .send(&packet.bytes, &Vec::from_iter(packet.fds.iter().map(AsFd::as_fd)))
            .unwrap();
    }
    host.history.await_event(&ticket, "started");
    ends[1].hang_up();
    assert_eq!(failure(&ticket).reason(), "the pool took the isolate back");
}
