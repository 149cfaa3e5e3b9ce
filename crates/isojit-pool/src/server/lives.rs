//! What the pool hears from its isolates, and what follows from their starts and deaths.

use super::isolate::PooledIsolate;
use super::setups::Setup;
use super::state::State;
use crate::status::IsolateState;
use isojit::{FailureKind, LogLevel, Sandbox};
use isojit_channel::Packet;
use isojit_channel::linux::process::Exit;
use isojit_protocol::BackOff;
use isojit_protocol::handshake::PACKET_LIMIT;
use isojit_protocol::pool::{
    CODE_FILE, End, FromIsolate, Message, ToHost, ToIsolate, short_reason,
};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Instant;

impl State {
    pub fn start_isolate(&mut self, setup: Rc<Setup>) {
        self.last_number += 1;
        match PooledIsolate::start(
            &mut self.launcher,
            self.last_number,
            setup.clone(),
            &self.options,
        ) {
            Ok(isolate) => self.isolates.push(isolate),
            Err(error) => self.start_failed(&setup, &error.to_string()),
        }
    }

    /// Why no isolate is started with this setup just now.
    pub fn outage(&self, setup: &Rc<Setup>) -> Option<String> {
        // A slow logger can outlast the pause, and those who waited would sit through another start.
        let holds = setup.back_off.get().left().is_some() || self.just_failed.contains(setup);
        holds.then(|| setup.failure())?
    }

    /// Those who wait for the setup are refused when the isolates are next placed.
    fn start_failed(&mut self, setup: &Rc<Setup>, cause: &str) {
        self.launcher.program.unpin();
        let message = format!("cannot start the isolate {}: {cause}", self.launcher.name);
        // Some compilers need a setup, and the pool has not been given one.
        self.warm_setup.take_if(|warm| warm == setup && !setup.has_started());
        let mut back_off = setup.back_off.get();
        back_off.fail();
        setup.back_off.set(back_off);
        setup.outcome.replace(Some(Err(message.clone())));
        self.just_failed.push(setup.clone());
        self.report_as(LogLevel::Warning, |counts| &mut counts.failed_starts, message);
    }

    /// Handles its next message. It is false if there is none.
    pub fn hear_isolate(&mut self, at: usize) -> bool {
        let isolate = &mut self.isolates[at];
        let packet = match isolate.socket.try_receive(PACKET_LIMIT.max(FromIsolate::LIMIT)) {
            Ok(None) => return false,
            Ok(Some(packet)) if !packet.bytes.is_empty() => packet,
            // Its death or a time-out will tell the rest.
            _ => {
                isolate.may_speak = false;
                if isolate.up.is_some() {
                    isolate.begin_to_end();
                }
                return false;
            }
        };
        match (isolate.state(), FromIsolate::decode(&packet.bytes)) {
            (IsolateState::Starting, _) => self.read_hello(at, &packet),
            _ if isolate.lease.is_none() || isolate.killed.is_some() => self.break_off(at),
            _ if packet.bytes == CODE_FILE => self.forward_file(at, packet),
            (_, Ok(message)) => self.take_back(at, message),
            (_, Err(_)) => self.break_off(at),
        }
        true
    }

    /// Whatever it says after this is passed over.
    fn break_off(&mut self, at: usize) {
        let isolate = &mut self.isolates[at];
        if !isolate.is_dismissed && isolate.killed.is_none() {
            let message = format!("isolate {} sent nonsense to the pool", isolate.pid());
            isolate.kill(FailureKind::Protocol, message.clone());
            self.report(|counts| &mut counts.crashes, message);
        }
    }

