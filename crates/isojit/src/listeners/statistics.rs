//! Totals over many compilations.

use crate::{Compilation, Event, EventKind, Interest, Listener, NameForm, Stage};
use isojit_channel::linux::fork_lock::ForkLock;
use isojit_dump::Escaped;
use std::collections::BTreeMap;
use std::fmt;

/// Reasons are free text, so past this many different ones the rest share a row.
const MOST_ROWS: usize = 1000;
/// Those that begin alike for this many bytes share one too.
const ROW_BYTES: usize = 1024;

/// Counts outcomes and reasons, and sums up each tier's time, nodes and result data. Keep it in
/// an `Arc`, give the client a clone, and print it when you like.
#[derive(Default)]
pub struct StatisticsListener {
    detailed: bool,
    totals: ForkLock<Totals>,
}

#[derive(Default)]
struct Totals {
    events: BTreeMap<EventKind, u64>,
    /// Successes and failures that came from the cache.
    cached: u64,
    /// By failure kind, or `dequeued`.
    reasons: BTreeMap<&'static str, Histogram>,
    tiers: BTreeMap<u32, Tier>,
}

#[derive(Default)]
struct Tier {
    /// In the order of first appearance.
    series: Vec<(&'static str, Series)>,
    histograms: BTreeMap<&'static str, Histogram>,
}

#[derive(Default)]
struct Histogram(BTreeMap<String, u64>);

struct Series {
    count: u64,
    sum: u128,
    min: u64,
    max: u64,
    owner: String,
}

impl StatisticsListener {
    /// Counts only, so the compiler never waits for it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also keeps histograms of node types and infopoints, which it fetches for every event.
    pub fn detailed() -> Self {
        Self { detailed: true, ..Self::default() }
    }

    /// How often it has heard an event.
    pub fn count(&self, event: EventKind) -> u64 {
        self.totals.lock().events.get(&event).copied().unwrap_or(0)
    }
}

impl Histogram {
    fn add(&mut self, key: &str) {
        let key = &key[..key.floor_char_boundary(ROW_BYTES)];
        if let Some(count) = self.0.get_mut(key) {
            *count += 1;
        } else {
            let key = if self.0.len() < MOST_ROWS { key } else { "(others)" };
            *self.0.entry(key.to_owned()).or_default() += 1;
        }
    }

    fn print(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows: Vec<_> = self.0.iter().collect();
        rows.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
        rows.iter().try_for_each(|(key, count)| writeln!(f, "    {count:>10}  {}", Escaped(key)))
    }
}

impl Tier {
    fn add(&mut self, name: &'static str, value: u64, owner: &str) {
        let Some((_, series)) = self.series.iter_mut().find(|(known, _)| *known == name) else {
            let first =
                Series { count: 1, sum: value.into(), min: value, max: value, owner: owner.into() };
            return self.series.push((name, first));
        };
        series.count += 1;
        series.sum += u128::from(value);
        series.min = series.min.min(value);
        if value > series.max {
            (series.max, series.owner) = (value, owner.into());
        }
    }
}

impl Listener for StatisticsListener {
    fn interest(&self) -> Interest {
        if self.detailed { Interest::default() } else { Interest::default().counts_only() }
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let mut figures = Vec::new();
        let (mut reason, mut listed) = (None, None);
        // Lazy calls come first, so that no lock is held while an isolate works.
        match *event {
            Event::Started { waited } => figures.push(("queue_time_us", waited.as_micros() as u64)),
            Event::Dequeued { reason: why } => reason = Some(("dequeued", why.name())),
            Event::Failure { failure, .. } if failure.is_permanent() => {
                reason = Some(("permanent bailout", failure.reason()))
            }
            Event::Failure { failure, .. } => {
                reason = Some((failure.kind().name(), failure.reason()))
            }
            Event::TierFinished { stage, graph: Some(graph) } => {
                let (nodes, types) = match stage {
                    Stage::Frontend => ("frontend_nodes", "node types after the front end"),
                    Stage::Backend => ("backend_nodes", "node types after the back end"),
                };
                figures.push((nodes, graph.node_count()));
                listed = self.detailed.then(|| (types, graph.node_types(NameForm::Simple)));
            }
            Event::Success { result, .. } => {
                let time = if compilation.is_cached() { "cached_time_us" } else { "time_us" };
                figures.push((time, compilation.compile_time().as_micros() as u64));
                if let Some(result) = result {
                    figures
                        .extend(result.data().iter().map(|(figure, value)| (figure.name(), value)));
                    listed = self.detailed.then(|| ("infopoints", result.infopoints()));
                }
            }
            _ => {}
        }
        let mut totals = self.totals.lock();
        *totals.events.entry(event.kind()).or_default() += 1;
        let is_last = matches!(event, Event::Success { .. } | Event::Failure { .. });
        totals.cached += u64::from(is_last && compilation.is_cached());
        if let Some((kind, reason)) = reason {
            totals.reasons.entry(kind).or_default().add(reason);
        }
        for (name, value) in figures {
            totals.tiers.entry(compilation.tier()).or_default().add(
                name,
                value,
                compilation.name(),
            );
        }
        if let Some((title, Ok(keys))) = listed {
            let histogram = totals
                .tiers
                .entry(compilation.tier())
                .or_default()
                .histograms
                .entry(title)
                .or_default();
            keys.iter().for_each(|key| histogram.add(key));
        }
    }
}

impl fmt::Display for StatisticsListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use EventKind::*;
        writeln!(f, "Compilations")?;
        for event in [Queued, Started, Dequeued, Success, Failure, Retry] {
            writeln!(f, "  {event:<26}{:>8}", self.count(event))?;
        }
        let totals = self.totals.lock();
        if totals.cached > 0 {
            writeln!(f, "  {:<26}{:>8}", "cached", totals.cached)?;
        }
        for (kind, reasons) in &totals.reasons {
            writeln!(f, "  reasons for {kind}:")?;
            reasons.print(f)?;
        }
        for (number, tier) in &totals.tiers {
            writeln!(
                f,
                "Tier {number:<23}{:>8}{:>13}{:>9}{:>12}{:>11}  max in",
                "count", "sum", "min", "mean", "max"
            )?;
            for (name, Series { count, sum, min, max, owner }) in &tier.series {
                let mean = *sum as f64 / *count as f64;
                writeln!(
                    f,
                    "  {name:<26}{count:>8} {sum:>12} {min:>8} {mean:>11.1} {max:>10}  {}",
                    Escaped(owner)
                )?;
            }
            for (title, histogram) in &tier.histograms {
                writeln!(f, "  {title}:")?;
                histogram.print(f)?;
            }
        }
        Ok(())
    }
}
