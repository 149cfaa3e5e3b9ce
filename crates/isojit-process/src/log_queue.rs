//! A log that cannot hold up whoever writes to it. Its reader may stop without dying, as at a full pipe.

use crate::mailbox::{Sender, mailbox};
use isojit_channel::linux::signals::spawn_thread;
use isojit_channel::lock;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

/// While so many lines wait, further ones are dropped.
const BACKLOG: usize = 1024;
/// How long the last lines get.
const CLOSING_TIME: Duration = Duration::from_secs(2);

enum Item<T> {
    Line(T),
    /// The thread answers, and ends.
    Close(Sender<()>),
}

/// Passes lines to a sink, on a thread of its own.
pub struct LogQueue<T> {
    items: Sender<Item<T>>,
    dropped: Arc<AtomicU64>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl<T: Send + 'static> LogQueue<T> {
    /// Once the sink has caught up, it is told how many lines it has missed. `warning` makes that line.
    pub fn start(
        mut sink: impl FnMut(T) + Send + 'static,
        warning: fn(String) -> T,
    ) -> io::Result<Self> {
        let (items, received) = mailbox();
        let dropped = Arc::new(AtomicU64::new(0));
        let dropped_so_far = dropped.clone();
        // The hook has reported a panic, and the log must go on.
        let mut write = move |line| _ = catch_unwind(AssertUnwindSafe(|| sink(line)));
        let thread = spawn_thread("isojit-log".into(), move || {
            let mut told = 0;
            while let Some(item) = received.receive(Duration::MAX) {
                let closer = match item {
                    Item::Line(line) => {
                        write(line);
                        None
                    }
                    Item::Close(closer) => Some(closer),
                };
                // Relaxed: a statistic.
                let missed = dropped_so_far.load(Ordering::Relaxed) - told;
                if missed > 0 && received.is_empty() {
                    told += missed;
                    write(warning(format!("{missed} lines were dropped, as the log was not read")));
                }
                if let Some(closer) = closer {
                    closer.send(());
                    return;
                }
            }
        })?;
        Ok(Self { items, dropped, thread: Some(thread).into() })
    }

    /// It never waits.
    pub fn push(&self, line: T) {
        if self.items.waiting() >= BACKLOG || !self.items.send(Item::Line(line)) {
            // Relaxed: a statistic.
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// How many lines have been dropped.
    pub fn dropped(&self) -> u64 {
        // Relaxed: a statistic.
        self.dropped.load(Ordering::Relaxed)
    }

    /// Waits a moment for the last lines. A sink that takes longer is left behind.
    pub fn close(&self) {
        let Some(thread) = lock(&self.thread).take() else { return };
        let (closer, closed) = mailbox();
        if self.items.send(Item::Close(closer)) && closed.receive(CLOSING_TIME).is_some() {
            // It has caught every panic.
            let _ = thread.join();
        }
    }
}

#[test]
fn lines_that_a_stuck_sink_misses_are_counted_and_it_is_told() {
    let (sink, written) = crossbeam_channel::bounded(0);
    let queue = LogQueue::start(move |line| sink.send(line).unwrap(), |warning| warning).unwrap();
    for number in 0..3 * BACKLOG {
        queue.push(number.to_string());
    }
    let dropped = queue.dropped() as usize;
    assert!(dropped >= 2 * BACKLOG - 1);
    let lines: Vec<String> = written.iter().take(3 * BACKLOG - dropped + 1).collect();
    assert_eq!(lines[0], "0");
    assert!(lines.contains(&format!("{dropped} lines were dropped, as the log was not read")));
    queue.close();
    assert!(written.recv().is_err());
}
