//! A relay's end of one stream. Every wait is in ticks, between which the caller looks at its host.

use crate::streams::{describe, outgoing, run_for};
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{End, Message};
use isojit_server::{Assembler, in_pieces};
use std::pin::{Pin, pin};
use std::time::Duration;
use tokio::sync::mpsc::Sender;
use tonic::{Response, Status, Streaming};

/// How soon a cancel is noticed.
const TICK: Duration = Duration::from_millis(10);

pub type Outgoing = Pin<Box<dyn tokio_stream::Stream<Item = Message> + Send>>;
pub type Call = Pin<Box<dyn Future<Output = Result<Response<Streaming<Message>>, Status>>>>;

/// Why a stream is of no more use.
pub struct Broken {
    /// `None` unless the worker has said so.
    pub cause: Option<Cause>,
    pub reason: String,
}

impl Broken {
    pub fn lost(reason: impl Into<String>) -> Self {
        Self { cause: None, reason: reason.into() }
    }

    pub fn nonsense(what: impl std::fmt::Display) -> Self {
        Self { cause: Some(Cause::BadMessage), reason: format!("the worker sent nonsense: {what}") }
    }
}

enum Incoming {
    /// In a proxy's queue, this may take any time.
    Queued(Call),
    Open(Box<Streaming<Message>>),
    Closed,
}

pub struct Stream {
    sender: Sender<Message>,
    incoming: Incoming,
    assembler: Assembler,
    /// In ticks, so that time in which this process did not look does not count.
    silence: Duration,
    silence_limit: Duration,
}

impl Stream {
    pub fn open(
        call: impl FnOnce(Outgoing) -> Call,
        limit: usize,
        silence_limit: Duration,
    ) -> Self {
        let (sender, messages) = outgoing();
        let incoming = Incoming::Queued(call(Box::pin(messages)));
        let assembler = Assembler::new(limit);
        Self { sender, incoming, assembler, silence: Duration::ZERO, silence_limit }
    }

    fn count_silence(&mut self, time: Duration) -> Result<(), Broken> {
        self.silence += time;
        let reason = || format!("the worker has been silent for {:?}", self.silence_limit);
        if self.silence < self.silence_limit { Ok(()) } else { Err(Broken::lost(reason())) }
    }

    /// If the stream has ended, [`Stream::receive`] tells why.
    pub fn send(&mut self, kind: Kind, payload: &[u8], tick: impl Fn()) -> Result<(), Broken> {
        let sender = self.sender.clone();
        for message in in_pieces(kind, payload) {
            let mut sent = pin!(sender.send(message));
            while run_for(sent.as_mut(), TICK).is_none() {
                self.count_silence(TICK)?;
                tick();
            }
            self.silence = Duration::ZERO;
            tick();
        }
        Ok(())
    }

    /// Waits for at most a tick.
    pub fn receive(&mut self) -> Result<Option<(Kind, Vec<u8>)>, Broken> {
        self.receive_within(TICK)
    }

    /// The same for `time`, if that is longer.
    pub fn receive_within(&mut self, time: Duration) -> Result<Option<(Kind, Vec<u8>)>, Broken> {
        let time = time.max(TICK);
        let lost = |status: Status| Broken::lost(describe(&status));
        let received = match &mut self.incoming {
            Incoming::Queued(call) => {
                if let Some(response) = run_for(Pin::new(call), time) {
                    self.incoming = Incoming::Open(response.map_err(lost)?.into_inner().into());
                }
                return Ok(None);
            }
            Incoming::Open(messages) => run_for(pin!(messages.message()), time),
            Incoming::Closed => Some(Ok(None)),
        };
        let Some(received) = received else { return self.count_silence(time).map(|()| None) };
        self.silence = Duration::ZERO;
        match received.map_err(lost)?.ok_or_else(|| Broken::lost("the stream has ended"))? {
            Message { kind: Some(Kind::End(end @ End { .. })), .. } => {
                Err(Broken { cause: Some(end.cause()), reason: end.reason })
            }
            message => self.assembler.take(message).map_err(Broken::nonsense),
        }
    }
}

impl Drop for Stream {
    /// Lets the worker end it, since a reset could overtake the last reply.
    fn drop(&mut self) {
        if let Incoming::Open(mut messages) =
            std::mem::replace(&mut self.incoming, Incoming::Closed)
        {
            let rest = async move { while let Ok(Some(_)) = messages.message().await {} };
            tokio::spawn(tokio::time::timeout(Duration::from_secs(1), rest));
        }
    }
}
