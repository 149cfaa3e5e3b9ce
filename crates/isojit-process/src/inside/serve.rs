//! How a process or a thread comes to be an isolate: the handshake, and then its owner's jobs or leases.

use super::host::{Greeting, Host};
use super::leases::Lendable;
use super::recycling::{Thresholds, Usage};
use super::refusal::Refusal;
use super::work::Work;
use crate::launch::CommandError;
use isojit_channel::linux::process::{self, OwnOutput, Serving};
use isojit_channel::{Packet, Socket};
use isojit_protocol::handshake::{Hello, PACKET_LIMIT, flags};
use std::sync::Arc;

/// If an owner started this process as an isolate, serves it and exits. Otherwise returns at once.
pub fn serve_if_isolate<W: Work>(make: impl FnOnce(&Greeting) -> Result<W, Refusal>) {
    let Some(socket) = process::inherited_socket() else { return };
    let prepared = process::prepare_isolate();
    let has_served = serve(socket.into(), true, |greeting| {
        prepared.map_err(|error| Refusal(error.to_string()))?;
        make(greeting)
    });
    std::process::exit(if has_served { 0 } else { 1 });
}

/// The same for a thread of its owner's.
pub fn serve_thread<W: Work>(socket: Socket, make: impl FnOnce(&Greeting) -> Result<W, Refusal>) {
    serve(socket.into(), false, make);
}

/// All that is ready before the isolate confines itself.
struct Started<W> {
    owner: Host,
    greeting: Greeting,
    usage: Usage,
    /// Set if the owner is a pool.
    output: Option<OwnOutput>,
    /// `None` for a probe.
    work: Option<W>,
}

/// False if the isolate did not start.
fn serve<W: Work>(
    socket: Arc<Socket>,
    is_process: bool,
    make: impl FnOnce(&Greeting) -> Result<W, Refusal>,
) -> bool {
    let answer = |hello: Hello| socket.send(&hello.encode(), &[]).is_ok();
    let Started { owner, greeting, mut usage, output, work } =
        match start(&socket, is_process, make) {
            Ok(started) => started,
            Err(Refusal(reason)) => {
                answer(Hello::refusing(reason));
                return false;
            }
        };
    let Some(mut work) = work else {
        let mut hello = Hello::default();
        greeting.confine(&mut hello);
        // Its owner must still find it, to see that it could be measured.
        return answer(hello) && socket.await_packet(PACKET_LIMIT, None).is_ok();
    };
    if !answer(work.get_ready(&greeting)) {
        return false;
    }
    let thresholds = Thresholds::of(&greeting.settings);
    if let Some(output) = output {
        // The pool's channel only brought the setup.
        drop(owner);
        Lendable { socket, output, work, usage, thresholds }.serve();
    } else if let (mut owner, false) = work.run(owner, &mut usage, thresholds) {
        owner.say_it_leaves();
    }
    true
}

fn start<W: Work>(
    socket: &Arc<Socket>,
    is_process: bool,
    make: impl FnOnce(&Greeting) -> Result<W, Refusal>,
) -> Result<Started<W>, Refusal> {
    let Packet { bytes, fds, .. } =
        socket.receive(PACKET_LIMIT).map_err(Refusal::as_it_cannot("read the handshake"))?;
    let hello = Hello::decode(&bytes).map_err(Refusal::as_it_cannot("work with its owner"))?;
    let mut fds = fds.into_iter();
    let channel = fds.next().zip(fds.next());
    let store = fds.next();
    let (Some(channel), true) = (channel, store.is_some() == hello.has(flags::HAS_PROFILES)) else {
        return Err(Refusal("the isolate has no descriptors to spare".into()));
    };
    let (owner, mut greeting) = Host::open(socket.clone(), channel, store)?;
    greeting.is_process = is_process;
    greeting.is_pooled = hello.has(flags::LENDS);
    let usage = Usage::new(greeting.is_pooled || greeting.settings.recycle_bytes != 0)?;
    let output = greeting.is_pooled.then(OwnOutput::keep).transpose();
    let output = output.map_err(Refusal::as_it_cannot("keep its output"))?;
    let work = if hello.has(flags::PROBES) { None } else { Some(make(&greeting)?) };
    Ok(Started { owner, greeting, usage, output, work })
}

/// For a process that is about to start the very command that led to it. Unless it is a compiler at
/// work, each isolate would do the same.
pub(crate) fn refuse_unless_serving() -> Result<(), CommandError> {
    if matches!(process::serving(), Serving::NotAnIsolate | Serving::Yes) {
        return Ok(());
    }
    if let Some(socket) = process::socket_for_refusal() {
        // If the owner cannot be told, it learns of this process's end instead.
        let _ = socket.send(&Hello::refusing(CommandError::Endless.to_string()).encode(), &[]);
    }
    Err(CommandError::Endless)
}
