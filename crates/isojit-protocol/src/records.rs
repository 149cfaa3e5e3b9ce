//! The fixed parts of messages.

use crate::violation::{Violation, split};
use bytemuck::{Pod, Zeroable};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Room in a message for its record, beyond the client's limit on loose bytes.
pub const RECORD_ALLOWANCE: usize = 256;

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident[$size:literal] { $($(#[$fdoc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[allow(missing_docs, reason = "only what its name does not tell is documented")]
        #[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
        pub struct $name { $($(#[$fdoc])* pub $field: $type,)* }
        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

records! {
    /// Precedes the setup bytes in the shared memory.
    Settings[80] {
        /// Where the setup starts. Before it are the paths that a confined isolate may read, each ended by a zero.
        setup_start: u64,
        message_limit: u64,
        spin_ns: u64,
        /// Leave after this many tasks, unless it is 0.
        recycle_tasks: u64,
        /// Leave once more than this is held between tasks, unless it is 0.
        recycle_bytes: u64,
        /// Not 0 if the isolate is to confine itself, and 2 if the client requires that.
        sandbox: u64,
        /// Not 0 if the isolate is to send `COST`.
        costs: u64,
        /// The most bytes in a code file, for a relay to pass on.
        file_limit: u64,
        /// Not 0 if the isolate is to note which files it reads.
        watches_reads: u64,
        /// A pool's limit or 0, for a relay to pass on.
        memory_limit: u64,
    }

    /// What a relay needs beyond the offer. It is in words of the slot that other isolates never read.
    Terms[64] {
        priority: i32,
        /// A `CacheUse`.
        cache_use: u32,
        /// 0 if there is no such limit.
        deadline_ns: u64,
        cpu_ns: u64,
        spare: u64,
        /// The hash of the task's salt for a cache, or zeros.
        salt: [u8; 32],
    }

    /// How the isolate behind a relay has died. The reason follows, and then the end of its output.
    Died[8] {
        /// A `FailureKind`.
        kind: u32,
        reason_length: u32,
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

    Figures[136] {
        /// A bit a figure.
        present: u64,
        values: [u64; 16],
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

    /// What an attempt has used. A figure that is not known is 0.
    Cost[16] {
        cpu_ns: u64,
        peak_bytes: u64,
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

    Detail[8] {
        /// One bit of [`detail`](crate::detail).
        which: u32,
        /// 0 if a reason follows instead of the strings.
        is_supplied: u32,
    }
}

impl GraphRecord {
    /// The node count, if there is a graph.
    #[inline]
    pub fn nodes(self) -> Option<u64> {
        (self.handle != 0).then_some(self.node_count)
    }
}

impl Figures {
    /// Those that are present, each with its number.
    pub fn to_list(self) -> Vec<(u32, u64)> {
        (0..).zip(self.values).filter(|(number, _)| self.present >> number & 1 != 0).collect()
    }

    /// The inverse. It passes over numbers that it has no room for.
    pub fn of_list(list: &[(u32, u64)]) -> Self {
        let mut figures = Self::default();
        for &(number, value) in list {
            if let Some(place) = figures.values.get_mut(number as usize) {
                *place = value;
                figures.present |= 1 << number;
            }
        }
        figures
    }
}

impl Offer {
    /// Whether the name and the request follow in the slot.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.name_length.saturating_add(self.request_length)
            <= (isojit_channel::SLOT_BYTES - size_of::<Self>()) as u64
    }
}

impl Settings {
    /// What an isolate finds after the shared memory. [`Settings::split`] is the inverse.
    pub fn greeting(mut self, paths: &[PathBuf], setup: &[u8]) -> Vec<u8> {
        let with_zero = |path: &PathBuf| [path.as_os_str().as_bytes(), &[0]].concat();
        let paths: Vec<u8> = paths.iter().flat_map(with_zero).collect();
        self.setup_start = (size_of::<Self>() + paths.len()) as u64;
        [bytemuck::bytes_of(&self), &paths, setup].concat()
    }

    /// Splits a greeting into the settings, the paths, and the setup bytes.
    pub fn split(greeting: &[u8]) -> Result<(Self, Vec<PathBuf>, &[u8]), Violation> {
        let parts = greeting.split_at_checked(split::<Self>(greeting)?.0.setup_start as usize);
        let (start, setup) = parts.ok_or_else(|| Violation::new("the settings are cut short"))?;
        let (settings, paths) = split::<Self>(start)?;
        let paths = paths.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        Ok((settings, paths.map(|path| OsStr::from_bytes(path).into()).collect(), setup))
    }

    /// What both ends of the channel are set up with.
    pub fn channel_options(&self) -> isojit_channel::Options {
        let message_limit = (self.message_limit as usize).saturating_add(RECORD_ALLOWANCE);
        isojit_channel::Options { message_limit, spin_ns: self.spin_ns }
    }
}
