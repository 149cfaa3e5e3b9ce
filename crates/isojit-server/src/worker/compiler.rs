//! A compiler with one host's settings: an isolate, and whichever replace it. These calls block.

use super::cache::{Cache, Keyed};
use super::ends::{declined, failed_start};
use super::isolate::{Isolate, Stop};
use super::supervisor::{Supervisor, Watched};
use isojit_cache::Inputs;
use isojit_channel::linux::reads::Access;
use isojit_channel::{ClientEnd, Poller};
use isojit_dump::Escaped;
use isojit_process::{Command, IsolateSpec, Launched, Launcher, Purpose, StartWarnings};
use isojit_protocol::introduction::Introduction;
use isojit_server::messages::End;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// An isolate, and what only the thread of its task uses.
pub struct Connected {
    pub isolate: Arc<Isolate>,
    pub end: ClientEnd,
    pub inputs: Inputs,
    /// What it has read in jobs. Hosts take turns, so each must hear of all.
    pub read_in_jobs: Vec<Access>,
    pub has_worked: bool,
    /// It has been seen to be up.
    is_checked: bool,
}

pub struct Compiler {
    pub spec: Arc<IsolateSpec>,
    pub supervisor: Arc<Supervisor>,
    pub cache: Option<Arc<Keyed>>,
    pub connected: Option<Connected>,
    /// What its first isolate has said. Later ones must have that identity.
    pub introduction: Option<Introduction>,
    launcher: Launcher,
    poller: Arc<Poller>,
    warnings: StartWarnings,
}

impl Compiler {
    /// It starts nothing yet.
    pub fn new(
        command: &Command,
        spec: Arc<IsolateSpec>,
        supervisor: Arc<Supervisor>,
        cache: Option<&Arc<Cache>>,
    ) -> Result<Self, End> {
        let mut launcher = Launcher::new(command, &spec).map_err(failed_start)?;
        launcher.find_file().map_err(failed_start)?;
        let cache = cache.map(|cache| Keyed::new(cache, &spec, launcher.program()));
        Ok(Self {
            cache: cache.transpose().map_err(failed_start)?.map(Arc::new),
            poller: Poller::new().map_err(failed_start)?.into(),
            spec,
            supervisor,
            connected: None,
            introduction: None,
            launcher,
            warnings: StartWarnings::default(),
        })
    }

    /// For one task.
    pub fn stop(&self) -> Arc<Stop> {
        Stop::new(self.poller.clone()).into()
    }

    /// Waits until it has an isolate that is up, and starts one if need be.
    pub fn await_isolate(&mut self, purpose: Purpose<'_>, stop: &Stop) -> Result<(), End> {
        if self.connected.as_ref().is_some_and(|it| !it.isolate.is_in_service()) {
            self.dismiss();
        }
        if self.connected.is_none() {
            let launched = self.launch(purpose);
            self.connected = Some(
                launched.map_err(|error| failed_start(self.launcher.failed(&error.to_string())))?,
            );
        }
        let Connected { isolate, is_checked, .. } = self.connected.as_mut().expect("just made");
        let introduction = loop {
            // Read first: after that, there will be no hello.
            let is_dead = isolate.control.is_closed();
            match isolate.introduction.get() {
                Some(introduction) => break introduction,
                None if is_dead => {
                    return Err(failed_start(
                        self.launcher.failed(&isolate.fate.why_it_failed_to_start()),
                    ));
                }
                None if stop.is_cancelled() => return Err(declined("the task was cancelled")),
                None => self.poller.wait(),
            }
        };
        if !std::mem::replace(is_checked, true) && !matches!(purpose, Purpose::Probe) {
            for warning in self.warnings.about(introduction, &self.spec) {
                tracing::warn!("{}", Escaped(&warning));
            }
            if let Some(cache) = &self.cache {
                cache.check_isolate();
            }
            self.introduction.get_or_insert_with(|| introduction.clone());
        }
        Ok(())
    }

    fn launch(&mut self, purpose: Purpose<'_>) -> std::io::Result<Connected> {
        let Launched { isolate: supervised, control, socket } =
            self.launcher.launch(&self.spec, purpose)?;
        let isolate = Arc::new(Isolate {
            control: control.clone(),
            socket,
            fate: supervised.fate.clone(),
            poller: self.poller.clone(),
            introduction: OnceLock::new(),
            is_held_up: false.into(),
            doing: Mutex::default(),
        });
        let identity = self.introduction.as_ref().map(|first| first.identity.clone());
        self.supervisor.watch(Watched { supervised, isolate: isolate.clone(), identity });
        let (end, watched) =
            ClientEnd::attach(control, self.poller.clone(), self.spec.settings().channel_options());
        watched.inspect_err(|_| self.supervisor.dismiss(&isolate))?;
        let inputs = Inputs::new(true);
        Ok(Connected {
            isolate,
            end,
            inputs,
            read_in_jobs: Vec::new(),
            has_worked: false,
            is_checked: false,
        })
    }

    /// Only while no stream has the compiler does its isolate's idle time run.
    pub fn set_idle(&self, is_idle: bool) {
        let Some(Connected { isolate, .. }) = &self.connected else { return };
        isolate.doing.lock().idle_since = is_idle.then(Instant::now);
        if is_idle {
            self.supervisor.wake();
        }
    }

    /// Has its isolate exit, so that the next task gets a fresh one.
    pub fn dismiss(&mut self) -> Option<Arc<Isolate>> {
        let Connected { isolate, .. } = self.connected.take()?;
        self.supervisor.dismiss(&isolate);
        Some(isolate)
    }

    /// The same, and waits until it has.
    pub fn end_isolate(&mut self) {
        let Some(isolate) = self.dismiss() else { return };
        // A probe waits for this.
        isolate.socket.hang_up();
        while !isolate.control.is_closed() {
            self.poller.wait();
        }
    }
}

impl Drop for Compiler {
    fn drop(&mut self) {
        self.dismiss();
    }
}
