//! The words that clients, pools and workers all use. `isojit` exports them.

/// Defines an enum whose numbers cross the boundary and whose names appear in logs.
#[macro_export]
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$vdoc:meta])* $variant:ident = $number:literal, $text:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum $name { $($(#[$vdoc])* $variant = $number,)* }

        impl $name {
            /// Every value that this version knows.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in logs and on the command line.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The value with this number. C's constants have the same, or for figures that bit.
            #[inline]
            pub fn from_number(number: u32) -> Option<Self> {
                match number { $($number => Some(Self::$variant),)* _ => None }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

named_enum! {
    /// Why an attempt gave no code.
    FailureKind {
        /// The compiler or the runtime declined, for now or for good.
        Bailout = 1, "bailout";
        /// The task was cancelled while it ran. This is a temporary bailout.
        Cancelled = 2, "cancelled";
        /// The compiler returned an error or panicked.
        Error = 3, "error";
        /// The isolate died.
        Crashed = 4, "crashed";
        /// The isolate was killed at the task's deadline or limit on CPU time.
        TimedOut = 5, "timed_out";
        /// The isolate was killed at a limit on memory, or the host had no memory for what it sent.
        OutOfMemory = 6, "out_of_memory";
        /// The isolate was killed for sending nonsense.
        Protocol = 7, "protocol";
    }
}

impl FailureKind {
    /// Whether this is an expected way to give no code, rather than a defect.
    pub fn is_bailout(self) -> bool {
        matches!(self, Self::Bailout | Self::Cancelled)
    }
}

named_enum! {
    /// Whether isolates confine themselves: see `ClientBuilder::sandbox`.
    Sandbox {
        /// An isolate has its host's rights and environment.
        Off = 1, "off";
        /// An isolate is confined as far as it can be, and a warning tells what is lacking.
        BestEffort = 2, "best-effort";
        /// An isolate that cannot be wholly confined does not start.
        Required = 3, "required";
    }
}

impl std::str::FromStr for Sandbox {
    type Err = &'static str;

    /// From its [name](Self::name).
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .iter()
            .copied()
            .find(|mode| mode.name() == name)
            .ok_or("it is not off, best-effort or required")
    }
}
