//! An isolate's life: the handshake, then one job after another.

use super::connection::ClientConnection;
use super::{CompileError, Compiler, Job, panic};
use bytemuck::bytes_of;
use isojit_channel::linux::os::MemoryGauge;
use isojit_channel::{IsolateEnd, Socket, Wake, linux::process};
use isojit_profile::StoreReader;
use isojit_protocol::handshake::{FEATURE_PROFILES, Hello, PACKET_LIMIT, agree};
use isojit_protocol::{Offer, Settings, Violation, down, split, trim, up};
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_HOOK: AtomicBool = AtomicBool::new(false);

/// If a client started this process as an isolate, serves it and exits. Otherwise returns at once.
///
/// Call it first in `main`. `make` gets the client's [setup](crate::ClientBuilder::setup) bytes;
/// its error fails the isolate's start, and the client reports the reason.
pub fn serve_if_isolate<C: Compiler>(make: impl FnOnce(&[u8]) -> Result<C, CompileError>) {
    // Relaxed: it guards no data.
    HAS_HOOK.store(true, Ordering::Relaxed);
    if let Some(socket) = process::inherited_socket() {
        process::prefer_for_oom_kill();
        panic::install_hook();
        let served = serve(&socket.into(), true, make);
        std::process::exit(if served { 0 } else { 1 });
    }
}

pub(crate) fn has_serve_hook() -> bool {
    // Relaxed: it guards no data.
    HAS_HOOK.load(Ordering::Relaxed)
}

pub(crate) fn serve_thread<C: Compiler>(
    socket: Socket,
    make: impl FnOnce(&[u8]) -> Result<C, CompileError>,
) {
    serve(&socket.into(), false, make);
}

fn serve<C: Compiler>(
    socket: &Arc<Socket>,
    is_process: bool,
    make: impl FnOnce(&[u8]) -> Result<C, CompileError>,
) -> bool {
    let started = connect(socket, is_process).and_then(|(client, settings, setup)| {
        let made = panic::catch(|| make(&setup)).flatten();
        let compiler = made.map_err(|error| error.failure().reason().to_owned())?;
        Ok((client, settings, compiler))
    });
    let mut hello = match &started {
        Ok((_, _, compiler)) => Hello::ours(compiler.identity(), None),
        Err(reason) => Hello::ours("", Some(reason.clone())),
    };
    hello.features = FEATURE_PROFILES;
    let (Ok(()), Ok((mut client, settings, mut compiler))) =
        (socket.send(&hello.encode(), &[]), started)
    else {
        return false;
    };
    let gauge = (settings.recycle_bytes != 0).then(MemoryGauge::own).and_then(Result::ok);
    let (mut offered, mut jobs) = (Vec::new(), 0);
    while let Ok(serial) = client.end.claim(&mut offered) {
        client.serial = serial;
        let is_untrusted =
            run_job(&mut client, &mut compiler, &mut offered).is_err() || client.leaving;
        if is_untrusted && is_process {
            leave_now(&mut client);
        }
        trim(&mut offered);
        jobs += 1;
        let resident = gauge.as_ref().and_then(MemoryGauge::resident);
        let is_due_for_recycling = jobs == settings.recycle_tasks
            || resident.is_some_and(|bytes| bytes > settings.recycle_bytes);
        if is_untrusted || is_due_for_recycling {
            let _ = client.send(up::LEAVING, &[], &[], Wake::Now);
            break;
        }
    }
    true
}

/// Leaves without running any more of the compiler's code.
pub(super) fn leave_now(client: &mut ClientConnection) -> ! {
    let _ = client.send(up::LEAVING, &[], &[], Wake::Now);
    if client.is_process {
        let _ = io::stdout().flush();
        process::exit_now(0);
    }
    loop {
        std::thread::park();
    }
}

fn connect(
    socket: &Arc<Socket>,
    is_process: bool,
) -> Result<(ClientConnection, Settings, Vec<u8>), String> {
    let (packet, fds) =
        socket.receive(PACKET_LIMIT).map_err(|error| format!("no handshake: {error}"))?;
    let hello = Hello::decode(&packet).map_err(|violation| violation.to_string())?;
    agree(&hello, &Hello::ours("", None))?;
    let mut fds = fds.into_iter();
    let (memory, bell) =
        fds.next().zip(fds.next()).ok_or("the isolate has no descriptors to spare")?;
    let (end, (settings, setup)) = IsolateEnd::open(memory, bell, |greeting| {
        let (settings, setup) = Settings::split(greeting)
            .map_err(|violation| io::Error::other(violation.to_string()))?;
        Ok((settings.channel_options(), (settings, setup.to_vec())))
    })
    .map_err(|error| format!("cannot map the shared memory: {error}"))?;
    let store = (hello.features & FEATURE_PROFILES != 0)
        .then(|| fds.next().ok_or(io::ErrorKind::NotFound.into()).and_then(StoreReader::open));
    let profiles =
        store.transpose().map_err(|error| format!("cannot map the profile store: {error}"))?;
    let limit = settings.message_limit as usize;
    let client = ClientConnection {
        end,
        socket: socket.clone(),
        is_process,
        profiles,
        limit,
        leaving: false,
        serial: 0,
        context: 0,
        inbox: Vec::new(),
    };
    Ok((client, settings, setup))
}

fn run_job(
    client: &mut ClientConnection,
    compiler: &mut impl Compiler,
    offered: &mut Vec<u8>,
) -> Result<(), CompileError> {
    let (offer, _) = split::<Offer>(offered).map_err(|violation| client.broken(violation))?;
    client.context = offer.context;
    client.end.set_phase("");
    let stamp = client.stamp();
    client.send(up::STARTED, bytes_of(&stamp), &[], Wake::Never)?;
    let mut start = size_of::<Offer>();
    if !offer.is_whole() {
        client.send(up::FETCH, &[], &[], Wake::Now)?;
        match client.receive(offered)? {
            down::REQUEST => start = 0,
            tag => return Err(client.broken(Violation::unexpected(tag))),
        }
    }
    let Some((name, request)) = offered[start..].split_at_checked(offer.name_length as usize)
    else {
        return Err(client.broken(Violation::new("an offer is cut short")));
    };
    let name = String::from_utf8_lossy(name);
    let mut job = Job::new(client, offer, &name, request);
    let error =
        match panic::catch(|| job.check_cancelled().and_then(|()| compiler.compile(&mut job))) {
            Ok(Ok(_)) if job.finished => return Ok(()),
            Ok(Ok(_)) => CompileError::new("the compiler returned without ending this job"),
            Ok(Err(error)) => error,
            Err(panicked) => {
                job.replace_isolate();
                panicked
            }
        };
    job.fail(error);
    Ok(())
}
