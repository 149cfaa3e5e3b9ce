//! The one thread that gets isolates and watches their deaths, output, time and memory. It runs
//! none of the host's code, and ticks only while there is work. Only this file reads the clock for it.

use super::stock::{Held, Role, Stock};
use super::supplier::Supplier;
use super::survey::{Survey, Watching};
use crate::client::state::{Phase, Shared, State};
use crate::panic_message;
use isojit_channel::linux::memory::MemoryGuard;
use isojit_process::{Elapsed, Readable, SLOW_TICK, TICK, Ticker, guard_memory, wait_for};
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

struct Choice<'a> {
    supplier: Box<dyn Supplier>,
    stock: Stock<'a>,
}

/// What the client's state asks of the supervisor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Nothing,
    /// With the index of a choice.
    Supply(usize),
    Closing,
}

pub struct Supervisor<'a> {
    shared: &'a Shared,
    /// The first choice, and then any fall-back.
    choices: Vec<Choice<'a>>,
    ticker: Ticker,
    /// As the client's state had it at the last plan.
    is_ticking: bool,
    memory: MemoryGuard,
    idle_since: Instant,
    /// What the isolates needed at the last tick.
    watching: Watching,
}

fn all_of<'c, 'a>(
    choices: &'c mut [Choice<'a>],
) -> impl Iterator<Item = &'c mut Held> + use<'c, 'a> {
    choices.iter_mut().flat_map(|choice| &mut choice.stock.isolates)
}

impl<'a> Supervisor<'a> {
    pub fn new(shared: &'a Shared, suppliers: Vec<Box<dyn Supplier>>) -> Self {
        let count = suppliers.len();
        let choice = |(index, supplier)| {
            let role = if index == 0 { Role::Serves } else { Role::Unused };
            Choice { supplier, stock: Stock::new(shared, role, index + 1 < count) }
        };
        Self {
            shared,
            choices: suppliers.into_iter().enumerate().map(choice).collect(),
            ticker: Ticker::default(),
            is_ticking: false,
            memory: MemoryGuard::default(),
            idle_since: Instant::now(),
            watching: Watching::None,
        }
    }

    fn isolates(&self) -> impl Iterator<Item = &Held> {
        self.choices.iter().flat_map(|choice| &choice.stock.isolates)
    }

