//! A runtime that submits, cancels and listens at random, and holds each task to its script.

use super::clients::{Kind, Place};
use super::script::{self, Ending};
use super::{Tally, count};
use fastrand::Rng;
use isojit::{
    Client, ClientHandle, Code, Compilable, Compilation, Error, ErrorKind, Event, EventKind,
    FailureKind, Interest, Listener, NameForm, Refusal, Task, Ticket,
};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A task that has not ended after this is lost.
const PATIENCE: Duration = Duration::from_secs(120);
/// Most tasks of a client with a cache are among so many.
const RECURRING_SEEDS: u64 = 8192;

/// What happened to one task.
#[derive(Default)]
struct Ledger {
    seed: u64,
    lent: OnceLock<ClientHandle>,
    starts: AtomicU64,
    /// By attempt.
    check_ins: [AtomicU64; 2],
    installs: AtomicU64,
    last_events: AtomicU64,
    wrong_values: AtomicU64,
}

impl Ledger {
    fn expect(&self, is_right: bool) {
        if !is_right {
            count(&self.wrong_values);
        }
    }
}

impl Compilable for Ledger {
    fn query(
        &self,
        compilation: &Compilation<'_>,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        if let Some(&handle) = self.lent.get() {
            let lent = compilation.resolve::<Arc<Ledger>>(handle)?;
            self.expect(lent.seed == self.seed);
            compilation.lend(Arc::clone(&lent));
        }
        if kind == script::CHECK_IN {
            count(&self.check_ins[compilation.attempt() as usize - 1]);
        }
        Ok(script::answer(question))
    }

    fn install(&self, _: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        count(&self.installs);
        self.expect(script::is_code(self.seed, code));
        Ok(())
    }
}

/// Hears every task, and holds none up.
pub struct Bookkeeper;

impl Listener for Bookkeeper {
    fn interest(&self) -> Interest {
        use EventKind::*;
        Interest::only(&[Started, Dequeued, Success, Failure]).counts_only()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let ledger = compilation.compilable::<Ledger>().expect("every task has one");
        match event {
            Event::Started { .. } => count(&ledger.starts),
            Event::Failure { will_retry: true, .. } => {}
            _ => count(&ledger.last_events),
        }
    }
}

/// Asks for lazy values, and is at times slow or panics.
fn pry(compilation: &Compilation<'_>, event: &Event<'_>) {
    let ledger = compilation.compilable::<Ledger>().expect("every task has one");
    if let Event::TierFinished { graph: Some(graph), .. }
    | Event::Success { graph: Some(graph), .. } = event
    {
        ledger.expect(match graph.node_types(NameForm::Simple) {
            Ok(types) => types == [script::node_type(ledger.seed)],
            Err(error) => !error.to_string().contains("damaged"),
        });
    }
    match Rng::with_seed(ledger.seed.wrapping_add(event.kind() as u64)).u32(..1000) {
        0 => std::thread::sleep(Duration::from_millis(2)),
        1..10 => std::panic::resume_unwind(Box::new("as planned")),
        _ => {}
    }
}

/// An isolate that starts during a shortage inherits the limit on descriptors.
fn is_shortage(error: &Error) -> bool {
    ["the host has no", "Too many open files"].iter().any(|it| error.to_string().contains(it))
}

struct Submitted {
    ticket: Ticket,
    ledger: Arc<Ledger>,
    cancelled: bool,
}

/// Submits some tasks, meddles with them, and waits for them.
pub fn run_batch(client: &Client, kind: Kind, random: &mut Rng, tally: &Tally) {
    let mut batch: Vec<Submitted> = Vec::new();
    for _ in 0..1 << random.u32(..9) {
        let recurs = kind.has_cache && random.u32(..8) != 0;
        let seed = random.u64(..if recurs { RECURRING_SEEDS } else { u64::MAX });
        let ledger = Arc::new(Ledger { seed, ..Ledger::default() });
        let mut task = Task::new(seed.to_string(), script::request(seed))
            .tier(std::process::id())
            .compilable(ledger.clone());
        // A task that lends is not cached.
        if !kind.has_cache {
            let _ = ledger.lent.set(task.lend(ledger.clone()));
        }
        task = match random.u32(..32) {
            0 => task.listener(pry),
            1 => task.priority(random.i32(-2..3)),
            _ => task,
        };
        match client.submit(task) {
            Ok(ticket) => batch.push(Submitted { ticket, ledger, cancelled: false }),
            // The queue is full, or starts are backing off.
            Err(_) => std::thread::sleep(Duration::from_millis(1)),
        }
        match (random.u32(..64), random.choice(&mut batch)) {
            (0, Some(earlier)) if seed.is_multiple_of(16) => {
                earlier.cancelled |= earlier.ticket.cancel_now()
            }
            (0, Some(earlier)) => earlier.cancelled |= earlier.ticket.cancel(),
            (1, Some(earlier)) => _ = earlier.ticket.set_priority(random.i32(-2..3)),
            _ => {}
        }
    }
    for submitted in batch {
        submitted.settle(kind, tally);
    }
}