    fn read_hello(&mut self, at: usize, packet: &Packet) {
        let isolate = &mut self.isolates[at];
        let introduction = match isolate.read_hello(packet, &self.options) {
            Ok(introduction) => introduction,
            Err(reason) => return isolate.kill(FailureKind::Crashed, reason),
        };
        let too_large = introduction.recycling_warning(self.options.settings().recycle_bytes);
        too_large
            .filter(|_| !isolate.setup.has_started())
            .iter()
            .for_each(|it| self.options.warn(it));
        self.counts.isolates_started += 1;
        if self.options.sandbox != Sandbox::Off && self.shortfall != introduction.shortfall {
            self.shortfall = introduction.shortfall.clone();
            self.shortfall.iter().for_each(|shortfall| self.options.warn(shortfall));
        }
        isolate.setup.back_off.set(BackOff::default());
        isolate.setup.outcome.replace(Some(Ok(introduction)));
    }

    fn forward_file(&mut self, at: usize, packet: Packet) {
        if packet.lacks_fds {
            let reason = "the pool has no descriptor to spare for the code's file";
            self.isolates[at].kill(FailureKind::Bailout, reason.into());
            return self.report(|counts| &mut counts.refusals, reason.into());
        }
        let isolate = &self.isolates[at];
        if let Some(lease) = isolate.lease.as_ref().filter(|lease| lease.is_held()) {
            let file = Vec::from_iter(packet.fds.first().map(AsFd::as_fd));
            self.tell(lease.host, &ToHost::File { lease: lease.number }, &file);
        }
        if isolate.socket.send(&ToIsolate::Forwarded {}.encode(), &[]).is_err() {
            self.isolates[at].begin_to_end();
        }
    }

    fn take_back(&mut self, at: usize, message: FromIsolate) {
        let isolate = &mut self.isolates[at];
        let Some(lease) = isolate.lease.take() else { return };
        isolate.idle_since = Instant::now();
        match message {
            FromIsolate::Returned { tasks, exits } => {
                isolate.tasks = isolate.tasks.saturating_add(tasks);
                self.counts.tasks = self.counts.tasks.saturating_add(tasks);
                self.warm_back_off = BackOff::default();
                if exits {
                    isolate.dismiss();
                }
                if lease.is_held() {
                    self.tell(
                        lease.host,
                        &ToHost::Ended { lease: lease.number, end: End::Returned {} },
                        &[],
                    );
                }
            }
            FromIsolate::Refused { reason } => self.refuse(lease.host, Some(lease.number), &reason),
        }
    }

    /// Its descriptor for a death is ready. It is true if the isolate has gone from the list.
    pub fn note_death(&mut self, at: usize) -> bool {
        if !self.isolates[at].child.has_ended() {
            self.isolates[at].note_wrapped_death();
            return false;
        }
        // Its children may hold the socket, and go on writing.
        (0..4).take_while(|_| self.isolates[at].may_speak && self.hear_isolate(at)).for_each(drop);
        let mut isolate = self.isolates.remove(at);
        let exit = isolate.child.reap();
        if isolate.up.is_none() && !isolate.is_dismissed {
            let cause = isolate.why_it_failed_to_start(exit);
            self.start_failed(&isolate.setup, &cause);
        } else if exit == Exit::OutOfMemory && isolate.killed.is_none() {
            isolate.killed = Some((FailureKind::OutOfMemory, format!("the isolate {exit}")));
            let message = format!("isolate {} {exit}", isolate.pid());
            self.report(|counts| &mut counts.over_memory, message);
        } else if !isolate.is_dismissed && isolate.killed.is_none() {
            if isolate.is_fresh {
                self.warm_back_off.fail();
            }
            self.report(|counts| &mut counts.crashes, format!("isolate {} {exit}", isolate.pid()));
        }
        if let Some(lease) = isolate.lease.filter(|lease| lease.is_held()) {
            let (signal, status) = exit.numbers();
            let killed = |(kind, reason): (FailureKind, String)| End::Killed {
                kind: kind as u32,
                reason: short_reason(&reason),
            };
            // A kill can come while it prints the backtrace of a crash.
            let end = isolate
                .killed
                .filter(|_| !exit.is_a_fault())
                .map_or(End::Died { signal, status }, killed);
            self.tell(lease.host, &ToHost::Ended { lease: lease.number, end }, &[]);
        }
        true
    }
}
