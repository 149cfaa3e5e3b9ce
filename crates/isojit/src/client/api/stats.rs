//! A client's counts.

use crate::client::cache::CacheStage;
use crate::client::state::Shared;
use std::sync::atomic::Ordering;

/// A client's state at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientStats {
    /// Tasks whose start has not been heard.
    pub queued: usize,
    /// Tasks between their start and their last event.
    pub running: usize,
    /// Isolates that are up, the spare included. With a pool, those that are borrowed just now.
    pub isolates: usize,
    /// Isolates that have ever come up, or been borrowed.
    pub isolates_started: u64,
    /// Those of them that were in the [sandbox](crate::ClientBuilder::sandbox).
    pub isolates_confined: u64,
    /// Handles that either side has lent and not released.
    pub live_handles: usize,
    /// Bytes of output that the [output callback](crate::ClientBuilder::output) was too slow for.
    pub output_dropped: u64,
    /// Graphs that a dump sink did not get, once for each sink.
    pub dumps_lost: u64,
    /// Tasks whose outcome was in the [cache](crate::ClientBuilder::cache).
    pub cache_hits: u64,
    /// Tasks that were looked up there in vain.
    pub cache_misses: u64,
    /// Entries that could not be read or written. The first is logged.
    pub cache_errors: u64,
    /// Hits that ended differently when they were [compiled again](crate::Cache::check_hits).
    pub cache_differences: u64,
}

impl ClientStats {
    pub(super) fn of(shared: &Shared, cache: Option<&CacheStage>) -> Self {
        let cache = cache.map(|stage| &stage.store);
        let (state, counters) = (shared.lock(), &shared.counters);
        let handles =
            counters.dispatchers.iter().map(|it| &it.live_handles).chain([&*counters.live_handles]);
        Self {
            queued: state.scheduler.waiting(),
            running: state.scheduler.isolates.iter().filter(|it| it.running.is_some()).count(),
            isolates: state.scheduler.isolates_up()
                - state
                    .scheduler
                    .isolates
                    .iter()
                    .filter(|it| {
                        it.takes_work() && it.isolate().is_some_and(|it| !it.is_introduced())
                    })
                    .count(),
            isolates_started: state.isolates_started,
            isolates_confined: state.isolates_confined,
            // Relaxed: statistics.
            live_handles: handles.map(|count| count.load(Ordering::Relaxed)).sum(),
            dumps_lost: counters
                .dispatchers
                .iter()
                .map(|it| it.dumps_lost.load(Ordering::Relaxed))
                .sum(),
            output_dropped: state.pending.output_dropped,
            cache_hits: cache.map_or(0, |it| it.hits.get()),
            cache_misses: cache.map_or(0, |it| it.misses.get()),
            cache_errors: cache.map_or(0, |it| it.folder.errors()),
            cache_differences: cache.map_or(0, |it| it.differences.get()),
        }
    }
}
