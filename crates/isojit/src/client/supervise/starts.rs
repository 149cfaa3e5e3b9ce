//! Keeping a client supplied with isolates of its own.

use super::isolates::Isolates;
use super::launch::Launcher;
use super::supervised::SupervisedIsolate;
use crate::client::state::{Outage, State};
use isojit_protocol::BackOff;
use std::time::Instant;

pub struct Starts {
    launcher: Launcher,
    back_off: BackOff,
}

impl Starts {
    pub fn new(launcher: Launcher) -> Self {
        Self { launcher, back_off: BackOff::default() }
    }

    pub fn is_one_due(isolates: &Isolates<'_>, state: &State) -> bool {
        let config = &isolates.shared.config;
        let staying = isolates.own().filter(|isolate| isolate.is_staying()).count();
        let one_is_starting = isolates.own().any(|isolate| !isolate.is_up());
        // During an outage, only a waiting task is worth a try, and one try at a time.
        let may_try = |outage: &Outage| {
            !one_is_starting
                && state.scheduler.waiting() > state.scheduler.held.len()
                && Instant::now() >= outage.retry_at
        };
        state.wants_isolates
            && staying < config.isolates + usize::from(config.spare)
            && state.outage.as_ref().is_none_or(may_try)
    }

    pub fn start_one(&mut self, isolates: &mut Isolates<'_>) {
        match self.launcher.launch() {
            Ok((handle, runs_in)) => isolates.all.push(SupervisedIsolate::new(handle, runs_in)),
            Err(error) => self.failed(isolates, &error.to_string()),
        }
    }

    pub fn failed(&mut self, isolates: &Isolates<'_>, cause: &str) {
        self.launcher.forget_file();
        let message = format!("cannot start the isolate {}: {cause}", self.launcher.name);
        isolates.report_outage(message, self.back_off.fail());
    }

    pub fn read_hello(&mut self, isolates: &mut Isolates<'_>, at: usize) {
        let (isolate, shared) = (&mut isolates.all[at], isolates.shared);
        let Some(introduction) = isolate.read_hello(&mut isolates.identity, &shared.config) else {
            return;
        };
        let handle = isolate.handle.clone();
        self.back_off = BackOff::default();
        let folder = isolate.gauges.as_ref().map(|gauges| gauges.folder);
        shared.warn_later(shared.cache.as_ref().and_then(|cache| cache.check_isolate(folder)));
        shared.change(|state| {
            state.count_new(&introduction, &shared.config);
            state.outage = None;
            state.scheduler.spares.push(handle);
        });
    }
}