/// Runs some tasks one at a time, with nothing of the host's attached but at times a callback.
pub fn run_unwatched(client: &Client, kind: Kind, random: &mut Rng, tally: &Tally) {
    for _ in 0..64 {
        let (seed, (sender, called)) = (random.u64(..), std::sync::mpsc::channel());
        let Ok(ticket) = client.submit(Task::new(seed.to_string(), script::request(seed))) else {
            return std::thread::sleep(Duration::from_millis(1));
        };
        let has_callback = random.u32(..8) == 0;
        if has_callback {
            ticket.on_resolved(move |_| _ = sender.send(()));
        }
        let outcome = ticket.wait_timeout(PATIENCE);
        let is_right = match &outcome {
            Ok(code) => script::is_code(seed, code),
            Err(error) => {
                error.to_string().contains("does not answer") || may_end_with(error, seed, false)
            }
        };
        let is_lost =
            ticket.check().is_none() || has_callback && called.recv_timeout(PATIENCE).is_err();
        for (counter, name, applies) in [
            (&tally.lost, "lost", is_lost),
            (&tally.wrong_results, "wrong", kind.is_clean && !is_right),
        ] {
            if applies {
                count(counter);
                eprintln!("the unwatched task of seed {seed} is {name}: {outcome:?}");
            }
        }
        if outcome.as_ref().err().is_none_or(|error| error.failure().is_some()) {
            count(&tally.compilations);
            count(&tally.unwatched);
        }
        if outcome.is_ok() {
            count(&tally.successes);
        }
    }
}

impl Submitted {
    fn settle(self, Kind { is_clean, has_cache, place, .. }: Kind, tally: &Tally) {
        let (outcome, ledger) = (self.ticket.wait_timeout(PATIENCE), &self.ledger);
        // Relaxed: the ticket has published them.
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        let (last_events, installs) = (read(&ledger.last_events), read(&ledger.installs));
        // A lookup asks again what an entry's compiler asked.
        let ran_twice =
            is_clean && !has_cache && ledger.check_ins.iter().any(|check_ins| read(check_ins) > 1);
        let is_damaged = read(&ledger.wrong_values) > 0
            || outcome
                .as_ref()
                .is_err_and(|error| !may_end_with(error, ledger.seed, self.cancelled));
        let breaks_a_promise =
            outcome.is_ok() != (installs > 0) || self.cancelled && outcome.is_ok();
        for (counter, name, applies) in [
            (&tally.lost, "lost", last_events == 0 || self.ticket.check().is_none()),
            (&tally.duplicated, "duplicated", last_events.max(installs) > 1 || ran_twice),
            (&tally.leaked_handles, "leaked", Arc::strong_count(ledger) > 1),
            (&tally.wrong_results, "wrong", breaks_a_promise || is_clean && is_damaged),
        ] {
            if applies {
                count(counter);
                eprintln!("the task of seed {} ({place:?}) is {name}: {outcome:?}", ledger.seed);
            }
        }
        if self.ticket.summary().is_some_and(|it| it.is_cached()) {
            count(&tally.hits);
        } else if read(&ledger.starts) > 0 {
            count(&tally.compilations);
            match place {
                Place::Pool => count(&tally.pooled),
                Place::Cluster => count(&tally.remote),
                Place::Own | Place::Wrapped(_) => {}
            }
        }
        if outcome.is_ok() {
            count(&tally.successes);
        }
        if outcome.is_err_and(|error| is_shortage(&error)) {
            count(&tally.failed_for_shortage);
        }
    }
}

/// Without scribbles, a failure must be in the script, or be the soak's own doing.
fn may_end_with(error: &Error, seed: u64, is_cancelled: bool) -> bool {
    let Some(failure) = error.failure() else {
        return error.kind() == ErrorKind::Unavailable || is_cancelled;
    };
    match failure.kind() {
        // A wrapper passes the signal on in its own way.
        FailureKind::Crashed => {
            ["SIGKILL", "status 137", "the pool has ended", "stopped answering", "worker was lost"]
                .iter()
                .any(|it| failure.reason().contains(it))
        }
        FailureKind::TimedOut => true,
        FailureKind::Cancelled => is_cancelled,
        FailureKind::Protocol => false,
        _ if is_shortage(error)
            || ["the pool took", "the worker took"]
                .iter()
                .any(|it| failure.reason().contains(it)) =>
        {
            true
        }
        _ => match script::ending(seed) {
            Ending::Code => false,
            Ending::Oversized => failure.reason().contains("over the message limit"),
            Ending::LongReason => failure.reason().len() == 64 << 10,
            _ => failure.reason().ends_with("as planned"),
        },
    }
}
