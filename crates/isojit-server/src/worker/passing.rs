//! One offer to an isolate. Its messages go to the host as they are, and the host's replies come back.

use super::cache::Keyed;
use super::compiler::{Compiler, Connected};
use super::forward::{Forwarded, Frame};
use super::isolate::{Isolate, Offered, SLOT, Stop};
use super::keeping::Keeping;
use super::supervisor::Supervisor;
use super::task::Task;
use bytemuck::bytes_of;
use isojit::FailureKind;
use isojit_cache::Place;
use isojit_channel::linux::os::now;
use isojit_channel::{Awaited, Sleep, Wake};
use isojit_process::{IsolateSpec, Verdict, open_code_file};
use isojit_protocol::relay::{Turns, encode_death, restamp, stamp_of};
use isojit_protocol::{
    Cost, Failed, HandleKind, Offer, Refused, Stamp, Success, Violation, down, split, up, wants,
};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Passing<'a> {
    connected: &'a mut Connected,
    isolate: Arc<Isolate>,
    cache: Option<&'a Keyed>,
    spec: &'a IsolateSpec,
    supervisor: &'a Supervisor,
    task: &'a Task,
    to: &'a Forwarded,
    stop: &'a Stop,
    serial: u64,
    has_started: bool,
    turns: Turns,
    /// Set if the outcome may go into the cache.
    keeping: Option<Keeping>,
    /// Its name, once it has come.
    outcome: Option<&'static str>,
}

/// Runs `wait`, which the grace of a cancelled compiler does not pay for.
fn held_up<T>(isolate: &Isolate, wait: impl FnOnce() -> T) -> T {
    // Relaxed, both: the supervisor only samples it.
    isolate.is_held_up.store(true, Ordering::Relaxed);
    let result = wait();
    isolate.is_held_up.store(false, Ordering::Relaxed);
    result
}

