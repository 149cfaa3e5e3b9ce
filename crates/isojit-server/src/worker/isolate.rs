//! One of a worker's isolates, as its supervisor and the thread of its task share it.

use isojit_channel::linux::process::Exit;
use isojit_channel::{Control, Poller, Socket};
use isojit_dump::Escaped;
use isojit_process::{Activity, Fate, Limits, Sample, Verdict};
use isojit_protocol::introduction::Introduction;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// An isolate has one offer at a time.
pub const SLOT: usize = 0;
/// Output beyond this is dropped and counted while the network is behind.
const OUTPUT_BACKLOG: usize = 4 << 20;

/// How a stream stops its task.
pub struct Stop {
    is_cancelled: AtomicBool,
    is_killed: AtomicBool,
    poller: Arc<Poller>,
}

// Relaxed, in all of these: requests that carry no data.
impl Stop {
    pub fn new(poller: Arc<Poller>) -> Self {
        Self { is_cancelled: false.into(), is_killed: false.into(), poller }
    }

    /// The compiler is asked to give up, and has its grace for that.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.poller.wake();
    }

    /// The supervisor ends it at its next tick.
    pub fn kill(&self) {
        self.is_killed.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    fn is_killed(&self) -> bool {
        self.is_killed.load(Ordering::Relaxed)
    }
}

pub struct Offered {
    pub serial: u64,
    pub limits: Limits,
    pub stop: Arc<Stop>,
    /// It was taken back before the isolate claimed it.
    pub is_withdrawn: bool,
}

/// What the isolate has printed, and its host has yet to be sent.
#[derive(Default)]
pub struct Printed {
    pub bytes: Vec<u8>,
    pub dropped: u64,
}

#[derive(Default)]
pub struct Doing {
    pub offer: Option<Offered>,
    /// The task before that. Its compiler may go on working after it has reported.
    pub ended: Option<(u64, Limits)>,
    /// Set while no stream has it.
    pub idle_since: Option<Instant>,
    pub sample: Option<Sample>,
    pub printed: Printed,
    pub is_dismissed: bool,
    /// Its death has failed a task, or has been warned of.
    pub is_accounted_for: bool,
}

pub struct Isolate {
    pub control: Arc<Control>,
    pub socket: Arc<Socket>,
    pub fate: Arc<Fate>,
    /// Wakes the thread of its task.
    pub poller: Arc<Poller>,
    /// Set once it is up.
    pub introduction: OnceLock<Introduction>,
    /// The thread of its task waits for the host, or for the disk.
    pub is_held_up: AtomicBool,
    pub doing: Mutex<Doing>,
}

impl Doing {
    /// The offer, if the isolate has claimed it.
    pub fn claimed(&self, control: &Control) -> Option<&Offered> {
        self.offer
            .as_ref()
            .filter(|offer| !offer.is_withdrawn && !control.is_open(SLOT, offer.serial))
    }

    /// Takes the offer back, unless the isolate has claimed it.
    pub fn withdraw(&mut self, control: &Control) {
        if let Some(offer) = &mut self.offer {
            offer.is_withdrawn |= control.withdraw(SLOT, offer.serial);
        }
    }

    fn activity(&self, control: &Control) -> Activity {
        if let Some(&Offered { serial, limits, ref stop, .. }) = self.claimed(control) {
            return Activity::Working { serial, limits, should_stop: stop.is_cancelled() };
        }
        match (self.ended, &self.offer) {
            // A stream has no other isolate to give its next task to.
            (Some((serial, limits)), next) if control.has_returned(serial) == Some(false) => {
                Activity::Working { serial, limits, should_stop: next.is_some() }
            }
            (last, Some(offer)) => Activity::NotClaiming {
                attempts_begun: last.map_or(0, |(serial, _)| serial),
                limits: offer.limits,
            },
            (_, None) => Activity::Idle,
        }
    }
}

impl Isolate {
    /// False once it is leaving or dead.
    pub fn is_in_service(&self) -> bool {
        !self.control.is_closed()
            && self.fate.verdict().is_none()
            && !self.doing.lock().is_dismissed
    }

    /// Says what it is doing, once it has been told what its stream wants.
    pub fn follow_stream(&self) -> Activity {
        let doing = self.doing.lock();
        if let Some(Offered { serial, stop, .. }) = doing.claimed(&self.control) {
            if stop.is_cancelled() {
                self.control.cancel(*serial);
            }
            if stop.is_killed() {
                self.fate.condemn(Verdict::cancelled());
            }
        }
        doing.activity(&self.control)
    }

    /// Passes a verdict on `activity`, unless the isolate has gone on to another task.
    pub fn condemn(&self, verdict: Verdict, activity: Activity) {
        let mut doing = self.doing.lock();
        doing.withdraw(&self.control);
        if doing.claimed(&self.control).is_none()
            || activity.lasts_into(&doing.activity(&self.control))
        {
            self.fate.condemn(verdict);
        }
    }

    /// What it prints between tasks is nobody's, and the next host must not see it.
    pub fn take_output(&self, bytes: &[u8]) {
        let mut doing = self.doing.lock();
        if doing.claimed(&self.control).is_none() {
            return;
        }
        if doing.printed.bytes.len() + bytes.len() > OUTPUT_BACKLOG {
            doing.printed.dropped += bytes.len() as u64;
        } else {
            doing.printed.bytes.extend(bytes);
            self.poller.wake();
        }
    }

    /// Warns of a death that no task has met, once no task can meet it any more.
    pub fn warn_if_lost(&self) {
        let mut doing = self.doing.lock();
        if !self.control.is_closed() || doing.offer.is_some() || self.introduction.get().is_none() {
            return;
        }
        let has_left = self.fate.exit.get() == Some(&Exit::Status(0)) || doing.is_dismissed;
        let is_news = !std::mem::replace(&mut doing.is_accounted_for, true);
        if is_news && (self.fate.verdict().is_some() || !has_left) {
            let Verdict { kind, reason } = self.fate.cause_of_death("isolate");
            tracing::warn!("an isolate was lost between tasks: {kind}: {}", Escaped(&reason));
        }
    }
}
