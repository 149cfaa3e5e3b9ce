//! One stream, from its `Join` to its end.

use super::attempt;
use super::compiler::Compiler;
use super::compilers::blocking;
use super::ends::{bad_message, declined};
use super::forward::{Forwarded, ToHost};
use super::inbox::{Inbox, Whole};
use super::isolate::Stop;
use super::state::Worker;
use super::task::{Ran, Task};
use crossbeam_channel::{Sender, bounded};
use isojit_cache::Hasher;
use isojit_process::Purpose;
use isojit_protocol::RECORD_ALLOWANCE;
use isojit_protocol::handshake::{VERSION, other_version};
use isojit_protocol::pool::SETUP_LIMIT;
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{self, Cancel, Empty, End, Join, Message, Ready, Settings};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{interval_at, timeout};

/// How long a compiler gets to give up the task of a host that has gone.
const CANCEL_GRACE: Duration = Duration::from_millis(50);
/// The longest that an event waits for others to share its packet.
const FLUSH_INTERVAL: Duration = Duration::from_millis(25);
/// The relay times its slice itself, and the network may take this long besides.
const SLICE_SLACK: Duration = Duration::from_secs(1);

pub struct Session {
    pub worker: Arc<Worker>,
    pub inbox: Inbox,
    pub host: Arc<ToHost>,
    /// A task that has come while another was running.
    pub ahead: Option<Unbegun>,
}

pub struct Unbegun {
    task: messages::Task,
    payload: Vec<u8>,
    is_cancelled: bool,
}

/// `None` if the relay has gone, which is how a stream usually ends.
type Ended = Option<End>;

/// What the thread of a task gives back.
type Finished = (Compiler, Result<Ran, End>);

fn out_of_turn() -> Ended {
    Some(bad_message("a message came out of turn"))
}

impl Session {
    async fn send(&self, kind: Kind) -> Result<(), Ended> {
        let message = Message { kind: Some(kind), payload: Vec::new() };
        self.host.sender.send(message).await.map_err(|_| None)
    }

    async fn expect(&mut self) -> Result<(Kind, Vec<u8>), Ended> {
        self.inbox.expect().await?.ok_or(None)
    }

    async fn read_join(&mut self) -> Result<(Join, Settings), Ended> {
        let (Kind::Join(mut join), _) = self.expect().await? else { return Err(out_of_turn()) };
        let (Some(settings), 1..) = (join.settings.take(), join.version) else {
            return Err(Some(bad_message("a join lacks its version or settings")));
        };
        if join.version != VERSION {
            return Err(Some(declined(&other_version("the relay", join.version, "the worker"))));
        }
        let asked = settings.message_limit;
        let allowed = self.worker.options.message_limit.as_u64();
        if asked > allowed {
            let reason =
                format!("the host's message limit of {asked} is over the worker's of {allowed}");
            return Err(Some(declined(&reason)));
        }
        Ok((join, settings))
    }

    async fn start_compiler(
        &mut self,
        join: &Join,
        settings: &Settings,
    ) -> Result<Compiler, Ended> {
        self.inbox.assembler.limit = SETUP_LIMIT as usize;
        self.send(Kind::WantsSetup(Empty {})).await?;
        let (Kind::Setup(_), setup) = self.expect().await? else { return Err(out_of_turn()) };
        if Hasher::default().add(&setup).finish() != *settings.setup_hash {
            return Err(Some(bad_message("the setup does not have the hash that was announced")));
        }
        let Worker { compilers, readiness, .. } = &*self.worker;
        compilers.make_room(0).await;
        let spec = compilers.spec_for(settings, setup);
        let started = compilers.start(spec.clone(), Purpose::Work(None)).await;
        match &started {
            Ok(_) => readiness.note_start(&spec),
            // A relay knows an identity once some worker has started its setup.
            Err(_) => readiness.note_failed_start(
                &spec,
                join.identity.is_some() || compilers.known(settings).is_some(),
            ),
        }
        Ok(started?)
    }

