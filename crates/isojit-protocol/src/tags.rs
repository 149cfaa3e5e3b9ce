//! The numbers that name messages, wishes and services.

/// Messages from the isolate. All but `LEAVING` belong to the attempt that `STARTED` began.
pub mod up {
    /// [`Stamp`](crate::Stamp): the isolate has claimed and copied its oldest offer.
    pub const STARTED: u8 = 1;
    /// Nothing: the offer's name and request did not fit in the slot. Answered by `REQUEST`. A relay
    /// sends it before `STARTED`.
    pub const FETCH: u8 = 2;
    /// [`Stamp`](crate::Stamp), name.
    pub const PHASE: u8 = 3;
    /// [`TierFinished`](crate::TierFinished).
    pub const TIER_FINISHED: u8 = 4;
    /// [`Success`](crate::Success), code.
    pub const SUCCESS: u8 = 5;
    /// [`Failed`](crate::Failed), reason.
    pub const FAILURE: u8 = 6;
    /// [`Query`](crate::Query), question. Answered by `ANSWER` or `REFUSAL`.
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
    /// Text for the task's summary.
    pub const WARNING: u8 = 16;
    /// [`Cost`](crate::Cost), just before the outcome. Only if the settings ask for it.
    pub const COST: u8 = 17;
    /// [`Died`](crate::Died), from a relay, which then exits.
    pub const DIED: u8 = 18;
    /// Nothing, from a relay: the rest of the attempt is from a worker's cache.
    pub const CACHED: u8 = 19;
    /// A 64-bit count, from a relay: so many bytes of output came faster than the network took them.
    pub const OUTPUT_DROPPED: u8 = 20;
    /// A 64-bit count of nanoseconds that have just gone into a dump.
    pub const DUMP_TIME: u8 = 21;
    /// An `Access` that the client has not heard of yet, before the outcome. Only with `wants::READS`.
    pub const READ: u8 = 22;
    /// [`Detail`](crate::Detail), and then strings or a reason. It belongs to the next event.
    pub const DETAIL: u8 = 23;
    /// The same as `QUERY`, from a supplier. The code does not depend on its answer.
    pub const SUPPLIER_QUERY: u8 = 24;
}

/// Messages from the client. It sends one only while the isolate waits for it.
pub mod down {
    /// Nothing: the listeners are done with the event.
    pub const RESUME: u8 = 1;
    /// [`Ask`](crate::Ask).
    pub const ASK: u8 = 2;
    /// The answer to a query.
    pub const ANSWER: u8 = 3;
    /// [`Refused`](crate::Refused), reason.
    pub const REFUSAL: u8 = 4;
    /// The name and the request.
    pub const REQUEST: u8 = 5;
}

/// Bits of [`Offer::wants`](crate::Offer::wants).
pub mod wants {
    /// Post phase events.
    pub const PHASES: u32 = 1;
    /// Send tier events.
    pub const TIERS: u32 = 1 << 1;
    /// Wait in tier events.
    pub const TIER_DETAILS: u32 = 1 << 2;
    /// Fill in the figures of a success.
    pub const FIGURES: u32 = 1 << 3;
    /// Wait in the success event.
    pub const SUCCESS_DETAILS: u32 = 1 << 4;
    /// Post graphs.
    pub const DUMPS: u32 = 1 << 5;
    /// This is a retry, whose log and attachments go into a bundle.
    pub const DIAGNOSTICS: u32 = 1 << 6;
    /// Post what is inlined.
    pub const EXPANSIONS: u32 = 1 << 7;
    /// Post each profile that is read, for the recording.
    pub const PROFILE_COPIES: u32 = 1 << 8;
    /// This is a replay: ask for profiles.
    pub const RECORDED_PROFILES: u32 = 1 << 9;
    /// With `RECORDED_PROFILES`: a relay answers, so ask with the kind `service::WITH_REASONS`.
    pub const NAMED_REASONS: u32 = 1 << 10;
    /// Post what the isolate has read, for a cache.
    pub const READS: u32 = 1 << 11;
    /// A set of [`detail`](crate::detail)s that is shifted by this is sent with each tier event.
    pub const TIER_DETAILS_SHIFT: u32 = 12;
    /// The same for the success.
    pub const SUCCESS_DETAILS_SHIFT: u32 = 15;
}

/// The details of an event, as bits of a set.
pub mod detail {
    /// A graph's node types, by their short names.
    pub const SIMPLE_NAMES: u32 = 1;
    /// The same by their qualified names.
    pub const QUALIFIED_NAMES: u32 = 1 << 1;
    /// A result's infopoints.
    pub const INFOPOINTS: u32 = 1 << 2;
    /// The set of all of them.
    pub const ALL: u32 = SIMPLE_NAMES | QUALIFIED_NAMES | INFOPOINTS;
}

/// Who answers a [`Query`](crate::Query). Recordings keep these numbers, and the little-endian questions and answers.
pub mod service {
    /// The task's compilable.
    pub const RUNTIME: u32 = 0;
    /// The question is an id, and the answer a copy or nothing.
    pub const PROFILE: u32 = 1;
    /// A kind of `PROFILE` query. The answer is a string, with the store's reasons a line each, and then the copy.
    pub const WITH_REASONS: u32 = 1;
    /// The question is an [`IrSize`](crate::IrSize), and the answer a size or nothing.
    pub const IR_SIZE: u32 = 2;
    /// The question is an [`IrSize`](crate::IrSize), and the answer nothing if it is refused.
    pub const NOTE_IR_SIZE: u32 = 3;
}
