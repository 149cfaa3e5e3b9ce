//! What client and isolate say to each other. `docs/protocol.md` tells it in order.
//!
//! A message is a tag, a `repr(C)` record and then loose bytes. Everything here is fixed for a
//! protocol version: a later version or feature may add tags, flags and records.

pub mod handshake;
mod strings;

pub use strings::{decode_strings, push_string};

use crate::figures::Figures;
use bytemuck::{Pod, Zeroable};
use isojit_channel::ChannelError;
use std::fmt;

/// Messages from the isolate. All but `LEAVING` belong to the attempt that `STARTED` began.
pub mod up {
    /// [`Stamp`](super::Stamp): the isolate has claimed and copied its oldest offer.
    pub const STARTED: u8 = 1;
    /// Nothing: the offer's name and request did not fit in the slot. Answered by `REQUEST`.
    pub const FETCH: u8 = 2;
    /// [`Stamp`](super::Stamp), name.
    pub const PHASE: u8 = 3;
    /// [`TierFinished`](super::TierFinished).
    pub const TIER_FINISHED: u8 = 4;
    /// [`Success`](super::Success), code.
    pub const SUCCESS: u8 = 5;
    /// [`Failed`](super::Failed), reason.
    pub const FAILURE: u8 = 6;
    /// [`Query`](super::Query), question. Answered by `ANSWER` or `REFUSAL`.
    pub const QUERY: u8 = 7;
    /// The strings that `ASK` wanted.
    pub const SUPPLIED: u8 = 8;
    /// The reason why `ASK` gets none.
    pub const NOT_SUPPLIED: u8 = 9;
    /// Nothing: the isolate takes no more work.
    pub const LEAVING: u8 = 10;
    /// An `isojit_dump::Item`.
    pub const DUMP: u8 = 11;
    /// Text for `retry.log`.
    pub const LOG: u8 = 12;
    /// The name's length in one byte, the name, and the content.
    pub const ATTACHMENT: u8 = 13;
    /// An `Expansion`.
    pub const EXPANSION: u8 = 14;
    /// A profile's id, and the copy that the compiler read, if there was one.
    pub const PROFILE: u8 = 15;
}

/// Messages from the client. It sends one only while the isolate waits for it.
pub mod down {
    /// Nothing: the listeners are done with the event.
    pub const RESUME: u8 = 1;
    /// [`Ask`](super::Ask).
    pub const ASK: u8 = 2;
    /// The answer to a query.
    pub const ANSWER: u8 = 3;
    /// [`Refused`](super::Refused), reason.
    pub const REFUSAL: u8 = 4;
    /// The name and the request.
    pub const REQUEST: u8 = 5;
}

/// Bits of [`Offer::wants`].
pub mod wants {
    pub const PHASES: u32 = 1;
    pub const TIERS: u32 = 1 << 1;
    /// Wait in tier events.
    pub const TIER_DETAILS: u32 = 1 << 2;
    /// Fill in the figures of a success.
    pub const FIGURES: u32 = 1 << 3;
    /// Wait in the success event.
    pub const SUCCESS_DETAILS: u32 = 1 << 4;
    pub const DUMPS: u32 = 1 << 5;
    /// This is a retry, whose log and attachments go into a bundle.
    pub const DIAGNOSTICS: u32 = 1 << 6;
    pub const EXPANSIONS: u32 = 1 << 7;
    /// Post each profile that is read, for the recording.
    pub const PROFILE_COPIES: u32 = 1 << 8;
    /// This is a replay: ask for profiles.
    pub const RECORDED_PROFILES: u32 = 1 << 9;
}

/// Who answers a [`Query`]. Recordings keep these numbers, and the little-endian questions and answers.
pub mod service {
    pub const RUNTIME: u32 = 0;
    /// The question is an id, and the answer a copy or nothing.
    pub const PROFILE: u32 = 1;
    /// The question is an [`IrSize`](super::IrSize), and the answer a size or nothing.
    pub const IR_SIZE: u32 = 2;
    /// The question is an [`IrSize`](super::IrSize), and the answer nothing if it is refused.
    pub const NOTE_IR_SIZE: u32 = 3;
}

