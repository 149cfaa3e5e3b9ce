//! What the pool hears from its isolates, and what follows from their starts and deaths.

use super::isolate::PooledIsolate;
use super::setups::Setup;
use super::state::State;
use isojit::{FailureKind, LogLevel};
use isojit_channel::Packet;
use isojit_channel::linux::process::Exit;
use isojit_process::{BackOff, Life, Verdict};
use isojit_protocol::pool::{
    CODE_FILE, End, FromIsolate, Message, ToHost, ToIsolate, short_reason,
};
use std::os::fd::AsFd;
use std::rc::Rc;

impl State {
    pub fn start_isolate(&mut self, setup: Rc<Setup>) {
        self.last_number += 1;
        match PooledIsolate::start(&mut self.launcher, self.last_number, setup.clone(), self.now) {
            Ok(isolate) => self.isolates.push(isolate),
            Err(error) => self.start_failed(&setup, &error.to_string()),
        }
    }

    /// Why no isolate is started with this setup just now.
    pub fn outage(&self, setup: &Rc<Setup>) -> Option<String> {
        setup.back_off.get().left(self.now)?;
        setup.failure()
    }

    /// Those who wait for the setup are refused when the isolates are next placed.
    fn start_failed(&mut self, setup: &Rc<Setup>, cause: &str) {
        let message = self.launcher.failed(cause);
        // Some compilers need a setup, and the pool has not been given one.
        self.warm_setup.take_if(|warm| warm == setup && !setup.has_started());
        let mut back_off = setup.back_off.get();
        back_off.fail(self.now);
        setup.back_off.set(back_off);
        setup.outcome.replace(Some(Err(message.clone())));
        self.report_as(LogLevel::Warning, |counts| &mut counts.failed_starts, message);
    }

    /// Handles its next message. It is false if there is none.
    pub fn hear_isolate(&mut self, at: usize) -> bool {
        let isolate = &mut self.isolates[at];
        if isolate.up.is_none() {
            self.read_hello(at);
            return false;
        }
        let packet = match isolate.socket.try_receive(FromIsolate::LIMIT) {
            Ok(None) => return false,
            Ok(Some(packet)) if !packet.bytes.is_empty() => packet,
            // Its death or a time-out will tell the rest.
            _ => {
                isolate.supervised.may_speak = false;
                isolate.supervised.note_exiting();
                return false;
            }
        };
        match FromIsolate::decode(&packet.bytes) {
            _ if isolate.lease.is_none() || isolate.is_condemned() => self.break_off(at),
            _ if packet.bytes == CODE_FILE => self.forward_file(at, packet),
            Ok(message) => self.take_back(at, message),
            Err(_) => self.break_off(at),
        }
        true
    }

    /// Whatever it says after this is passed over.
    fn break_off(&mut self, at: usize) {
        let isolate = &mut self.isolates[at];
        if !isolate.is_dismissed && !isolate.is_condemned() {
            let message = format!("isolate {} sent nonsense to the pool", isolate.pid());
            isolate.supervised.kill(Verdict::new(FailureKind::Protocol, &message));
            self.report(|counts| &mut counts.crashes, message);
        }
    }

    fn read_hello(&mut self, at: usize) {
        let isolate = &mut self.isolates[at];
        let Some(introduction) = isolate.read_hello(self.now) else { return };
        for warning in isolate.setup.warnings.borrow_mut().about(&introduction, &isolate.setup.spec)
        {
            self.log.push((LogLevel::Warning, warning));
        }
        self.counts.isolates_started += 1;
        isolate.setup.back_off.set(BackOff::default());
        isolate.setup.outcome.replace(Some(Ok(introduction)));
    }

    fn forward_file(&mut self, at: usize, packet: Packet) {
        if packet.lacks_fds {
            let reason = "the pool has no descriptor to spare for the code's file";
            self.isolates[at].supervised.kill(Verdict::new(FailureKind::Bailout, reason));
            return self.report(|counts| &mut counts.refusals, reason.into());
        }
        let isolate = &self.isolates[at];
        if let Some(lease) = isolate.lease.as_ref().filter(|lease| lease.is_held()) {
            let file = Vec::from_iter(packet.fds.first().map(AsFd::as_fd));
            self.tell(lease.host, &ToHost::File { lease: lease.number }, &file);
        }
        if isolate.socket.send(&ToIsolate::Forwarded {}.encode(), &[]).is_err() {
            self.isolates[at].supervised.note_exiting();
        }
    }

    fn take_back(&mut self, at: usize, message: FromIsolate) {
        let isolate = &mut self.isolates[at];
        let Some(lease) = isolate.lease.take() else { return };
        isolate.idle_since = self.now;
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
        self.isolates[at].supervised.note_death();
        if self.isolates[at].supervised.life() != Life::Dead {
            return false;
        }
        // Its children may hold the socket, and go on writing.
        for _ in 0..4 {
            if !self.isolates[at].supervised.may_speak || !self.hear_isolate(at) {
                break;
            }
        }
        let mut isolate = self.isolates.remove(at);
        isolate.supervised.reap(|_| {});
        let fate = isolate.supervised.fate.clone();
        let exit = *fate.exit.get().expect("it is reaped");
        let message = format!("isolate {} {exit}", isolate.pid());
        if isolate.up.is_none() && !isolate.is_dismissed {
            self.start_failed(&isolate.setup, &fate.why_it_failed_to_start());
        } else if exit == Exit::OutOfMemory && !isolate.is_condemned() {
            fate.condemn(fate.cause_of_death("isolate"));
            self.report(|counts| &mut counts.over_memory, message);
        } else if !isolate.is_dismissed && !isolate.is_condemned() {
            if isolate.is_fresh {
                self.warm_back_off.fail(self.now);
            }
            self.report(|counts| &mut counts.crashes, message);
        }
        if let Some(lease) = isolate.lease.filter(|lease| lease.is_held()) {
            let (signal, status) = exit.numbers();
            let end = match fate.verdict() {
                // A kill can come while it prints the backtrace of a crash.
                Some(Verdict { kind, reason }) if !exit.is_a_fault() => {
                    End::Killed { kind: *kind as u32, reason: short_reason(reason) }
                }
                _ => End::Died { signal, status },
            };
            self.tell(lease.host, &ToHost::Ended { lease: lease.number, end }, &[]);
        }
        true
    }
}
