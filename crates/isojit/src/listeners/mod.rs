//! The built-in listeners. They use only what any listener can.

mod event_log;
mod lines;
mod statistics;
mod trace;

pub use event_log::EventLog;
pub use statistics::StatisticsListener;
pub use trace::TraceListener;
