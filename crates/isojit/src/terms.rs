//! The words that both sides use.

use isojit_protocol::named_enum;

named_enum! {
    /// The part of a compiler that has finished.
    Stage {
        /// Parsing and high-level optimisation.
        Frontend = 1, "frontend";
        /// Lowering and code generation.
        Backend = 2, "backend";
    }
}

named_enum! {
    /// How node types are spelled.
    NameForm {
        /// Short, such as `iadd`.
        Simple = 1, "simple";
        /// In full, such as `clif.iadd.i64`.
        Qualified = 2, "qualified";
    }
}

named_enum! {
    /// A misbehaviour to inject: see [`ClientBuilder::crash_at`](crate::ClientBuilder::crash_at).
    Fault {
        /// A temporary bailout.
        Bailout = 1, "bailout";
        /// A permanent bailout.
        PermanentBailout = 2, "permanent-bailout";
        /// A panic.
        Panic = 3, "panic";
        /// Death by SIGSEGV.
        Segv = 4, "segv";
        /// Death by SIGABRT.
        Abort = 5, "abort";
        /// An exit with status 1.
        Exit = 6, "exit";
        /// Sleep without end.
        Hang = 7, "hang";
        /// Allocation until the memory limit.
        Oom = 8, "oom";
    }
}
