//! The standard error, which may be a pipe that nobody reads.

use isojit_dump::printable;
use isojit_process::LogQueue;
use std::io::{self, Write};
use std::sync::LazyLock;

static LINES: LazyLock<LogQueue<String>> = LazyLock::new(|| {
    LogQueue::start(|text: String| write(&text), |warning| line(&warning))
        .expect("a thread can start")
});

fn line(message: &str) -> String {
    format!("isojitd: {}\n", printable(message))
}

fn write(text: &str) {
    // A reader that has gone away must not end the program.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// It never waits.
pub fn say(message: &str) {
    LINES.push(line(message));
}

/// For a thread that has a queue of its own before it.
pub fn say_and_wait(message: &str) {
    write(&line(message));
}

pub fn dropped() -> u64 {
    LINES.dropped()
}

/// Waits a moment for the last lines.
pub fn close() {
    LINES.close();
}

/// For `tracing`, which writes each event at once.
pub struct Events;

impl Write for Events {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        LINES.push(String::from_utf8_lossy(event).into());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