    async fn say_ready(&self, join: &Join, ready: Ready) -> Result<(), Ended> {
        if let Some(expected) = join.identity.as_ref().filter(|it| **it != ready.identity) {
            let reason = format!(
                "the worker's compiler is {:?}, and the host's {expected:?}",
                ready.identity
            );
            return Err(Some(declined(&reason)));
        }
        if join.confinement & !ready.confinement != 0 {
            return Err(Some(declined(&format!(
                "the host needs the sandbox, and {}",
                ready.remark
            ))));
        }
        self.send(Kind::Ready(ready)).await
    }

    pub async fn introduce(&mut self) -> Result<(), Ended> {
        let (join, settings) = self.read_join().await?;
        let Worker { compilers, slots, readiness, .. } = &*self.worker.clone();
        if slots.is_closed() {
            return Err(Some(declined("the worker is draining")));
        }
        let turn = compilers.turn_at(&settings).await;
        // One that is not ready must show that it has recovered.
        let known =
            if readiness.trouble.borrow().is_none() { compilers.known(&settings) } else { None };
        let ready = match known {
            Some(ready) => ready,
            None => {
                let _room = compilers.first_starts.acquire().await;
                let compiler = self.start_compiler(&join, &settings).await?;
                let ready = compilers.introduce(&settings, &compiler);
                compilers.put_back(settings, compiler, 0).await;
                ready
            }
        };
        drop(turn);
        self.say_ready(&join, ready).await
    }

    pub async fn compile(&mut self, priority: i32) -> Result<(), Ended> {
        let (join, settings) = self.read_join().await?;
        let Worker { compilers, slots, readiness, .. } = &*self.worker.clone();
        let _slot = tokio::select! {
            biased;
            // A proxy may deliver a stream that was given up in its queue.
            early = self.inbox.receive() => return Err(early?.and_then(|_| out_of_turn())),
            slot = slots.take(priority) => slot.map_err(declined)?,
        };
        let mut compiler = match compilers.take_idle(&settings) {
            Some(compiler) => compiler,
            None => self.start_compiler(&join, &settings).await?,
        };
        self.inbox.assembler.limit = compiler.spec.message_limit.saturating_add(RECORD_ALLOWANCE);
        let mut served = self.say_ready(&join, compilers.introduce(&settings, &compiler)).await;
        let mut first_at = None;
        while served.is_ok() {
            match self.next_task(&mut first_at).await {
                Ok((task, is_cancelled)) => {
                    (compiler, served) = self.run_task(compiler, task, is_cancelled).await
                }
                Err(ended) => served = Err(ended),
            }
        }
        match &served {
            // It would refuse every later isolate if the compiler's file has been replaced.
            Err(Some(end)) if end.cause() == Cause::FailedStart => {
                readiness.note_failed_start(&compiler.spec, true)
            }
            _ => compilers.put_back(settings, compiler, 1).await,
        }
        served
    }

    /// It also says whether the task has been cancelled. `first_at` is when the stream's first task came.
    async fn next_task(&mut self, first_at: &mut Option<Instant>) -> Result<(Task, bool), Ended> {
        let Unbegun { task, payload, is_cancelled } = loop {
            if let Some(ahead) = self.ahead.take() {
                break ahead;
            }
            match self.expect().await? {
                (Kind::Task(task), payload) => {
                    break Unbegun { task, payload, is_cancelled: false };
                }
                // It has crossed the last task's end.
                (Kind::Cancel(_), _) if first_at.is_some() => {}
                _ => return Err(out_of_turn()),
            }
        };
        let Worker { slots, options, compilers, .. } = &*self.worker;
        if slots.is_closed() {
            return Err(Some(declined("the worker is draining")));
        }
        let used = first_at.get_or_insert_with(Instant::now).elapsed();
        if used > options.time_slice.saturating_add(SLICE_SLACK) {
            return Err(Some(declined("the stream's time is over")));
        }
        Ok((Task::new(task, payload, compilers.spec.limits)?, is_cancelled))
    }