impl<'a> Passing<'a> {
    /// The compiler must have an isolate that is up. `place` is for the task's entry.
    pub fn offer(
        compiler: &'a mut Compiler,
        task: &'a Task,
        place: Option<Place>,
        to: &'a Forwarded,
        stop: &'a Arc<Stop>,
    ) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        // Relaxed: one isolate's tasks come one after another.
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        // An entry must serve listeners that this host lacks, and must not depend on a profile.
        let for_entry =
            if place.is_some() { wants::TIERS | wants::FIGURES | wants::PROFILE_COPIES } else { 0 };
        let wants = task.offer.wants | for_entry | wants::READS;
        let offer = Offer { context: HandleKind::Context.numbered(serial), wants, ..task.offer };
        let (name, request) = match offer.is_whole() {
            true => (task.name.as_bytes(), &task.request[..]),
            false => Default::default(),
        };
        let Compiler { connected, cache, spec, supervisor, .. } = compiler;
        let connected = connected.as_mut().expect("it has been awaited");
        let isolate = connected.isolate.clone();
        isolate.control.fill_slot(SLOT, &[bytes_of(&offer), name].concat(), request);
        if let (Some(output), true) = (&isolate.fate.output, connected.has_worked) {
            // It was printed for an earlier task, which may have been another host's.
            output.forget();
        }
        let mut doing = isolate.doing.lock();
        let is_withdrawn = doing.is_dismissed || isolate.fate.verdict().is_some();
        doing.offer =
            Some(Offered { serial, limits: task.limits, stop: stop.clone(), is_withdrawn });
        if !is_withdrawn {
            isolate.control.open_slot(SLOT, serial);
        }
        drop(doing);
        isolate.control.wake();
        supervisor.note_work();
        Self {
            connected,
            isolate,
            cache: cache.as_deref(),
            spec,
            supervisor,
            task,
            to,
            stop,
            serial,
            has_started: false,
            turns: Turns::default(),
            keeping: place.map(Keeping::new),
            outcome: None,
        }
    }

    /// Gives the name of the outcome, or `None` if the isolate has not taken the task.
    pub fn follow(mut self) -> Option<&'static str> {
        self.connected.end.resume();
        let passed = self.pass_messages();
        let is_whole = passed.is_ok() && self.turns.is_over();
        if let Err(verdict) = passed {
            self.isolate.fate.condemn(verdict);
            self.supervisor.wake();
            while !self.isolate.control.is_closed() {
                self.isolate.poller.wait();
            }
        }
        self.connected.end.rest(Sleep::Asleep);
        let isolate = self.isolate.clone();
        let was_claimed =
            self.has_started || isolate.doing.lock().claimed(&isolate.control).is_some();
        let has_died = was_claimed && !is_whole;
        if has_died {
            self.report_death();
        } else if let (Some(keeping), Some(cache), false) =
            (self.keeping, self.cache, self.stop.is_cancelled())
        {
            // A cancelled compiler may have been refused its answers.
            keeping.keep(cache, &self.connected.inputs);
        }
        self.connected.has_worked |= was_claimed;
        let mut doing = isolate.doing.lock();
        doing.offer = None;
        doing.printed = Default::default();
        doing.is_accounted_for |= has_died;
        if was_claimed {
            doing.ended = Some((self.serial, self.task.limits));
        }
        drop(doing);
        isolate.warn_if_lost();
        self.outcome
    }

    /// It returns once the task is over, is withdrawn, or has lost its isolate.
    fn pass_messages(&mut self) -> Result<(), Verdict> {
        let mut message = Vec::new();
        while !self.turns.is_over() {
            // Read first: after that, an empty ring means that there will be no more.
            let is_dead = self.isolate.control.is_closed();
            if let Some(tag) =
                self.connected.end.try_receive(&mut message).map_err(Violation::from)?
            {
                self.hear(tag, &mut message)?;
                continue;
            }
            if is_dead || self.is_withdrawn() {
                break;
            }
            self.send_output();
            let end = &mut self.connected.end;
            if end.rest(Sleep::Asleep) {
                self.isolate.poller.wait();
            }
            end.resume();
        }
        Ok(())
    }

    /// It also passes a cancel on.
    fn is_withdrawn(&self) -> bool {
        let mut doing = self.isolate.doing.lock();
        if self.stop.is_cancelled() || doing.is_dismissed {
            doing.withdraw(&self.isolate.control);
        }
        if self.stop.is_cancelled() {
            self.isolate.control.cancel(self.serial);
        }
        doing.offer.as_ref().is_some_and(|offer| offer.is_withdrawn)
    }

    fn hear(&mut self, tag: u8, message: &mut [u8]) -> Result<(), Verdict> {
        if stamp_of(tag, message)
            .is_some_and(|it| it.context != HandleKind::Context.numbered(self.serial))
        {
            return Err(Violation::new("a message carries another task's handle").into());
        }
        match (tag, self.has_started) {
            (up::STARTED, false) => {
                self.has_started = true;
                self.to.post(tag, message);
            }
            (up::LEAVING, false) if self.connected.has_worked => {
                self.supervisor.dismiss(&self.isolate)
            }
            (_, false) => return Err(Violation::unexpected(tag).into()),
            (up::FETCH, true) => {
                self.reply(down::REQUEST, self.task.name.as_bytes(), &self.task.request)
            }
            (up::READ, true) => {
                let keys = self.cache.map(|cache| &cache.keys);
                let access = held_up(&self.isolate, || self.connected.inputs.hear(message, keys))?;
                self.connected.read_in_jobs.extend(access.filter(|access| access.is_in_job));
            }
            (_, true) => self.pass_on(tag, message)?,
        }
        Ok(())
    }

    /// If the isolate has died instead of waiting, the loop soon learns that by itself.
    fn reply(&mut self, tag: u8, record: &[u8], bytes: &[u8]) {
        // A compiler must see a cancel that came during its call.
        if self.stop.is_cancelled() {
            self.isolate.control.cancel(self.serial);
        }
        let _ = self.connected.end.send(tag, record, bytes, Wake::Now);
    }

    /// Passes a message on, and the reply back if one is due.
    fn pass_on(&mut self, tag: u8, message: &mut [u8]) -> Result<(), Verdict> {
        let waits = self.turns.isolate_said(tag, message)?;
        let isolate = self.isolate.clone();
        restamp(tag, message, |stamp| match stamp.time {
            0 => Stamp { time: isolate.control.called_at(), ..stamp },
            _ => stamp,
        });
        let mut file = None;
        if tag == up::SUCCESS {
            if split::<Success>(message)?.0.in_file != 0 {
                file = Some(open_code_file(isolate.socket.receive(1), self.spec)??);
            }
            self.outcome = Some("success");
        } else if tag == up::FAILURE {
            let kind = FailureKind::from_number(split::<Failed>(message)?.0.kind);
            self.outcome = Some(kind.unwrap_or(FailureKind::Protocol).name());
        }
        if let Some(keeping) = &mut self.keeping {
            keeping.isolate_said(tag, message, file.as_ref())?;
        }
        if matches!(tag, up::SUCCESS | up::FAILURE) {
            // The host may be gone once it has its outcome.
            if let Some(output) = &isolate.fate.output {
                output.drain(|bytes| isolate.take_output(bytes));
            }
            self.send_output();
            held_up(&isolate, || self.to.send_reads(self.task, &self.connected.read_in_jobs));
        }
        let phase = waits.then(|| isolate.control.phase());
        held_up(&isolate, || {
            self.to.send(Frame { tag, message, file: file.as_deref(), phase: phase.as_deref() })
        });
        if waits {
            self.pass_reply_to(tag, message)?;
        }
        Ok(())
    }

    fn pass_reply_to(&mut self, tag: u8, message: &[u8]) -> Result<(), Violation> {
        let (reply_tag, reply) = held_up(&self.isolate, || self.to.reply()).unwrap_or_else(|| {
            // The host has gone, so this is not its answer.
            self.keeping = None;
            match tag {
                up::QUERY | up::SUPPLIER_QUERY => {
                    (down::REFUSAL, bytes_of(&Refused::default()).to_vec())
                }
                _ => (down::RESUME, Vec::new()),
            }
        });
        if let Some(keeping) = &mut self.keeping {
            keeping.host_replied((tag, message), (reply_tag, &reply))?;
        }
        self.turns.client_said(reply_tag);
        self.reply(reply_tag, &[], &reply);
        // A compiler that has just been answered often speaks again at once.
        if !self.turns.is_over() {
            self.connected.end.spin_for(Awaited::Answer, || false);
        }
        Ok(())
    }

    fn send_output(&self) {
        let printed = std::mem::take(&mut self.isolate.doing.lock().printed);
        held_up(&self.isolate, || self.to.send_output(&printed.bytes, printed.dropped));
    }

    /// The isolate has died in the task. Its relay then dies in the same way.
    fn report_death(&mut self) {
        if !self.has_started {
            self.to.post(up::STARTED, bytes_of(&Stamp { context: 0, time: now() }));
        }
        self.send_output();
        let sample = self.isolate.doing.lock().sample.filter(|it| it.serial == self.serial);
        if let (Some(sample), false) = (sample, self.to.has_outcome()) {
            let cost = Cost { cpu_ns: sample.cpu.as_nanos() as u64, peak_bytes: sample.peak };
            self.to.post(up::COST, bytes_of(&cost));
        }
        let Isolate { fate, control, .. } = &*self.isolate;
        let Verdict { kind, reason } = fate.cause_of_death("isolate");
        let message = &encode_death(kind as u32, &reason, &fate.output_tail().unwrap_or_default());
        self.to.send(Frame { tag: up::DIED, message, file: None, phase: Some(&control.phase()) });
        self.outcome = Some(kind.name());
    }
}
