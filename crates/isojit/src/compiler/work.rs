//! What an isolate does for its clients: it compiles, or else it relays.

use super::Compiler;
use super::confine::confine;
use super::connection::{ClientConnection, Greeting};
use super::jobs::run_jobs;
use super::recycling::{Thresholds, Usage};
use isojit_protocol::handshake::{
    FEATURE_DUMP_TIMES, FEATURE_LEASES, FEATURE_PROFILES, FEATURE_READS, FEATURE_WARNINGS, Hello,
};

/// Those that every isolate of this version has.
pub(super) const FEATURES: u64 =
    FEATURE_PROFILES | FEATURE_WARNINGS | FEATURE_DUMP_TIMES | FEATURE_LEASES;

pub(super) trait Work {
    /// Whether the compiler is in this process.
    const COMPILES: bool;

    /// Does the last of the start, and says what has come of it.
    fn get_ready(&self, client: &mut ClientConnection, greeting: &Greeting) -> Hello;

    /// Works until the client has no more for it. It is false if the isolate must then leave.
    fn run(&mut self, client: &mut ClientConnection, usage: &mut Usage, limits: Thresholds)
    -> bool;
}

pub(super) struct Compiling<C>(pub C);

impl<C: Compiler> Work for Compiling<C> {
    const COMPILES: bool = true;

    fn get_ready(&self, client: &mut ClientConnection, greeting: &Greeting) -> Hello {
        let mut hello = Hello::ours(self.0.identity(), None);
        hello.features = FEATURES;
        let mut confine = || {
            if greeting.settings.sandbox != 0 && client.is_process {
                confine(&greeting.paths, &mut hello);
            }
        };
        match &mut client.reads {
            Some(reads) => {
                reads.begin_jobs_after(confine);
                hello.features |= FEATURE_READS;
            }
            None => confine(),
        }
        hello
    }

    fn run(
        &mut self,
        client: &mut ClientConnection,
        usage: &mut Usage,
        limits: Thresholds,
    ) -> bool {
        run_jobs(client, &mut self.0, usage, limits)
    }
}