    /// It gives the compiler back, once that has no more to do for the task.
    async fn run_task(
        &mut self,
        mut compiler: Compiler,
        task: Task,
        is_cancelled: bool,
    ) -> (Compiler, Result<(), Ended>) {
        let (replies, replied) = bounded(1);
        let forwarded = Arc::new(Forwarded::new(self.host.clone(), replied));
        let (id, stop) = (task.offer.id, compiler.stop());
        if is_cancelled {
            stop.cancel();
        }
        let mut running = pin!(blocking({
            let forwarded = forwarded.clone();
            let stop = stop.clone();
            move || {
                let ran = attempt::run(&mut compiler, &task, &forwarded, &stop);
                (compiler, ran)
            }
        }));
        let followed = self.follow(id, running.as_mut(), replies, &forwarded, &stop).await;
        let ((compiler, ran), followed) = match followed {
            Ok(finished) => (finished, Ok(())),
            Err(ended) => (self.abandon(running, &forwarded, &stop).await, Err(ended)),
        };
        self.worker.metrics.count_task(ran.as_ref().ok());
        let host_is_well = || self.host.ended.get().cloned().map_or(Ok(()), Err);
        (compiler, followed.and(ran.map_err(Some)).and_then(|_| host_is_well()))
    }

    /// Passes the host's replies on until the task has ended.
    async fn follow(
        &mut self,
        id: u64,
        mut running: Pin<&mut impl Future<Output = Finished>>,
        replies: Sender<Whole>,
        forwarded: &Forwarded,
        stop: &Stop,
    ) -> Result<Finished, Ended> {
        let mut flushes = interval_at((Instant::now() + FLUSH_INTERVAL).into(), FLUSH_INTERVAL);
        loop {
            let message = tokio::select! {
                _ = flushes.tick() => {
                    self.host.flush();
                    continue;
                }
                finished = &mut running => return Ok(finished),
                ended = self.host.ended.wait() => return Err(ended.clone()),
                message = self.inbox.receive() => message?.ok_or(None)?,
            };
            match message {
                (Kind::Cancel(cancel), _) if cancel.id == id => stop.cancel(),
                // It is for the next task, or has crossed the last one's end.
                (Kind::Cancel(Cancel { id }), _) => {
                    if let Some(ahead) = self.ahead.as_mut().filter(|it| it.task.id == id) {
                        ahead.is_cancelled = true;
                    }
                }
                (Kind::Frame(_) | Kind::Choice(_), _) => {
                    replies.try_send(message).map_err(|_| out_of_turn())?
                }
                (Kind::Task(task), payload) if self.ahead.is_none() => {
                    self.ahead = Some(Unbegun { task, payload, is_cancelled: false });
                }
                // The relay has gone on to the one that it had sent ahead.
                (Kind::Task(_), _) if forwarded.has_outcome() => {
                    self.inbox.next = Some(message);
                    drop(replies);
                    return Ok(running.await);
                }
                _ => return Err(out_of_turn()),
            }
        }
    }

    /// Ends the task of a host that has gone.
    async fn abandon(
        &self,
        mut running: Pin<&mut impl Future<Output = Finished>>,
        forwarded: &Forwarded,
        stop: &Stop,
    ) -> Finished {
        // A compiler that has given its outcome is as good as done, and its entry is worth keeping.
        if forwarded.has_outcome()
            && let Ok(finished) = timeout(CANCEL_GRACE, &mut running).await
        {
            return finished;
        }
        self.host.end(None);
        stop.cancel();
        if let Ok(finished) = timeout(CANCEL_GRACE, &mut running).await {
            return finished;
        }
        stop.kill();
        running.await
    }
}
