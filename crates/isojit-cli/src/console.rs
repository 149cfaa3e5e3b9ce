//! Results on standard output; messages, trace lines and progress on standard error.

use indicatif::{ProgressBar, ProgressStyle};
use isojit_dump::printable;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, PoisonError};

/// It draws only on a terminal.
pub static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style =
        ProgressStyle::with_template("{bar:32} {pos}/{len} functions").expect("a valid template");
    ProgressBar::new(0).with_style(style)
});

/// Prints a result. A reader that has gone away does not change the exit status.
pub fn say(text: &str) {
    let _ = PROGRESS.suspend(|| writeln!(io::stdout(), "{}", printable(text)));
}

pub fn complain(text: &str) {
    let _ = AboveProgress.write_all(format!("isojit: {}\n", printable(text)).as_bytes());
}

/// A client's messages. Until it has started they are held back, since a failed start is logged
/// and is also the error that ends the program.
pub struct Messages {
    held: Mutex<Option<Vec<String>>>,
}

impl Default for Messages {
    fn default() -> Self {
        Self { held: Mutex::new(Some(Vec::new())) }
    }
}

impl Messages {
    pub fn take(&self, message: &str) {
        match &mut *self.held.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(held) => held.push(message.to_owned()),
            None => complain(message),
        }
    }

    pub fn release(&self) {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        held.take().iter().flatten().for_each(|message| complain(message));
    }
}

/// Standard error, for whole lines.
pub struct AboveProgress;

impl Write for AboveProgress {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        PROGRESS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
