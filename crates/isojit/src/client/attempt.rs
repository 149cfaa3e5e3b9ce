//! One attempt at a task: its messages become events, and then an outcome.

use super::calls::{Caller, answer_query, reply};
use super::compilation::{Place, Run};
use super::connection::Heard;
use super::ending::{self, Ending, Scene};
use super::evidence::{self, Retry};
use super::lane::Waiting;
use super::remote::{Details, Lazy};
use super::shared::Shared;
use super::work::Work;
use super::{Code, Compilation, Event, RemoteGraph, RemoteResult, RemoteTrace};
use crate::handle::HandleKind;
use crate::protocol::{
    Failed, GraphRecord, Stamp, Success, TierFinished, Violation, down, service, split, up, wants,
};
use crate::{CompilerHandle, ExpansionTree, Failure, FailureKind, ResultData, Stage, lock};
use isojit_channel::ClientEnd;
use isojit_channel::os::now;
use isojit_dump::Scopes;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub(super) struct Attempt {
    work: Arc<Work>,
    run: Run,
    place: Place,
    serial: u64,
    /// Set if graphs are dumped.
    scopes: Option<Scopes>,
    /// Set if it is collected.
    expansion: Option<ExpansionTree>,
    /// What the compiler has sent for the tree, which is bounded like one message.
    expansion_bytes: usize,
    /// Set in a second attempt.
    retry: Option<Box<Retry>>,
    ending: Option<Ending>,
}

impl Attempt {
    pub fn begin(
        shared: &Shared,
        place: Place,
        (serial, waiting): (u64, Waiting),
        time: u64,
    ) -> Self {
        let transcript =
            (waiting.retry.is_none() && shared.config.records()).then(Default::default);
        let run = Run { attempt: waiting.attempt(), began: time, transcript };
        let Waiting { work, retry } = waiting;
        work.announce(&shared.config);
        let waited = Duration::from_nanos(time.saturating_sub(work.queued_at));
        let event = if retry.is_some() { Event::Retry {} } else { Event::Started { waited } };
        let dumps = retry.is_some() || shared.config.dumps.covers(&work.name);
        let scopes = dumps.then(|| Scopes::new(work.status().id));
        let expansion =
            (retry.is_some() || work.wants & wants::EXPANSIONS != 0).then(Default::default);
        let attempt = Self {
            work,
            run,
            place,
            serial,
            scopes,
            expansion,
            expansion_bytes: 0,
            retry,
            ending: None,
        };
        attempt.compilation(shared, time).deliver(&event, None);
        attempt
    }

    #[inline]
    fn compilation<'a>(&'a self, shared: &'a Shared, time: u64) -> Compilation<'a> {
        Compilation {
            config: &shared.config,
            work: &self.work,
            run: &self.run,
            place: Some(&self.place),
            time,
        }
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.ending.is_some()
    }

    #[inline]
    pub fn handle(
        &mut self,
        shared: &Shared,
        end: &mut ClientEnd,
        tag: u8,
        message: &[u8],
    ) -> Result<Heard, Violation> {
        let compilation = self.compilation(shared, 0);
        match tag {
            up::TIER_FINISHED => {
                let (record, _) = split::<TierFinished>(message)?;
                let stage = u32::try_from(record.stage)
                    .ok()
                    .and_then(Stage::from_number)
                    .ok_or_else(|| Violation::new("an unknown stage"))?;
                let (compilation, waits) = (compilation.at(record.stamp)?, record.waits != 0);
                let mut caller = Caller::new(compilation, end, waits);
                self.lending(shared, &mut caller, [record.graph.handle], |lazy| {
                    compilation.deliver(
                        &Event::TierFinished { stage, graph: graph(record.graph, lazy) },
                        Some(lazy),
                    );
                });
                let more_is_near = waits || stage == Stage::Backend;
                caller.resume().map(|()| if more_is_near { Heard::Call } else { Heard::Post })
            }
            up::PHASE => {
                let (stamp, name) = split::<Stamp>(message)?;
                compilation
                    .at(stamp)?
                    .deliver(&Event::Phase { name: &String::from_utf8_lossy(name) }, None);
                Ok(Heard::Post)
            }
            up::QUERY => answer_query(compilation, end, message).map(|()| Heard::Call),
            up::FETCH => {
                reply(end, down::REQUEST, self.work.name.as_bytes(), &self.work.request);
                Ok(Heard::Post)
            }
            up::EXPANSION => {
                self.expansion_bytes += message.len();
                let is_full = self.expansion_bytes > shared.config.message_limit;
                let taken = self
                    .expansion
                    .as_mut()
                    .is_some_and(|tree| is_full || isojit_dump::grow(tree, message));
                taken.then_some(Heard::Post).ok_or_else(|| Violation::unexpected(tag))
            }
            up::PROFILE => {
                let (transcript, (id, copy)) = self
                    .run
                    .transcript
                    .as_ref()
                    .zip(message.split_at_checked(8))
                    .ok_or_else(|| Violation::unexpected(tag))?;
                lock(transcript).add_query(
                    service::PROFILE,
                    0,
                    id,
                    &Ok(copy.to_vec()),
                    shared.config.policy.bundle_limit,
                );
                Ok(Heard::Post)
            }
            up::SUCCESS => self.on_success(shared, end, message),
            up::FAILURE => self.on_failure(shared, end, message),
            _ => {
                let bundle = self.retry.as_mut().map(|retry| &mut retry.bundle);
                evidence::take(shared, self.place.lane, self.scopes.as_mut(), bundle, tag, message)
                    .map(|()| Heard::Post)
            }
        }
    }

