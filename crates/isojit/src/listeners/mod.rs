//! The built-in listeners. They use only what any listener can.

mod event_log;
mod statistics;
mod trace;

pub use event_log::EventLog;
pub use statistics::StatisticsListener;
pub use trace::TraceListener;

use crate::{Error, lock};
use isojit_channel::linux::signals::without_write_signals;
use std::io::Write;
use std::sync::Mutex;

/// Where lines go. Each is written whole and flushed, so a crash of the host loses none.
struct Lines(Mutex<Result<Box<dyn Write + Send>, Error>>);

impl Lines {
    fn new(out: impl Write + Send + 'static) -> Self {
        Self(Mutex::new(Ok(Box::new(out))))
    }

    /// After one failure it writes no more, so that only the last line can be torn.
    fn write(&self, line: &[u8]) {
        let mut sink = lock(&self.0);
        if let Ok(out) = &mut *sink
            && let Err(error) =
                without_write_signals(|| out.write_all(line).and_then(|()| out.flush()))
        {
            *sink = Err(Error::io("write a line", error));
        }
    }

    fn check(&self) -> Result<(), Error> {
        lock(&self.0).as_ref().map(drop).map_err(Error::clone)
    }
}
