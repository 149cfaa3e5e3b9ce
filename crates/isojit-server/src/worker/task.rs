//! A host's task, within the worker's limits.

use super::ends::bad_message;
use isojit::CacheUse;
use isojit_cache::Named;
use isojit_process::Limits;
use isojit_protocol::{Offer, wants};
use isojit_server::messages::{self, End};
use std::time::Duration;

/// The lower of two limits, of which 0 is none.
pub fn lower(asked: u64, allowed: Option<u64>) -> Option<u64> {
    allowed.into_iter().chain((asked != 0).then_some(asked)).min()
}

pub struct Task {
    /// With no context yet.
    pub offer: Offer,
    pub name: String,
    pub request: Vec<u8>,
    pub limits: Limits,
    cache_use: CacheUse,
    cache_salt: Vec<u8>,
}

impl Task {
    /// `payload` is the name and then the request.
    pub fn new(task: messages::Task, mut payload: Vec<u8>, most: Limits) -> Result<Self, End> {
        let messages::Task { id, tier, attempt, wants, fault, .. } = task;
        if task.name_length > payload.len() as u64 {
            return Err(bad_message("a task's name is cut short"));
        }
        let request = payload.split_off(task.name_length as usize);
        let name = String::from_utf8_lossy(&payload).into_owned();
        let lower_time = |asked, allowed: Option<Duration>| {
            let allowed = allowed.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
            lower(asked, allowed).map(Duration::from_nanos)
        };
        let limits = Limits {
            deadline: lower_time(task.deadline_ns, most.deadline),
            cpu: lower_time(task.cpu_limit_ns, most.cpu),
            memory: lower(task.memory_limit, most.memory),
        };
        // As in a host's cache, these need a compiler.
        let is_replay =
            wants & (wants::RECORDED_PROFILES | wants::NAMED_REASONS) == wants::RECORDED_PROFILES;
        let is_watched = wants & (wants::DUMPS | wants::DIAGNOSTICS | wants::EXPANSIONS) != 0;
        let cache_use = match CacheUse::from_number(task.cache_use) {
            Some(cache_use) if !is_replay && !is_watched && fault == 0 => cache_use,
            _ => CacheUse::Off,
        };
        let offer = Offer {
            context: 0,
            id,
            name_length: name.len() as u64,
            request_length: request.len() as u64,
            memory_limit: limits.memory.unwrap_or(0),
            tier,
            attempt,
            wants,
            fault,
        };
        Ok(Self { offer, name, request, limits, cache_use, cache_salt: task.cache_salt })
    }

    /// What its key covers, or `None` if it is not cached.
    pub fn named(&self) -> Option<Named<'_>> {
        let name = (self.cache_use == CacheUse::WithName).then_some(&*self.name);
        let named =
            Named { name, tier: self.offer.tier, salt: &self.cache_salt, request: &self.request };
        (self.cache_use != CacheUse::Off).then_some(named)
    }
}

/// How a task has ended, for the metrics.
pub struct Ran {
    /// `success`, or a kind of failure.
    pub outcome: &'static str,
    pub is_cached: bool,
}
