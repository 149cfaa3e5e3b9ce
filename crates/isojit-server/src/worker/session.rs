//! One stream, from its `Join` to its end.

use super::compilers::{Compiler, lower};
use super::ends::{bad_message, declined, end};
use super::forward::{Forwarded, ToHost};
use super::inbox::Inbox;
use super::state::Worker;
use isojit::{CacheUse, ErrorKind, Task, Ticket};
use isojit_cache::Hasher;
use isojit_channel::lock;
use isojit_protocol::pool::SETUP_LIMIT;
use isojit_protocol::{Offer, RECORD_ALLOWANCE, wants};
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{self, Empty, End, Join, Message, Ready, Settings};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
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
}

/// `None` if the relay has gone, which is how a stream usually ends.
type Ended = Option<End>;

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
        let settings = join.settings.take().filter(|_| join.version != 0);
        let settings =
            settings.ok_or_else(|| bad_message("a join lacks its version or settings"))?;
        let (asked, allowed) = (settings.message_limit, self.worker.options.message_limit.as_u64());
        if asked > allowed {
            let reason =
                format!("the host's message limit of {asked} is over the worker's of {allowed}");
            return Err(Some(declined(&reason)));
        }
        Ok((join, settings))
    }

    async fn start_compiler(&mut self, settings: Settings) -> Result<Compiler, Ended> {
        self.inbox.assembler.limit = SETUP_LIMIT as usize;
        self.send(Kind::WantsSetup(Empty {})).await?;
        let (Kind::Setup(_), setup) = self.expect().await? else { return Err(out_of_turn()) };
        if Hasher::default().add(&setup).finish() != *settings.setup_hash {
            return Err(Some(bad_message("the setup does not have the hash that was announced")));
        }
        Ok(self.worker.compilers.start(settings, setup.into()).await?)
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
        let ((join, settings), worker) = (self.read_join().await?, self.worker.clone());
        if worker.slots.is_closed() {
            return Err(Some(declined("the worker is draining")));
        }
        if let Some(ready) = worker.compilers.known(&settings) {
            return self.say_ready(&join, ready).await;
        }
        let _one_at_a_time = worker.compilers.extra.lock().await;
        let ready = match worker.compilers.known(&settings) {
            Some(ready) => ready,
            None => {
                let compiler = self.start_compiler(settings).await?;
                let ready = worker.compilers.introduce(&compiler);
                worker.compilers.put_back(compiler, 0).await;
                ready
            }
        };
        self.say_ready(&join, ready).await
    }

    pub async fn compile(&mut self, priority: i32) -> Result<(), Ended> {
        let ((join, settings), worker) = (self.read_join().await?, self.worker.clone());
        let _slot = tokio::select! {
            biased;
            // A proxy may deliver a stream that was given up in its queue.
            early = self.inbox.receive() => return Err(early?.and_then(|_| out_of_turn())),
            slot = worker.slots.take(priority) => slot.map_err(declined)?,
        };
        let mut compiler = Some(match worker.compilers.take_idle(&settings) {
            Some(compiler) => compiler,
            None => self.start_compiler(settings).await?,
        });
        let served = self.run_tasks(&join, &mut compiler).await;
        if let Some(compiler) = compiler {
            *lock(&compiler.host) = Default::default();
            worker.compilers.put_back(compiler, 1).await;
        }
        served
    }

    /// `held` is left empty if the compiler is of no more use.
    async fn run_tasks(&mut self, join: &Join, held: &mut Option<Compiler>) -> Result<(), Ended> {
        let (worker, mut first_at) = (self.worker.clone(), None::<Instant>);
        let compiler = held.as_ref().expect("it has just been found");
        let limit = compiler.settings.message_limit as usize;
        self.inbox.assembler.limit = limit.saturating_add(RECORD_ALLOWANCE);
        self.say_ready(join, worker.compilers.introduce(compiler)).await?;
        loop {
            let (task, payload) = match self.expect().await? {
                (Kind::Task(task), payload) => (task, payload),
                // It has crossed the last task's end.
                (Kind::Cancel(_), _) if first_at.is_some() => continue,
                _ => return Err(out_of_turn()),
            };
            if worker.slots.is_closed() {
                return Err(Some(declined("the worker is draining")));
            }
            let used = first_at.get_or_insert_with(Instant::now).elapsed();
            if used > worker.options.time_slice.saturating_add(SLICE_SLACK) {
                return Err(Some(declined("the stream's time is over")));
            }
            if let Some(used) = held.take_if(|it| task.attempt > 1 && it.has_worked) {
                let (settings, setup) = (used.settings.clone(), used.setup.clone());
                let _ = tokio::task::spawn_blocking(|| drop(used)).await;
                *held = Some(worker.compilers.start(settings, setup).await?);
            }
            let compiler = held.as_mut().expect("a failed start has returned");
            (*lock(&compiler.host), compiler.has_worked) = (Arc::downgrade(&self.host), true);
            let ran = self.run_task(compiler, task, payload).await;
            // Its client would refuse every later isolate if the compiler's file has been replaced.
            let has_failed = matches!(&ran, Err(Some(end)) if end.cause() == Cause::FailedStart);
            if let Some(failed) = held.take_if(|_| has_failed) {
                let _ = tokio::task::spawn_blocking(|| drop(failed)).await;
            }
            ran?;
        }
    }

    async fn run_task(
        &mut self,
        compiler: &Compiler,
        task: messages::Task,
        payload: Vec<u8>,
    ) -> Result<(), Ended> {
        let (replies, replied) = sync_channel(1);
        let forwarded = Arc::new(Forwarded::new(self.host.clone(), replied));
        let task = self.local_task(task, payload, forwarded.clone())?;
        let ticket = compiler.client.submit(task).map_err(|it| never_ran(it.error()))?;
        let followed = self.follow(&ticket, &replies, &forwarded).await;
        drop(replies);
        if followed.is_err() {
            // A compiler that has given its outcome is as good as done, and its entry is worth keeping.
            if forwarded.has_outcome() {
                let _ = timeout(CANCEL_GRACE, ticket.clone()).await;
            }
            self.host.end(None);
            ticket.cancel();
            if timeout(CANCEL_GRACE, ticket.clone()).await.is_err() {
                ticket.cancel_now();
            }
        }
        let outcome = ticket.clone().await;
        self.worker.metrics.count_task(&ticket, &outcome);
        followed?;
        match outcome {
            Err(error) if !forwarded.has_outcome() => Err(Some(never_ran(&error))),
            _ => self.host.ended.get().cloned().map_or(Ok(()), Err),
        }
    }

    /// Passes the host's replies on until the task has ended.
    async fn follow(
        &mut self,
        ticket: &Ticket,
        replies: &SyncSender<(Kind, Vec<u8>)>,
        forwarded: &Forwarded,
    ) -> Result<(), Ended> {
        let mut flushes = interval_at((Instant::now() + FLUSH_INTERVAL).into(), FLUSH_INTERVAL);
        loop {
            let message = tokio::select! {
                _ = flushes.tick() => {
                    self.host.flush();
                    continue;
                }
                _ = ticket.clone() => return Ok(()),
                ended = self.host.ended.wait() => return Err(ended.clone()),
                message = self.inbox.receive() => message?.ok_or(None)?,
            };
            match message {
                (Kind::Cancel(_), _) => _ = ticket.cancel(),
                (Kind::Frame(_) | Kind::Choice(_), _) => {
                    replies.try_send(message).map_err(|_| out_of_turn())?
                }
                (Kind::Task(_), _) if forwarded.has_outcome() => {
                    self.inbox.next = Some(message);
                    return Ok(());
                }
                _ => return Err(out_of_turn()),
            }
        }
    }

    fn local_task(
        &self,
        task: messages::Task,
        mut name: Vec<u8>,
        to: Arc<Forwarded>,
    ) -> Result<Task, End> {
        let messages::Task { id, tier, attempt, wants, fault, .. } = task;
        if task.name_length > name.len() as u64 {
            return Err(bad_message("a task's name is cut short"));
        }
        let (request, options) = (name.split_off(task.name_length as usize), &self.worker.options);
        let most_ns = options.deadline.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
        let most_memory = options.compiler.memory_limit.map(|size| size.as_u64());
        // As in a host's cache, these need a compiler.
        let is_replay =
            wants & (wants::RECORDED_PROFILES | wants::NAMED_REASONS) == wants::RECORDED_PROFILES;
        let is_watched = wants & (wants::DUMPS | wants::DIAGNOSTICS | wants::EXPANSIONS) != 0;
        let cache_use = CacheUse::from_number(task.cache_use)
            .filter(|_| !is_replay && !is_watched && fault == 0);
        Ok(Task::new(String::from_utf8_lossy(&name), request)
            .tier(tier)
            .deadline(lower(task.deadline_ns, most_ns).map(Duration::from_nanos))
            .cpu_limit(lower(task.cpu_limit_ns, None).map(Duration::from_nanos))
            .memory_limit(lower(task.memory_limit, most_memory))
            .cache(cache_use.unwrap_or(CacheUse::Off))
            .cache_salt(task.cache_salt)
            .__forward(Offer { id, attempt, wants, fault, ..Offer::default() }, to))
    }
}

fn never_ran(error: &isojit::Error) -> End {
    match error.kind() {
        ErrorKind::Cancelled => declined(&error.to_string()),
        ErrorKind::Unavailable => end(Cause::FailedStart, &error.to_string()),
        _ => bad_message(&error.to_string()),
    }
}
