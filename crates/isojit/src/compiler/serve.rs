//! An isolate's life: the handshake, then one job after another.

use super::confine::{confine, decode_paths};
use super::connection::ClientConnection;
use super::cost::CostMeter;
use super::{CompileError, Compiler, Job, panic};
use bytemuck::bytes_of;
use isojit_channel::linux::gauge::{MemoryGauge, own_page_faults};
use isojit_channel::{IsolateEnd, Packet, Socket, Wake, linux::process};
use isojit_profile::StoreReader;
use isojit_protocol::handshake::{FEATURE_PROFILES, FEATURE_WARNINGS, Hello, PACKET_LIMIT, agree};
use isojit_protocol::{Offer, Settings, Violation, down, split, trim, up};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) fn serve_thread<C: Compiler>(
    socket: Socket,
    make: impl FnOnce(&[u8]) -> Result<C, CompileError>,
) {
    serve(&socket.into(), false, make);
}

/// What the client has sent ahead.
struct Greeting {
    settings: Settings,
    paths: Vec<PathBuf>,
    setup: Vec<u8>,
}

/// Tells when the isolate holds so much that it should leave.
struct MemoryWatch {
    gauge: MemoryGauge,
    threshold: u64,
    page_faults: Option<i64>,
}

impl MemoryWatch {
    fn is_over(&mut self) -> bool {
        // Far cheaper than the gauge.
        let before = std::mem::replace(&mut self.page_faults, own_page_faults());
        (before.is_none() || before != self.page_faults) && self.gauge.held() > Some(self.threshold)
    }
}

/// False if the isolate did not start.
pub(super) fn serve<C: Compiler>(
    socket: &Arc<Socket>,
    is_process: bool,
    make: impl FnOnce(&[u8]) -> Result<C, CompileError>,
) -> bool {
    let started = connect(socket, is_process).and_then(|(client, greeting)| {
        let threshold = greeting.settings.recycle_bytes;
        let gauge = (threshold != 0).then(MemoryGauge::own).transpose();
        let gauge = gauge.map_err(|error| format!("it cannot measure its memory: {error}"))?;
        let memory = gauge.map(|gauge| MemoryWatch { gauge, threshold, page_faults: None });
        let made = panic::catch(|| make(&greeting.setup)).flatten();
        let compiler = made.map_err(|error| error.failure().reason().to_owned())?;
        Ok((client, greeting, memory, compiler))
    });
    let mut hello = match &started {
        Ok((.., compiler)) => Hello::ours(compiler.identity(), None),
        Err(reason) => Hello::ours("", Some(reason.clone())),
    };
    hello.features = FEATURE_PROFILES | FEATURE_WARNINGS;
    if let Ok((_, greeting, ..)) = &started
        && greeting.settings.sandbox != 0
        && is_process
    {
        confine(&greeting.paths, &mut hello);
    }
    let (Ok(()), Ok((mut client, Greeting { settings, .. }, mut memory, mut compiler))) =
        (socket.send(&hello.encode(), &[]), started)
    else {
        return false;
    };
    let (mut offered, mut jobs) = (Vec::new(), 0);
    while let Ok(serial) = client.end.claim(&mut offered) {
        client.serial = serial;
        client.end.set_job(serial, false);
        let is_untrusted =
            run_job(&mut client, &mut compiler, &mut offered).is_err() || client.leaving;
        if is_untrusted && is_process {
            leave_now(&mut client);
        }
        client.end.set_job(serial, true);
        trim(&mut offered);
        jobs += 1;
        let is_due_for_recycling =
            jobs == settings.recycle_tasks || memory.as_mut().is_some_and(MemoryWatch::is_over);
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

fn connect(socket: &Arc<Socket>, is_process: bool) -> Result<(ClientConnection, Greeting), String> {
    let Packet { bytes, fds, .. } =
        socket.receive(PACKET_LIMIT).map_err(|error| format!("no handshake: {error}"))?;
    let hello = Hello::decode(&bytes).map_err(|violation| violation.to_string())?;
    agree(&hello, &Hello::ours("", None))?;
    let mut fds = fds.into_iter();
    let (memory, notifier) =
        fds.next().zip(fds.next()).ok_or("the isolate has no descriptors to spare")?;
    let (end, greeting) = IsolateEnd::open(memory, notifier, |greeting| {
        let (settings, paths, setup) = Settings::split(greeting)
            .map_err(|violation| io::Error::other(violation.to_string()))?;
        Ok((
            settings.channel_options(),
            Greeting { settings, paths: decode_paths(paths), setup: setup.to_vec() },
        ))
    })
    .map_err(|error| format!("cannot map the shared memory: {error}"))?;
    let store = (hello.features & FEATURE_PROFILES != 0)
        .then(|| fds.next().ok_or(io::ErrorKind::NotFound.into()).and_then(StoreReader::open));
    let profiles =
        store.transpose().map_err(|error| format!("cannot map the profile store: {error}"))?;
    let limit = greeting.settings.message_limit as usize;
    let client = ClientConnection {
        end,
        socket: socket.clone(),
        is_process,
        profiles,
        takes_warnings: hello.features & FEATURE_WARNINGS != 0,
        costs: (greeting.settings.costs != 0).then(|| CostMeter::new(is_process)),
        limit,
        leaving: false,
        serial: 0,
        context: 0,
        inbox: Vec::new(),
    };
    Ok((client, greeting))
}

fn run_job(
    client: &mut ClientConnection,
    compiler: &mut impl Compiler,
    offered: &mut Vec<u8>,
) -> Result<(), CompileError> {
    let (offer, _) = split::<Offer>(offered).map_err(|violation| client.broken(violation))?;
    client.context = offer.context;
    client.end.set_phase("");
    if let Some(costs) = &mut client.costs {
        costs.begin_job();
    }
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