    pub fn run(mut self) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.run_until_closed())) {
            self.shared.change(|state| state.end_with_defect(panic_message(&*panic)));
            for Held { supervised, handle } in all_of(&mut self.choices) {
                supervised.destroy();
                handle.control().stop();
                handle.control().close();
            }
        }
        for Choice { supplier, stock } in &mut self.choices {
            supplier.close(stock);
        }
        if let Some(stage) = self.shared.front_stage.get() {
            stage.close();
        }
        self.shared.change(|state| {
            state.phase = Phase::Closed;
            state.wakeups.dispatchers.extend(0..self.shared.config.isolates);
        });
    }

    fn run_until_closed(&mut self) {
        loop {
            let need = self.shared.change(|state| self.plan(state, Instant::now()));
            for Held { supervised, handle } in all_of(&mut self.choices) {
                supervised.end_if_condemned();
                if handle.is_retired() {
                    supervised.dismiss();
                }
            }
            if self.remove_dead(Instant::now()) {
                continue;
            }
            if need == Need::Closing && self.isolates().next().is_none() {
                return;
            }
            if let Need::Supply(index) = need {
                let Choice { supplier, stock } = &mut self.choices[index];
                let now = Instant::now();
                if let Err(error) = supplier.supply(stock, now) {
                    supplier.failed(stock, &error.to_string(), now);
                }
            }
            self.wait(self.until_due(need, Instant::now()));
            if self.is_ticking {
                let isolates = all_of(&mut self.choices).map(|held| &mut held.supervised);
                guard_memory(&mut self.memory, isolates);
            }
            let now = Instant::now();
            if let Some(elapsed) = self.ticker.tick(now) {
                self.tick(elapsed, now);
            }
        }
    }

    /// Retires the isolates that are not wanted, and sets the pace.
    fn plan(&mut self, state: &mut State, now: Instant) -> Need {
        let is_idle = !state.is_ticking && self.until_idle_exit(now) == Some(Duration::ZERO);
        if state.can_close() || is_idle {
            state.wants_isolates = false;
            state.scheduler.spares.clear();
            for isolate in self.isolates() {
                state.retire(&isolate.handle);
            }
        }
        self.plan_fall_back(state);
        let is_closing = state.can_close();
        let mut need = if is_closing { Need::Closing } else { Need::Nothing };
        for (index, Choice { supplier, stock }) in self.choices.iter_mut().enumerate() {
            if supplier.is_due(stock, state, now) && need == Need::Nothing {
                need = Need::Supply(index);
            }
            state.is_ticking |= supplier.needs_ticks(stock, state, now);
        }
        let has_leaver = self.isolates().any(|it| !it.is_staying() && !it.is_dead());
        state.is_ticking |= has_leaver || matches!(need, Need::Supply(_));
        self.is_ticking = state.is_ticking;
        let slow_tick = (self.watching == Watching::Seldom).then_some(SLOW_TICK);
        self.ticker.set_interval(if self.is_ticking { Some(TICK) } else { slow_tick }, now);
        need
    }

    /// A fall-back serves for as long as the first choice is on trial.
    fn plan_fall_back(&mut self, state: &mut State) {
        let [Choice { stock: first, .. }, Choice { stock: fall_back, .. }] = &mut self.choices[..]
        else {
            return;
        };
        let at_work = first.isolates.iter().filter(|it| it.is_staying() && !it.is_starting());
        fall_back.kept_elsewhere = at_work.count();
        if first.role == Role::Serves {
            fall_back.role = Role::Unused;
        } else if fall_back.role == Role::Unused {
            fall_back.role = Role::Serves;
        }
        // One that has begun to wind down takes no more tasks, so it goes even if the fall-back is back.
        for Held { handle, .. } in &fall_back.isolates {
            if fall_back.role == Role::Unused || handle.is_winding_down() {
                state.wind_down(handle);
            }
        }
    }

    /// `None` if isolates are not to be let go, as one is inside a task. A lender takes its own back.
    fn until_idle_exit(&self, now: Instant) -> Option<Duration> {
        let timeout = self.shared.config.idle_timeout?;
        let has_borrowed = self.isolates().any(|it| it.handle.source().is_borrowed());
        let may_go = self.watching == Watching::None && !has_borrowed;
        may_go.then(|| timeout.saturating_sub(now - self.idle_since))
    }

    /// How long it may sleep.
    fn until_due(&self, need: Need, now: Instant) -> Option<Duration> {
        // It may lack more than one.
        if let Need::Supply(_) = need {
            return Some(Duration::ZERO);
        }
        let own_matter = match self.isolates().next() {
            _ if self.is_ticking => Some(self.memory.until_look()),
            Some(_) => self.until_idle_exit(now),
            None => None,
        };
        let looks = self.choices.iter().filter_map(|choice| choice.supplier.next_look());
        let looks = looks.map(|look| look.saturating_duration_since(now));
        looks.chain(own_matter).chain(self.ticker.until_due(now)).min()
    }

    /// Sleeps until something happens, and takes note of it.
    fn wait(&mut self, timeout: Option<Duration>) {
        let shared = self.shared;
        let mut others = vec![Some(shared.supervisor.as_fd())];
        others.extend(self.choices.iter().map(|choice| choice.supplier.descriptor()));
        let ready = wait_for(self.isolates().map(|held| &held.supervised), &others, timeout);
        if ready.others[0] {
            shared.supervisor.clear();
        }
        let of_first = self.choices[0].stock.isolates.len();
        for (index, meaning) in ready.isolates {
            let (choice, index) = if index < of_first { (0, index) } else { (1, index - of_first) };
            let stock = &mut self.choices[choice].stock;
            let isolate = &mut stock.isolates[index].supervised;
            match meaning {
                Readable::Output => isolate.read_output(|bytes| shared.pass_on_output(bytes)),
                Readable::Message => stock.read_hello(index),
                Readable::WrappedDeath => isolate.note_wrapped_death(),
                Readable::Death => isolate.note_death(),
            }
        }
        let now = Instant::now();
        for (Choice { supplier, stock }, &is_readable) in
            self.choices.iter_mut().zip(&ready.others[1..])
        {
            supplier.look(stock, is_readable, now);
        }
    }

    /// Says whether there were any.
    fn remove_dead(&mut self, now: Instant) -> bool {
        let mut any = false;
        for Choice { supplier, stock } in &mut self.choices {
            while let Some(dead) = stock.remove_dead(now) {
                any = true;
                let cause = match dead.is_starting() {
                    _ if dead.handle.is_retired() => None,
                    true => Some(dead.handle.fate.why_it_failed_to_start()),
                    false => dead.handle.source().outage(&dead.handle),
                };
                if let Some(cause) = cause {
                    supplier.failed(stock, &cause, now);
                }
            }
        }
        any
    }

    fn tick(&mut self, elapsed: Elapsed, now: Instant) {
        for isolate in all_of(&mut self.choices) {
            isolate.supervised.pass_time(elapsed);
        }
        for Choice { supplier, stock } in &mut self.choices {
            supplier.tick(stock, elapsed, now);
        }
        let staying = all_of(&mut self.choices).filter(|it| it.is_staying() && !it.is_starting());
        let survey = Survey::take(self.shared, staying.collect(), elapsed);
        let only_waits = survey.only_waits;
        self.watching = survey.watching;
        let all_are_settled = self.isolates().all(|it| !it.is_starting() && it.is_staying());
        let config = &*self.shared.config;
        let callbacks_are_due = self.shared.change(|state| {
            let has_findings = survey.apply(state, config);
            // In manual dispatch, a task that waits for the next poll needs nothing until then.
            let can_go_on = !config.manual || state.host_is_dispatching || state.outage.is_some();
            let is_running = state.scheduler.isolates.iter().any(|it| it.running.is_some());
            let is_busy = std::mem::take(&mut state.had_work)
                || has_findings
                || self.watching == Watching::EveryTick
                || state.unresolved > 0 && can_go_on && (is_running || !only_waits);
            if is_busy {
                self.idle_since = now;
            }
            state.is_ticking = is_busy || !all_are_settled;
            state.pending.are_due()
        });
        if callbacks_are_due {
            self.shared.wake_any_dispatcher();
        }
    }
}
