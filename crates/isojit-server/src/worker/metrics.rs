//! What Prometheus can read of a worker.

use super::slots::Slots;
use super::task::Ran;
use isojit_server::messages::end::Cause;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

type ByLabel = Family<[(&'static str, String); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    tasks: ByLabel,
    ends: ByLabel,
    hits: Counter,
    dropped_lines: Counter,
    busy: Gauge,
    waiting: Gauge,
}

impl Metrics {
    pub fn new(isolates: usize) -> Self {
        let mut registry = Registry::with_prefix("isojit");
        let (tasks, ends, hits): (ByLabel, ByLabel, Counter) = Default::default();
        let [most, busy, waiting]: [Gauge; 3] = Default::default();
        most.set(isolates as i64);
        registry.register("tasks", "Tasks that have ended, by outcome", tasks.clone());
        registry.register("cache_hits", "Tasks that the cache has answered", hits.clone());
        registry.register(
            "streams_ended",
            "Streams that the worker has ended, by cause",
            ends.clone(),
        );
        registry.register("isolates", "The most isolates at work", most);
        registry.register("isolates_busy", "Isolates that a stream holds", busy.clone());
        registry.register("streams_waiting", "Streams that wait for an isolate", waiting.clone());
        let dropped_lines = Counter::default();
        registry.register(
            "log_lines_dropped",
            "Lines that the log was too slow for",
            dropped_lines.clone(),
        );
        Self { registry, tasks, ends, hits, dropped_lines, busy, waiting }
    }

    /// With `None`, no compiler has had it.
    pub fn count_task(&self, ran: Option<&Ran>) {
        self.tasks
            .get_or_create(&[("outcome", ran.map_or("dequeued", |ran| ran.outcome).into())])
            .inc();
        self.hits.inc_by(ran.is_some_and(|ran| ran.is_cached).into());
    }

    pub fn count_end(&self, cause: Cause) {
        self.ends.get_or_create(&[("cause", cause.as_str_name().to_lowercase())]).inc();
    }

    pub fn text(&self, slots: &Slots) -> String {
        self.busy.set(slots.busy() as i64);
        self.waiting.set(slots.waiting() as i64);
        self.dropped_lines.inc_by(crate::log::dropped() - self.dropped_lines.get());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("it writes a string");
        text
    }
}
