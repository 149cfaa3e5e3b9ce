//! The dumps that the user asked for.

use isojit_channel::linux::signals::without_write_signals;
use isojit_dump::{Destination, DumpFormat, Placed, Sink};
use wildmatch::WildMatch;

#[derive(Default)]
pub(crate) struct DumpOptions {
    pub sinks: Vec<(Destination, DumpFormat)>,
    pub filter: Option<WildMatch>,
}

impl DumpOptions {
    pub fn covers(&self, name: &str) -> bool {
        !self.sinks.is_empty() && self.filter.as_ref().is_none_or(|filter| filter.matches(name))
    }
}

/// One isolate's streams.
pub(crate) struct Dumper {
    sinks: Vec<Sink>,
    first_cause: Option<String>,
}

impl Dumper {
    pub fn new(options: &DumpOptions, ecid: &str, isolate: usize) -> Self {
        let sink = |(destination, format): &(Destination, _)| {
            Sink::new(destination.clone(), *format, ecid, &format!("isolate-{isolate}"))
        };
        Self { sinks: options.sinks.iter().map(sink).collect(), first_cause: None }
    }

    /// Gives the number of sinks that did not get it, and a warning for each that gives up now.
    pub fn write(
        &mut self,
        graph: Result<&Placed<'_>, &str>,
        is_too_late: &dyn Fn() -> bool,
    ) -> (u64, Vec<String>) {
        let (mut lost, mut warnings) = (0, Vec::new());
        for sink in &mut self.sinks {
            let tried = !sink.has_given_up();
            let write = |placed| {
                without_write_signals(|| sink.write(placed, &mut { u64::MAX }, is_too_late))
                    .map_err(|error| error.to_string())
            };
            if let Err(cause) = graph.map_err(str::to_owned).and_then(write) {
                lost += 1;
                if tried && sink.has_given_up() {
                    warnings.push(format!("giving up on dumping to {cause}"));
                }
                self.first_cause.get_or_insert(cause);
            }
        }
        (lost, warnings)
    }

    pub fn end_attempt(&mut self, last: bool) {
        for sink in &mut self.sinks {
            // Every graph is already written, and the sink counts its own failures.
            let _ = without_write_signals(|| sink.end_attempt(last));
        }
    }

    /// Ends the streams, and gives once the cause of the first loss.
    pub fn finish(&mut self) -> Option<String> {
        self.end_attempt(true);
        self.first_cause.take()
    }
}
