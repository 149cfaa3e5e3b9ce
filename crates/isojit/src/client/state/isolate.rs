//! One isolate, as the client's threads share it.

use super::offer_writer::OfferWriter;
use super::source::Source;
use crate::Failure;
use crate::client::model::{Config, IsolateInfo};
use crate::client::schedule::{OfferSlots, QueuedTask, TaskPayload};
use isojit_channel::Control;
use isojit_process::{Fate, Sample};
use isojit_protocol::introduction::Introduction;
use isojit_protocol::{Offer, wants};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// What is known once an isolate has said what it is.
struct Introduced {
    identity: String,
    source: Arc<dyn Source>,
}

pub struct IsolateHandle {
    pub info: IsolateInfo,
    pub fate: Arc<Fate>,
    /// For the summary of a task that it does not survive.
    pub last_sample: Mutex<Option<Sample>>,
    first_source: Arc<dyn Source>,
    introduced: OnceLock<Introduced>,
    offers: OfferWriter,
    config: Arc<Config>,
    is_retired: AtomicBool,
    /// It gets no more offers, and is retired once its task has ended.
    is_winding_down: AtomicBool,
}

impl IsolateHandle {
    pub fn new(
        control: Arc<Control>,
        fate: Arc<Fate>,
        source: Arc<dyn Source>,
        config: Arc<Config>,
    ) -> Self {
        let info = IsolateInfo {
            pid: OnceLock::new(),
            is_in_callback: false.into(),
            index: OnceLock::new(),
            control,
            via: OnceLock::new(),
        };
        Self {
            info,
            fate,
            last_sample: Mutex::default(),
            first_source: source,
            introduced: OnceLock::new(),
            offers: OfferWriter::default(),
            config,
            is_retired: false.into(),
            is_winding_down: false.into(),
        }
    }

    pub fn source(&self) -> &dyn Source {
        &**self.introduced.get().map_or(&self.first_source, |it| &it.source)
    }

    #[inline]
    pub fn control(&self) -> &Control {
        &self.info.control
    }

    /// For an isolate that dispatch has taken up.
    #[inline]
    pub fn index(&self) -> usize {
        *self.info.index.get().expect("set when dispatch connects")
    }

    /// Takes what it has said of itself.
    pub fn introduce(&self, introduction: &Introduction, pid: u32) {
        self.introduced.get_or_init(|| {
            let source = self.first_source.clone().once_introduced(introduction);
            self.info.pid.get_or_init(|| pid);
            if let Some(via) = source.via() {
                self.info.via.get_or_init(|| via);
            }
            Introduced { identity: introduction.identity.clone(), source }
        });
    }

    /// A channel can be given offers before any isolate has it.
    pub fn is_introduced(&self) -> bool {
        self.introduced.get().is_some()
    }

    pub fn identity(&self) -> &str {
        self.introduced.get().map_or("", |it| &it.identity)
    }

    /// False once it is leaving or dead.
    pub fn is_in_service(&self) -> bool {
        !(self.is_retired() || self.fate.verdict().is_some() || self.control().is_closed())
    }

    pub(super) fn mark_winding_down(&self) {
        // Relaxed: as in `mark_retired`.
        self.is_winding_down.store(true, Ordering::Relaxed);
    }

    pub fn is_winding_down(&self) -> bool {
        // Relaxed: as in `mark_retired`.
        self.is_winding_down.load(Ordering::Relaxed)
    }

    /// It gets no more work. `State::retire` also tells it and the supervisor.
    pub(super) fn mark_retired(&self) -> bool {
        // Relaxed: it changes under the client's lock, and guards no data.
        !self.is_retired.swap(true, Ordering::Relaxed)
    }

    pub fn is_retired(&self) -> bool {
        // Relaxed: as in `mark_retired`.
        self.is_retired.load(Ordering::Relaxed)
    }

    /// Whether its death is its own doing, and neither the client's wish nor its source's outage.
    pub fn is_lost(&self) -> bool {
        !self.is_retired() && self.source().outage(self).is_none()
    }

    /// The failure of the task that it ran when it died.
    pub fn cause_of_death(&self) -> Failure {
        let mut failure = Failure::of(self.fate.cause_of_death(self.source().noun()));
        let phase = self.control().phase();
        if !phase.is_empty() {
            failure.reason += &format!(" in phase {phase}");
        }
        failure
    }

    pub fn output_tail(&self) -> Option<String> {
        self.source().output_tail(self)
    }

    pub(super) fn has_unwritten_offers(&self) -> bool {
        self.offers.has_unwritten()
    }

    /// Passes on what was decided under the lock.
    pub(super) fn flush(&self) {
        if self.is_retired() { self.control().stop() } else { self.offers.write(self.control()) }
    }
}

impl OfferSlots for Arc<IsolateHandle> {
    type Payload = TaskPayload;

    fn offer(&self, slot: usize, queued: &QueuedTask) -> u64 {
        let TaskPayload { task, retry } = &queued.payload;
        let config = &self.config;
        let request = &task.info.request;
        let attempt = if retry.is_some() { 2 } else { 1 };
        let extras = match retry {
            Some(_) => wants::DUMPS | wants::DIAGNOSTICS | wants::EXPANSIONS,
            None if config.dumps.covers(&request.name) => wants::DUMPS,
            None if config.records() => wants::PROFILE_COPIES,
            None => 0,
        };
        let record = Offer {
            context: task.context.to_bits(),
            id: task.info.id,
            name_length: request.name.len() as u64,
            request_length: request.bytes().len() as u64,
            memory_limit: queued.status.limits.memory.unwrap_or(0),
            tier: task.info.tier,
            attempt,
            wants: task.wants | extras | if config.spec.measures_costs { wants::PHASES } else { 0 },
            fault: config.fault_for(&request.name, attempt).map_or(0, |fault| fault as u32),
        };
        // A compiler that is elsewhere may be held to them there.
        let terms = self.source().via().map(|_| task.terms());
        self.offers.add(slot, record, terms, request.clone())
    }

    fn withdraw(&self, slot: usize, serial: u64) -> bool {
        self.offers.withdraw(self.control(), slot, serial)
    }

    fn is_open(&self, slot: usize, serial: u64) -> bool {
        self.offers.is_open(self.control(), slot, serial)
    }

    fn cancel(&self, serial: u64) {
        self.control().cancel(serial);
    }

    fn takes_work(&self) -> bool {
        self.is_in_service() && !self.is_winding_down()
    }
}
