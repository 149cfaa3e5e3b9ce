//! What relays and workers both do with a stream.

use isojit_server::messages::message::Kind;
use isojit_server::messages::{Empty, Message};
use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};

/// A proxy cuts a silent stream, and HTTP/2's pings stop at the proxy.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// The messages that may wait for the network.
const BACKLOG: usize = 32;
/// HTTP/2's window for a stream, which bounds what a peer can send ahead.
pub const WINDOW_BYTES: u32 = 2 << 20;
/// HTTP/2's longest frame, which holds a whole piece.
pub const FRAME_BYTES: u32 = 96 << 10;

/// The sending half of a stream, with heartbeats. It ends when every sender has gone.
pub fn outgoing() -> (mpsc::Sender<Message>, impl Stream<Item = Message> + Send + 'static) {
    let (sender, receiver) = mpsc::channel(BACKLOG);
    let mut beats = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let heartbeat = |_| Message { kind: Some(Kind::Heartbeat(Empty {})), payload: Vec::new() };
    let messages = ReceiverStream::new(receiver).timeout_repeating(beats);
    (sender, messages.map(move |message| message.unwrap_or_else(heartbeat)))
}

/// Runs a future on this thread for at most `time`. A timer of Tokio's would wake its thread as well.
pub fn run_for<F: Future>(mut future: Pin<&mut F>, time: Duration) -> Option<F::Output> {
    struct Unparks(Thread);

    impl Wake for Unparks {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    thread_local! {
        static WAKER: Waker = Arc::new(Unparks(std::thread::current())).into();
    }
    let start = Instant::now();
    loop {
        match WAKER.with(|waker| future.as_mut().poll(&mut Context::from_waker(waker))) {
            Poll::Ready(output) => return Some(output),
            Poll::Pending => std::thread::park_timeout(time.checked_sub(start.elapsed())?),
        }
    }
}

/// A status and its causes, in one line.
pub fn describe(status: &tonic::Status) -> String {
    let mut text = status.message().to_owned();
    for cause in std::iter::successors(status.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
