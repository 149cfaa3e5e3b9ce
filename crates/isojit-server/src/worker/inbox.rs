//! What a relay sends, as whole messages.

use super::ends::{bad_message, stalled};
use crate::streams::describe;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{End, Message};
use isojit_server::{Assembler, PIECE_BYTES};
use std::time::{Duration, Instant};
use tokio::time::timeout;
use tonic::{Code, Streaming};

pub type Whole = (Kind, Vec<u8>);

pub struct Inbox {
    messages: Streaming<Message>,
    pub assembler: Assembler,
    stall_limit: Duration,
    /// Since when it has waited for a message. A wait that is dropped and begun again goes on.
    silent_since: Option<Instant>,
    /// One that has come early.
    pub next: Option<Whole>,
}

impl Inbox {
    pub fn new(messages: Streaming<Message>, stall_limit: Duration) -> Self {
        Self {
            messages,
            assembler: Assembler::new(PIECE_BYTES),
            stall_limit,
            silent_since: None,
            next: None,
        }
    }

    /// Waits for as long as heartbeats come. `None` if the relay has gone. It may be dropped unfinished.
    pub async fn receive(&mut self) -> Result<Option<Whole>, End> {
        self.receive_or_stall(false).await
    }

    /// The same for a message that is due, for which heartbeats do not make up.
    pub async fn expect(&mut self) -> Result<Option<Whole>, End> {
        self.receive_or_stall(true).await
    }

    async fn receive_or_stall(&mut self, is_due: bool) -> Result<Option<Whole>, End> {
        let (limit, mut progress) = (self.stall_limit, Instant::now());
        while self.next.is_none() {
            let silence = self.silent_since.get_or_insert_with(Instant::now).elapsed();
            let received = timeout(limit.saturating_sub(silence), self.messages.message()).await;
            self.silent_since = None;
            let message = match received.map_err(|_| stalled("has been silent", limit))? {
                Ok(Some(message)) => message,
                Err(status) if is_malformed(&status) => {
                    return Err(bad_message(&describe(&status)));
                }
                Ok(None) | Err(_) => return Ok(None),
            };
            if !message.payload.is_empty() && matches!(message.kind, Some(Kind::Piece(_))) {
                progress = Instant::now();
            }
            self.next = self.assembler.take(message).map_err(|what| bad_message(&what))?;
            if is_due && self.next.is_none() && progress.elapsed() >= limit {
                return Err(stalled("has sent only heartbeats", limit));
            }
        }
        Ok(self.next.take())
    }
}

/// Errors of the connection have a source, and those of decoding have none.
fn is_malformed(status: &tonic::Status) -> bool {
    matches!(status.code(), Code::OutOfRange | Code::Internal)
        && std::error::Error::source(status).is_none()
}
