//! A dispatcher's conversation with one isolate. Nothing that the isolate says is trusted.

use super::attempt::{Attempt, Heard};
use super::callbacks::warn;
use super::calls::reply;
use crate::client::state::{IsolateHandle, Shared, State};
use crate::{ClientHandle, FailureKind};
use isojit_channel::linux::os::now;
use isojit_channel::{ChannelError, ClientEnd};
use isojit_process::Verdict;
use isojit_protocol::{Stamp, Success, TierFinished, Violation, down, split, trim, up};
use std::sync::Arc;
use std::time::Instant;

pub struct IsolateConnection {
    pub end: ClientEnd,
    pub isolate: Arc<IsolateHandle>,
    attempt: Option<Attempt>,
    /// The tag of a message that a waiting thread has received, and left for the library's.
    left_over: Option<Result<u8, ChannelError>>,
    /// The isolate has broken the protocol, so the rest is not read.
    pub is_broken: bool,
}

impl IsolateConnection {
    pub fn new(shared: &Shared, index: usize, isolate: Arc<IsolateHandle>) -> Self {
        isolate.info.index.get_or_init(|| index);
        let poller = shared.dispatchers[index].poller.clone();
        let options = shared.config.spec.settings().channel_options();
        let (end, watched) = ClientEnd::attach(isolate.info.control.clone(), poller, options);
        let mut connection =
            Self { end, isolate, attempt: None, left_over: None, is_broken: false };
        if let Err(error) = watched {
            let reason = format!("the host cannot watch the isolate: {error}");
            connection.break_off(shared, Verdict::new(FailureKind::Bailout, reason));
        }
        connection
    }

    /// Handles the next message, if there is one.
    #[inline]
    pub fn hear(&mut self, shared: &Shared, message: &mut Vec<u8>) -> Heard {
        if self.is_broken {
            return Heard::Nothing;
        }
        let Some(tag) = self.left_over.take().or_else(|| self.end.try_receive(message).transpose())
        else {
            return Heard::Nothing;
        };
        let heard = match tag {
            Ok(tag) => self.handle(shared, tag, message),
            Err(error) => Err(error.into()),
        };
        trim(message);
        heard.unwrap_or_else(|violation| {
            self.break_off(shared, violation.into());
            Heard::Post
        })
    }

    /// Like [`hear`](Self::hear), but only for this task's start, and its events that need no reply.
    /// It is `None` if something else is next.
    pub fn hear_for_waiter(
        &mut self,
        shared: &Shared,
        task: ClientHandle,
        message: &mut Vec<u8>,
    ) -> Option<Heard> {
        if self.is_broken || self.left_over.is_some() {
            return None;
        }
        // A long message could keep the waiter past its time-out.
        self.left_over = self.end.try_receive_frame(message).transpose();
        let is_simple = match (self.left_over, &self.attempt) {
            (None, _) => return (!self.end.is_in_message()).then_some(Heard::Nothing),
            (Some(Ok(up::STARTED)), None) => {
                split::<Stamp>(message).is_ok_and(|(it, _)| it.context == task.to_bits())
            }
            // A reply could have to wait for room, on a poller whose wake-ups another thread takes.
            (Some(Ok(up::SUCCESS)), Some(attempt)) if attempt.task().context == task => {
                split::<Success>(message).is_ok_and(|(it, _)| it.waits == 0 && it.in_file == 0)
            }
            (Some(Ok(up::TIER_FINISHED)), Some(attempt)) if attempt.task().context == task => {
                split::<TierFinished>(message).is_ok_and(|(it, _)| it.waits == 0)
            }
            _ => false,
        };
        is_simple.then(|| self.hear(shared, message))
    }

    /// Whether a thread of the host sleeps until the running task has ended.
    pub fn is_awaited(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.task().status().is_awaited())
    }

    #[inline]
    fn handle(
        &mut self,
        shared: &Shared,
        tag: u8,
        message: &mut Vec<u8>,
    ) -> Result<Heard, Violation> {
        let Some(attempt) = &mut self.attempt else {
            return self.handle_between_attempts(shared, tag, message).map(|()| Heard::Post);
        };
        let heard = attempt.handle(shared, &mut self.end, tag, message);
        if attempt.is_over() {
            self.attempt.take().expect("just used").conclude(shared);
        }
        heard
    }

    #[inline(never)]
    fn handle_between_attempts(
        &mut self,
        shared: &Shared,
        tag: u8,
        message: &[u8],
    ) -> Result<(), Violation> {
        let index = self.isolate.index();
        let has_worked = || shared.lock().scheduler.isolates[index].attempts_begun > 0;
        match tag {
            up::STARTED => {
                let (stamp, _) = split::<Stamp>(message)?;
                let mut state = shared.lock();
                let claim =
                    state.scheduler.begin(index, |it| it.task.context.to_bits() == stamp.context);
                let is_unwatched = !state.is_ticking;
                drop(state);
                // The supervisor rests while a task only waits for its compiler.
                if is_unwatched {
                    shared.change(State::note_work);
                }
                let claim = claim.ok_or_else(|| {
                    Violation::new("the isolate began a task that it was not offered")
                })?;
                self.attempt =
                    Some(Attempt::begin(shared, self.isolate.clone(), claim, stamp.time));
            }
            up::FETCH => {
                if !self.isolate.is_introduced() {
                    self.isolate.source().catch_up(shared, &self.isolate);
                }
                if !self.isolate.source().stands_in() {
                    return Err(Violation::unexpected(tag));
                }
                let state = shared.lock();
                let claimed = state.scheduler.isolates[index].offers.front();
                let request = claimed.map(|it| it.task.payload.task.info.request.clone());
                drop(state);
                let request = request.ok_or_else(|| Violation::unexpected(tag))?;
                reply(&mut self.end, down::REQUEST, request.name.as_bytes(), request.bytes());
            }
            // Leaving before any task would have isolates restarted without end.
            up::LEAVING if has_worked() || self.isolate.is_retired() => {
                shared.change(|state| state.retire(&self.isolate))
            }
            _ => return Err(Violation::unexpected(tag)),
        }
        Ok(())
    }

    #[cold]
    fn break_off(&mut self, shared: &Shared, verdict: Verdict) {
        self.is_broken = true;
        self.isolate.fate.condemn(verdict);
        shared.supervisor.notify();
    }

    /// The isolate is dead and all that it said is heard: fails its task, and makes way for the next.
    #[cold]
    pub fn close(self, shared: &Shared) {
        let Self { isolate, attempt, end, .. } = self;
        drop(end);
        let index = isolate.index();
        let unreported = shared.change(|state| {
            let had_begun = state.scheduler.isolates[index].attempts_begun > 0;
            let unreported = state.scheduler.remove_dead(index);
            state.count_death(&isolate, had_begun || unreported.is_some(), Instant::now());
            unreported
        });
        let begin = |claim| Attempt::begin(shared, isolate.clone(), claim, now());
        if let Some(mut attempt) = attempt.or_else(|| unreported.map(begin)) {
            attempt.on_death(shared);
            attempt.conclude(shared);
        } else if isolate.is_lost() {
            let cause = isolate.cause_of_death();
            warn(shared, [format!("isolate {index} was lost between tasks: {cause}")]);
        }
    }
}
