//! An isolate's life: the handshake, and then its client's jobs or its pool's leases.

use super::connection::{ClientConnection, Greeting};
use super::cost::CostMeter;
use super::leases::serve_leases;
use super::recycling::{Thresholds, Usage};
use super::work::{Compiling, Work};
use super::{CompileError, Compiler, panic};
use isojit_channel::linux::process::OwnOutput;
use isojit_channel::linux::reads::Reads;
use isojit_channel::{Packet, Socket};
use isojit_protocol::handshake::{
    FEATURE_DUMP_TIMES, FEATURE_LEASES, FEATURE_PROFILES, FEATURE_WARNINGS, Hello, PACKET_LIMIT,
    agree,
};
use std::sync::Arc;

pub(crate) fn serve_thread<C: Compiler>(
    socket: Socket,
    make: impl FnOnce(&[u8]) -> Result<C, CompileError>,
) {
    serve(&socket.into(), false, |greeting, _| make(&greeting.setup).map(Compiling));
}

/// All that is ready before the isolate confines itself.
struct Started<W> {
    client: ClientConnection,
    greeting: Greeting,
    usage: Usage,
    /// Set if the client is a pool.
    output: Option<OwnOutput>,
    work: W,
}

/// False if the isolate did not start. `make` gets the client's greeting and features.
pub(super) fn serve<W: Work>(
    socket: &Arc<Socket>,
    is_process: bool,
    make: impl FnOnce(&Greeting, u64) -> Result<W, CompileError>,
) -> bool {
    let mut started = start(socket, is_process, make);
    let hello = match &mut started {
        Ok(started) => started.work.get_ready(&mut started.client, &started.greeting),
        Err(reason) => Hello::ours("", Some(reason.clone())),
    };
    let (Ok(()), Ok(Started { mut client, greeting, mut usage, output, mut work })) =
        (socket.send(&hello.encode(), &[]), started)
    else {
        return false;
    };
    let thresholds = Thresholds::of(&greeting.settings);
    match output {
        Some(output) => serve_leases(client, &output, &mut work, usage, thresholds),
        None if work.run(&mut client, &mut usage, thresholds) => {}
        None => client.say_it_leaves(),
    }
    true
}

fn start<W: Work>(
    socket: &Arc<Socket>,
    is_process: bool,
    make: impl FnOnce(&Greeting, u64) -> Result<W, CompileError>,
) -> Result<Started<W>, String> {
    let Packet { bytes, fds, .. } =
        socket.receive(PACKET_LIMIT).map_err(|error| format!("no handshake: {error}"))?;
    let hello = Hello::decode(&bytes).map_err(|violation| violation.to_string())?;
    agree(&hello, &Hello::ours("", None))?;
    let has = |feature| hello.features & feature != 0;
    let mut fds = fds.into_iter();
    let channel = fds.next().zip(fds.next()).ok_or("the isolate has no descriptors to spare")?;
    let store = has(FEATURE_PROFILES)
        .then(|| fds.next().ok_or("cannot map the profile store: it has not come"));
    let (mut client, greeting) =
        ClientConnection::open(socket.clone(), is_process, channel, store.transpose()?)?;
    client.takes_warnings = has(FEATURE_WARNINGS);
    client.takes_dump_times = has(FEATURE_DUMP_TIMES);
    // Any host of a pool may want what the pool itself does not.
    let (is_pooled, settings) = (has(FEATURE_LEASES), &greeting.settings);
    client.costs = (is_pooled || settings.costs != 0).then(|| CostMeter::new(is_process));
    let usage = Usage::new(is_pooled || settings.recycle_bytes != 0)?;
    let output = is_pooled.then(OwnOutput::keep).transpose();
    let output = output.map_err(|error| format!("it cannot keep its output: {error}"))?;
    client.reads = (W::COMPILES && is_process && settings.watches_reads != 0).then(Reads::watch);
    let made = panic::catch(|| make(&greeting, hello.features)).flatten();
    let work = made.map_err(|error| error.failure().reason().to_owned())?;
    Ok(Started { client, greeting, usage, output, work })
}
