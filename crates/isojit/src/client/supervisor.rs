//! The one thread that starts isolates and watches their deaths, output, time and memory. It runs
//! none of the host's code, and ticks only while there is work.

use super::doorway::Doorway;
use super::launch::Launcher;
use super::notes::Note;
use super::shared::{Outage, Phase, Shared, State};
use super::ward::{Sign, Ward};
use super::{DequeueReason, LogLevel};
use isojit_channel::wait_readable;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(10);
const FIRST_BACK_OFF: Duration = Duration::from_millis(50);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);

pub(super) struct Supervisor<'a> {
    shared: &'a Shared,
    launcher: Launcher,
    identity: Option<String>,
    wards: Vec<Ward>,
    back_off: Duration,
    /// `None` while it does not tick.
    last_tick: Option<Instant>,
    idle_since: Instant,
}

impl<'a> Supervisor<'a> {
    pub fn new(shared: &'a Shared, launcher: Launcher) -> Self {
        let identity = shared.config.identity.clone();
        Self {
            shared,
            launcher,
            identity,
            wards: Vec::new(),
            back_off: FIRST_BACK_OFF,
            last_tick: None,
            idle_since: Instant::now(),
        }
    }

    pub fn run(mut self) {
        loop {
            let (closing, missing) = self.shared.change(|state| self.plan(state));
            for ward in &mut self.wards {
                // One that is still starting has no state worth an orderly exit.
                if ward.link.is_condemned() || ward.link.is_retired() && !ward.up {
                    ward.kill();
                }
            }
            if self.bury_dead() {
                continue;
            }
            if closing && self.wards.is_empty() {
                break;
            }
            if missing {
                self.start_one();
            }
            self.watch(missing);
            if self.last_tick.is_some_and(|last| last.elapsed() >= TICK) {
                self.tick();
            }
        }
        self.shared.change(|state| state.phase = Phase::Closed);
        self.shared.doorways.iter().for_each(Doorway::knock);
    }

    /// Retires isolates that are not wanted. Says whether the client is closing down, and whether
    /// to start an isolate.
    fn plan(&mut self, state: &mut State) -> (bool, bool) {
        let config = &self.shared.config;
        let closing = state.phase == Phase::Closing && state.unresolved == 0;
        let idle = !state.ticking
            && config.idle_timeout.is_some_and(|timeout| self.idle_since.elapsed() >= timeout);
        if closing || idle {
            state.demand = false;
            state.scheduler.ready.clear();
            self.wards.iter().for_each(|ward| ward.link.retire());
        }
        let staying = self.wards.iter().filter(|ward| ward.is_staying()).count();
        let starting = self.wards.iter().any(|ward| !ward.up);
        // During an outage, only a waiting task is worth a try, and one try at a time.
        let may_try = |outage: &Outage| {
            !starting && state.scheduler.waiting() > 0 && Instant::now() >= outage.retry_at
        };
        let missing = state.demand
            && staying < config.isolates + usize::from(config.spare)
            && state.outage.as_ref().is_none_or(may_try);
        state.ticking |= missing || staying < self.wards.len();
        if state.ticking {
            self.last_tick.get_or_insert_with(Instant::now);
        }
        (closing, missing)
    }

    fn start_one(&mut self) {
        match self.launcher.launch() {
            Ok((link, body)) => self.wards.push(Ward::new(link, body)),
            Err(error) => self.start_failed(&error.to_string()),
        }
    }

    fn start_failed(&mut self, cause: &str) {
        let message = format!("cannot start the isolate {}: {cause}", self.launcher.name);
        self.launcher.forget_file();
        let retry_at = Instant::now() + self.back_off;
        self.back_off = (self.back_off * 2).min(LONGEST_BACK_OFF);
        let hopeless = !self.wards.iter().any(Ward::is_staying);
        self.shared.change(|state| {
            state.scheduler.notes.push(Note::Log(LogLevel::Warning, message.clone()));
            state.scheduler.dequeue_retries(DequeueReason::Unavailable, &message);
            if hopeless {
                state.scheduler.dequeue_all(DequeueReason::Unavailable, &message);
            }
            state.outage = Some(Outage { message, retry_at });
        });
    }

