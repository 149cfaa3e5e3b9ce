//! The built-in listeners.

mod event_log;
mod lines;
mod phase_times;
#[cfg(feature = "tracing")]
mod spans;
mod statistics;
mod trace;

pub use event_log::EventLog;
#[cfg(feature = "tracing")]
pub use spans::TracingListener;
pub use statistics::StatisticsListener;
pub use trace::TraceListener;