    /// Runs `deliver` while the event's compiler handles are live.
    #[inline]
    fn lending<T, const N: usize>(
        &self,
        shared: &Shared,
        caller: &mut Caller<'_>,
        handles: [u64; N],
        deliver: impl FnOnce(&dyn Lazy) -> T,
    ) -> T {
        let live = &shared.doorways[self.place.lane].handles;
        // Relaxed: a statistic.
        live.store(handles.iter().filter(|&&handle| handle != 0).count(), Ordering::Relaxed);
        let result = deliver(&Details::new(|handle, value| caller.fetch(handle, value)));
        live.store(0, Ordering::Relaxed);
        result
    }

    fn on_success(
        &mut self,
        shared: &Shared,
        end: &mut ClientEnd,
        message: &[u8],
    ) -> Result<Heard, Violation> {
        let (record, code) = split::<Success>(message)?;
        let (compilation, waits) =
            (self.compilation(shared, 0).at(record.stamp)?, record.waits != 0);
        let code = if record.in_file != 0 {
            Code::receive(&self.place.link.socket, shared.config.message_limit)?
        } else {
            Code::copy(code)
        };
        let mut caller = Caller::new(compilation, end, waits);
        let installed = match self.work.status().settle() {
            true => compilation
                .install(&code)
                .map_err(|refusal| Failure::bailout(refusal.reason, refusal.permanent)),
            false => Err(Failure::cancelled()),
        };
        let ending = match installed {
            Ok(()) => self.lending(
                shared,
                &mut caller,
                [record.graph.handle, record.result.handle],
                |lazy| {
                    let (handle, data) = (record.result.handle, &ResultData(record.result.figures));
                    let result = (handle != 0).then_some(RemoteResult { lazy, handle, data });
                    compilation.deliver(
                        &Event::Success {
                            graph: graph(record.graph, lazy),
                            result,
                            expansion: self.expansion.as_ref(),
                        },
                        Some(lazy),
                    );
                    Ending::Code(code)
                },
            ),
            Err(failure) => {
                compilation.deliver(
                    &Event::Failure {
                        failure: &failure,
                        will_retry: false,
                        trace: None,
                        expansion: self.expansion.as_ref(),
                    },
                    None,
                );
                Ending::Failed(failure)
            }
        };
        let resumed = caller.resume();
        self.ending = Some(ending);
        resumed.map(|()| Heard::Outcome)
    }

    fn on_failure(
        &mut self,
        shared: &Shared,
        end: &mut ClientEnd,
        message: &[u8],
    ) -> Result<Heard, Violation> {
        let (record, reason) = split::<Failed>(message)?;
        let reason = String::from_utf8_lossy(reason);
        let failure = match FailureKind::from_number(record.kind) {
            Some(FailureKind::Bailout) => Failure::bailout(reason, record.permanent != 0),
            Some(kind @ (FailureKind::Cancelled | FailureKind::Error)) => {
                Failure::new(kind, reason)
            }
            _ => return Err(Violation::new("a kind of failure that only the client can report")),
        };
        self.compilation(shared, 0).at(record.stamp)?;
        let mut retry = self.retry.take();
        let (compilation, waits) =
            (self.compilation(shared, record.stamp.time), failure.kind == FailureKind::Error);
        let handle = if waits { record.trace } else { 0 };
        let mut caller = Caller::new(compilation, end, waits);
        let ending = self.lending(shared, &mut caller, [handle], |lazy| {
            let trace = (handle != 0).then_some(RemoteTrace { lazy, handle });
            ending::fail(self.scene(shared), compilation, retry.as_deref_mut(), failure, trace)
        });
        let resumed = caller.resume();
        (self.retry, self.ending) = (retry, Some(ending));
        resumed.map(|()| Heard::Outcome)
    }

    /// The isolate has died under the attempt. Its last output is the trace.
    pub fn die(&mut self, shared: &Shared) {
        let mut retry = self.retry.take();
        let output = Details::new(|_, _| Ok(Vec::from_iter(self.place.link.output_tail())));
        let handle = CompilerHandle::derive(HandleKind::Trace, self.serial, 0).to_bits();
        let trace =
            self.place.link.output.is_some().then_some(RemoteTrace { lazy: &output, handle });
        let (compilation, failure) =
            (self.compilation(shared, now()), self.place.link.cause_of_death());
        let ending =
            ending::fail(self.scene(shared), compilation, retry.as_deref_mut(), failure, trace);
        drop(output);
        (self.retry, self.ending) = (retry, Some(ending));
    }

    fn scene<'a>(&'a self, shared: &'a Shared) -> Scene<'a> {
        Scene { shared, place: &self.place, expansion: self.expansion.as_ref() }
    }

    pub fn conclude(self, shared: &Shared) {
        if self.scopes.is_some() {
            lock(&shared.doorways[self.place.lane].dumper).end_attempt(false);
        }
        let scene = Scene { shared, place: &self.place, expansion: self.expansion.as_ref() };
        ending::conclude(scene, self.work, self.retry, self.ending.expect("the attempt is over"));
    }
}

#[inline]
fn graph(record: GraphRecord, lazy: &dyn Lazy) -> Option<RemoteGraph<'_>> {
    (record.handle != 0).then_some(RemoteGraph {
        lazy,
        handle: record.handle,
        node_count: record.node_count,
    })
}