    /// Sleeps until something happens, and takes note of it.
    fn watch(&mut self, hurry: bool) {
        let idle_exit = self.shared.config.idle_timeout.filter(|_| !self.wards.is_empty());
        let timeout = match self.last_tick {
            _ if hurry => Some(Duration::ZERO),
            Some(last) => Some(TICK.saturating_sub(last.elapsed())),
            None => idle_exit.map(|timeout| timeout.saturating_sub(self.idle_since.elapsed())),
        };
        let wards = self.wards.iter().enumerate();
        let (signs, mut fds): (Vec<_>, Vec<_>) = wards
            .flat_map(|(index, ward)| ward.signs().map(move |(sign, fd)| ((index, sign), fd)))
            .unzip();
        fds.push(self.shared.supervisor.as_fd());
        let ready = wait_readable(&fds, timeout);
        if ready[signs.len()] {
            self.shared.supervisor.silence();
        }
        for ((index, sign), _) in signs.into_iter().zip(ready).filter(|(_, ready)| *ready) {
            let ward = &mut self.wards[index];
            match sign {
                Sign::Output => ward.read_output(self.shared),
                Sign::Death => ward.dead = true,
                Sign::Hello if ward.read_hello(&mut self.identity) => {
                    self.back_off = FIRST_BACK_OFF;
                    self.shared.change(|state| {
                        state.outage = None;
                        state.isolates_started += 1;
                        state.scheduler.ready.push(ward.link.clone());
                    });
                    self.shared.change(|state| state.scheduler.refill(&self.shared.config));
                }
                Sign::Hello => {}
            }
        }
    }

    /// Says whether there were any.
    fn bury_dead(&mut self) -> bool {
        let dead: Vec<Ward> = self.wards.extract_if(.., |ward| ward.dead).collect();
        let any = !dead.is_empty();
        for mut ward in dead {
            ward.reap(self.shared);
            let link = &ward.link;
            if ward.up {
                self.shared.change(|state| {
                    // A lane's dispatcher buries its isolate, once it has heard it out.
                    if let Some(lane) = state.scheduler.lane_of(link) {
                        self.shared.doorways[lane].knock();
                    } else if state
                        .scheduler
                        .ready
                        .extract_if(.., |ready| Arc::ptr_eq(ready, link))
                        .count()
                        > 0
                    {
                        state.count_death(link, false);
                    }
                });
            } else if !link.is_retired() {
                let mut cause = ward
                    .refusal
                    .unwrap_or_else(|| format!("it {} before the handshake", link.ending()));
                if let Some(output) = link.output_tail().filter(|output| !output.is_empty()) {
                    cause += &format!("\nits output:\n{}", output.trim_end());
                }
                self.start_failed(&cause);
            }
        }
        any
    }

    fn tick(&mut self) {
        let (shared, config) = (self.shared, &self.shared.config);
        // A long gap means that this process was stopped or starved, and likely the isolate too.
        let charge = self
            .last_tick
            .replace(Instant::now())
            .map_or(TICK, |last| last.elapsed().min(2 * TICK));
        self.wards.iter().for_each(Ward::insist);
        for ward in self.wards.iter_mut().filter(|ward| !ward.up || ward.link.is_retired()) {
            ward.waited += charge;
            if !ward.up && ward.waited >= config.start_timeout {
                ward.refuse(format!(
                    "it did not answer the handshake within {:?}",
                    config.start_timeout
                ));
            } else if ward.up && ward.waited >= config.grace {
                ward.kill();
            }
        }
        let settled = self.wards.iter().all(|ward| ward.up && ward.is_staying());
        let (ticking, notes_due) = shared.change(|state| {
            for ward in self.wards.iter_mut().filter(|ward| ward.is_staying()) {
                let Some(lane) = state.scheduler.lane_of(&ward.link) else { continue };
                ward.meter_tick(state, lane, charge, config);
                // Posted events wake nobody, so this is what bounds their delay.
                if ward.link.control.has_unread() {
                    shared.doorways[lane].knock();
                }
            }
            let busy = std::mem::take(&mut state.had_work) || state.unresolved > 0;
            if busy {
                self.idle_since = Instant::now();
            }
            state.ticking = busy || !settled;
            (state.ticking, state.scheduler.notes.are_due())
        });
        if notes_due {
            shared.knock_for_notes();
        }
        if !ticking {
            self.last_tick = None;
        }
    }
}
