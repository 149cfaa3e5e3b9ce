//! Keeping a client supplied with isolates of its own.

use super::isolates::Isolates;
use super::launch::Launcher;
use super::supervised::SupervisedIsolate;
use crate::client::state::{Outage, State};
use isojit_protocol::BackOff;
use std::time::Instant;

struct Source {
    launcher: Launcher,
    back_off: BackOff,
}

pub struct Starts {
    /// The first choice, and then any fall-back.
    sources: Vec<Source>,
    /// The first choice has failed to start, and the fall-back takes its place.
    is_falling_back: bool,
}

impl Starts {
    /// `None` if there is no launcher.
    pub fn new(launchers: Vec<Launcher>) -> Option<Self> {
        let source = |launcher| Source { launcher, back_off: BackOff::default() };
        let sources: Vec<_> = launchers.into_iter().map(source).collect();
        (!sources.is_empty()).then_some(Self { sources, is_falling_back: false })
    }

    /// Whether it still has a use for an isolate that it has started.
    pub fn keeps(&self, isolate: &SupervisedIsolate) -> bool {
        self.is_falling_back || !isolate.is_fall_back
    }

    /// If a start is due, whether it is the fall-back's.
    pub fn due(&self, isolates: &Isolates<'_>, state: &State) -> Option<bool> {
        let config = &isolates.shared.config;
        let is_a_try =
            |it: &SupervisedIsolate| self.is_falling_back && !it.is_fall_back && !it.is_up();
        let counted = || isolates.own().filter(|it| self.keeps(it) && !is_a_try(it));
        let staying = counted().filter(|isolate| isolate.is_staying()).count();
        // During an outage, only a waiting task is worth a try, and one try at a time.
        let may_try = |outage: &Outage| {
            counted().all(SupervisedIsolate::is_up)
                && state.scheduler.waiting() > state.scheduler.held.len()
                && Instant::now() >= outage.retry_at
        };
        if !state.wants_isolates {
            None
        } else if staying < config.isolates + usize::from(config.spare)
            && state.outage.as_ref().is_none_or(may_try)
        {
            Some(self.is_falling_back)
        } else {
            let tries_the_first_choice = self.is_falling_back
                && (state.had_work || state.tasks_for_isolates() > 0)
                && self.sources[0].back_off.left().is_none()
                && !isolates.own().any(is_a_try);
            tries_the_first_choice.then_some(false)
        }
    }

    pub fn start_one(&mut self, isolates: &mut Isolates<'_>, is_fall_back: bool) {
        match self.sources[usize::from(is_fall_back)].launcher.launch() {
            Ok((handle, runs_in)) => {
                let mut isolate = SupervisedIsolate::new(handle, runs_in);
                isolate.is_fall_back = is_fall_back;
                isolates.all.push(isolate);
            }
            Err(error) => self.failed(isolates, is_fall_back, &error.to_string()),
        }
    }

    pub fn failed(&mut self, isolates: &Isolates<'_>, is_fall_back: bool, cause: &str) {
        let has_another = !is_fall_back && self.sources.len() > 1;
        let Source { launcher, back_off } = &mut self.sources[usize::from(is_fall_back)];
        launcher.forget_file();
        let (message, retry_at) =
            (format!("cannot start the isolate {}: {cause}", launcher.name), back_off.fail());
        if !has_another {
            isolates.report_outage(message, retry_at);
        } else if !std::mem::replace(&mut self.is_falling_back, true) {
            let message = format!("{message}; the fall-back takes over meanwhile");
            isolates.shared.change(|state| state.warn(message));
        }
    }

    pub fn read_hello(&mut self, isolates: &mut Isolates<'_>, at: usize) {
        let (isolate, shared) = (&mut isolates.all[at], isolates.shared);
        let Some(introduction) = isolate.read_hello(&mut isolates.identity, &shared.config) else {
            return;
        };
        let handle = isolate.handle.clone();
        self.sources[usize::from(isolate.is_fall_back)].back_off = BackOff::default();
        self.is_falling_back &= isolate.is_fall_back;
        shared.warn_later(shared.cache.as_ref().and_then(|cache| cache.check_isolate()));
        shared.change(|state| {
            state.count_new(&introduction, &shared.config);
            state.outage = None;
            state.scheduler.spares.push(handle);
        });
    }
}