/// Room in a message for its record, beyond the client's limit on loose bytes.
pub const RECORD_ALLOWANCE: usize = 256;

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident[$size:literal] { $($(#[$fdoc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        pub struct $name { $($(#[$fdoc])* pub $field: $type,)* }
        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

records! {
    /// Precedes the setup bytes in the shared memory.
    Settings[40] {
        /// Its own size. It is written before the versions are agreed, so later ones may only append.
        size: u64,
        message_limit: u64,
        spin_ns: u64,
        /// Leave after this many tasks, unless it is 0.
        recycle_tasks: u64,
        /// Leave once more than this is resident between tasks, unless it is 0.
        recycle_bytes: u64,
    }

    /// Fills a slot, followed by the name and the request if they fit.
    Offer[56] {
        /// The client handle that the attempt's events carry.
        context: u64,
        id: u64,
        name_length: u64,
        request_length: u64,
        /// The task's limit, or 0.
        memory_limit: u64,
        tier: u32,
        attempt: u32,
        wants: u32,
        /// A `Fault`, or 0.
        fault: u32,
    }

    /// Whose event it is, and when it happened on the monotonic clock.
    Stamp[16] {
        context: u64,
        /// 0 in a tier event that waits, whose time is beside the ring.
        time: u64,
    }

    GraphRecord[16] {
        /// 0 if there is no graph.
        handle: u64,
        node_count: u64,
    }

    TierFinished[48] {
        stamp: Stamp,
        graph: GraphRecord,
        stage: u64,
        /// Not 0 if the isolate serves `ASK` until `RESUME`.
        waits: u64,
    }

    ResultRecord[144] {
        /// 0 if there is no result object.
        handle: u64,
        figures: Figures,
    }

    Success[184] {
        stamp: Stamp,
        graph: GraphRecord,
        result: ResultRecord,
        waits: u32,
        /// Not 0 if the code is a sealed file, which was sent through the socket.
        in_file: u32,
    }

    /// The isolate waits in a failure exactly if it is an `error`.
    Failed[32] {
        stamp: Stamp,
        /// 0 if there is no trace.
        trace: u64,
        kind: u32,
        permanent: u32,
    }

    Query[24] {
        stamp: Stamp,
        kind: u32,
        service: u32,
    }

    IrSize[16] {
        profile: u64,
        size: u64,
    }

    Refused[4] {
        permanent: u32,
    }

    Ask[16] {
        handle: u64,
        /// A `NameForm` for a graph, and otherwise 0.
        form: u32,
        /// 0. An isolate does not supply a value that it does not know.
        value: u32,
    }
}

impl Offer {
    /// Whether the name and the request follow in the slot.
    pub fn is_whole(&self) -> bool {
        self.name_length.saturating_add(self.request_length)
            <= (isojit_channel::SLOT_BYTES - size_of::<Self>()) as u64
    }
}

impl Settings {
    /// Splits a greeting into the settings that this version knows, and the setup bytes.
    pub fn split(greeting: &[u8]) -> Result<(Self, &[u8]), Violation> {
        let (settings, _) = split::<Self>(greeting)?;
        let setup = greeting.get(settings.size as usize..);
        Ok((settings, setup.ok_or_else(|| Violation::new("the settings are cut short"))?))
    }

    pub fn channel_options(&self) -> isojit_channel::Options {
        let message_limit = (self.message_limit as usize).saturating_add(RECORD_ALLOWANCE);
        isojit_channel::Options { message_limit, spin_ns: self.spin_ns }
    }
}

/// The peer broke the protocol, in this way.
#[derive(Debug)]
#[expect(clippy::box_collection, reason = "one word keeps every message's result in registers")]
pub struct Violation(Box<String>);

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Violation {
    #[cold]
    pub fn new(what: impl Into<String>) -> Self {
        Self(Box::new(what.into()))
    }

    #[cold]
    pub fn unexpected(tag: u8) -> Self {
        Self::new(format!("a message of kind {tag} came out of turn"))
    }
}

impl From<ChannelError> for Violation {
    #[cold]
    fn from(error: ChannelError) -> Self {
        Self::new(error.to_string())
    }
}

/// Splits a message into its record and its loose bytes.
#[inline]
pub fn split<T: Pod>(message: &[u8]) -> Result<(T, &[u8]), Violation> {
    match message.split_at_checked(size_of::<T>()) {
        Some((record, rest)) => Ok((bytemuck::pod_read_unaligned(record), rest)),
        None => Err(Violation::new("a message is too short")),
    }
}

/// Frees a buffer that one large message has blown up.
pub fn trim(buffer: &mut Vec<u8>) {
    if buffer.capacity() > 1 << 20 {
        *buffer = Vec::new();
    }
}
