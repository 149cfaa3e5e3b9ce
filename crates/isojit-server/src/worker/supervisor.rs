//! The one thread that watches a worker's isolates: their starts, deaths, output, time and memory. It never
//! waits for a host, and ticks only while there is work.

use super::isolate::Isolate;
use crossbeam_channel::{Receiver, Sender, unbounded};
use isojit_channel::Notifier;
use isojit_channel::linux::memory::MemoryGuard;
use isojit_process::{
    Activity, Elapsed, Life, Readable, Signs, Supervised, TICK, Ticker, guard_memory, wait_for,
};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub struct Watched {
    pub supervised: Supervised,
    pub isolate: Arc<Isolate>,
    /// What it must say it is, if that is known.
    pub identity: Option<String>,
}

/// How other threads reach it.
pub struct Supervisor {
    arrivals: Sender<Watched>,
    notifier: Notifier,
    /// Since the last tick, an isolate has been given a task.
    had_work: AtomicBool,
}

impl Supervisor {
    /// An isolate exits after `idle_timeout` without a task.
    pub fn start(idle_timeout: Duration) -> io::Result<Arc<Self>> {
        let (arrivals, arrived) = unbounded();
        let shared =
            Arc::new(Self { arrivals, notifier: Notifier::new()?, had_work: false.into() });
        let thread = Thread {
            shared: shared.clone(),
            arrived,
            idle_timeout,
            watched: Vec::new(),
            ticker: Ticker::default(),
            memory: MemoryGuard::default(),
            is_busy: false,
        };
        std::thread::Builder::new().name("isojit-watch".into()).spawn(move || thread.run())?;
        Ok(shared)
    }

    pub fn watch(&self, isolate: Watched) {
        assert!(self.arrivals.send(isolate).is_ok(), "its thread lasts as long as the process");
        self.wake();
    }

    /// Call it after an offer.
    pub fn note_work(&self) {
        // AcqRel pairs with the swap in `tick`: the tick that clears this sees the offer.
        if !self.had_work.swap(true, Ordering::AcqRel) {
            self.wake();
        }
    }

    /// Call it after a verdict.
    pub fn wake(&self) {
        self.notifier.notify();
    }

    /// Has an isolate exit.
    pub fn dismiss(&self, isolate: &Isolate) {
        isolate.doing.lock().is_dismissed = true;
        self.wake();
    }
}

struct Thread {
    shared: Arc<Supervisor>,
    arrived: Receiver<Watched>,
    idle_timeout: Duration,
    watched: Vec<Watched>,
    ticker: Ticker,
    memory: MemoryGuard,
    /// An isolate was at work at the last tick.
    is_busy: bool,
}

impl Thread {
    fn run(mut self) {
        loop {
            self.watched.extend(self.arrived.try_iter());
            let now = Instant::now();
            let until_idle = self.end_what_is_due(now);
            // Relaxed: whoever sets it wakes this thread.
            let must_tick = self.is_busy
                || self.shared.had_work.load(Ordering::Relaxed)
                || self.watched.iter().any(|it| it.supervised.life() != Life::Up);
            self.ticker.set_interval(must_tick.then_some(TICK), now);
            let until_tick =
                self.ticker.until_due(now).map(|time| time.min(self.memory.until_look()));
            self.wait(until_tick.or(until_idle));
            if must_tick {
                guard_memory(
                    &mut self.memory,
                    self.watched.iter_mut().map(|it| &mut it.supervised),
                );
            }
            if let Some(elapsed) = self.ticker.tick(Instant::now()) {
                self.tick(elapsed);
            }
        }
    }

    /// Gives the time until the next isolate has been idle for long enough.
    fn end_what_is_due(&mut self, now: Instant) -> Option<Duration> {
        let mut idle_for = Vec::new();
        for Watched { supervised, isolate, .. } in &mut self.watched {
            supervised.end_if_condemned();
            let mut doing = isolate.doing.lock();
            if let (Some(since), Life::Up) = (doing.idle_since, supervised.life()) {
                doing.is_dismissed |= now - since >= self.idle_timeout;
                idle_for.push(now - since);
            }
            if doing.is_dismissed && supervised.life().is_staying() {
                isolate.control.stop();
                supervised.dismiss();
            }
        }
        idle_for.into_iter().max().map(|time| self.idle_timeout.saturating_sub(time))
    }

    fn wait(&mut self, timeout: Option<Duration>) {
        let notifier = &self.shared.notifier;
        let ready = wait_for(
            self.watched.iter().map(|it| &it.supervised),
            &[Some(notifier.as_fd())],
            timeout,
        );
        if ready.others[0] {
            notifier.clear();
        }
        for (index, meaning) in ready.isolates {
            let Watched { supervised, isolate, identity } = &mut self.watched[index];
            match meaning {
                Readable::Output => supervised.read_output(|bytes| isolate.take_output(bytes)),
                Readable::Message => {
                    if let Some(introduction) = supervised.read_hello(identity.as_deref()) {
                        supervised.come_up();
                        isolate.introduction.get_or_init(|| introduction);
                        isolate.poller.wake();
                    }
                }
                Readable::WrappedDeath => supervised.note_wrapped_death(),
                Readable::Death => supervised.note_death(),
            }
        }
        let is_dead = |it: &mut Watched| it.supervised.life() == Life::Dead;
        for Watched { mut supervised, isolate, .. } in self.watched.extract_if(.., is_dead) {
            supervised.reap(|bytes| isolate.take_output(bytes));
            isolate.control.close();
            isolate.poller.wake();
            isolate.warn_if_lost();
        }
    }

    fn tick(&mut self, elapsed: Elapsed) {
        // AcqRel: as in `note_work`.
        self.is_busy = self.shared.had_work.swap(false, Ordering::AcqRel);
        for Watched { supervised, isolate, .. } in &mut self.watched {
            supervised.pass_time(elapsed);
            if supervised.life() != Life::Up {
                continue;
            }
            let activity = isolate.follow_stream();
            self.is_busy |= !matches!(activity, Activity::Idle);
            // Relaxed: a sample, which orders nothing.
            let signs =
                Signs::of(&isolate.control, isolate.is_held_up.load(Ordering::Relaxed), false);
            let verdict = supervised.charge(activity, signs, elapsed);
            if let Some(sample) = supervised.meter().sample() {
                isolate.doing.lock().sample = Some(sample);
            }
            if let Some(verdict) = verdict {
                isolate.condemn(verdict, activity);
            }
            // Posted events wake nobody, so this is what bounds their delay.
            if isolate.control.has_unread() {
                isolate.poller.wake();
            }
        }
    }
}
