//! isojit across real processes and threads. `../cross.rs` runs it over isolates of the client's own,
//! `../pooled.rs` over a pool, and `../remote.rs` over a cluster.

mod c_abi;
mod cache;
mod compat;
mod dumps;
mod events;
mod handles;
mod inputs;
mod isolates;
mod lazy;
mod listeners;
mod profiles;
mod readme;
mod retry;
mod supervision;
mod tickets;
mod waiters;

use crate::{COMPILERS, confined, end_pools, for_c_hosts, lasting_process, log_of};
use isojit::{Client, ClientBuilder, Compilable, Compilation, Isolate, Refusal};
use isojit_tests::Scripted;

pub const SCRIPTED: &str = env!("CARGO_BIN_EXE_scripted");

#[derive(PartialEq, Eq)]
#[allow(dead_code, reason = "each run of the suite has one")]
pub enum Compilers {
    Own,
    Pooled,
    Remote,
}

/// The client's isolate is then a relay, and it does not see when the compiler's is replaced.
const IS_REMOTE: bool = matches!(COMPILERS, Compilers::Remote);

pub fn process() -> ClientBuilder {
    client_of(Isolate::command(SCRIPTED))
}

/// For what a pool decides by itself: spares, and when idle isolates end.
fn own_process() -> ClientBuilder {
    Client::builder(Isolate::command(SCRIPTED))
}

/// A client whose compilers run in that process.
fn client_of(isolate: Isolate) -> ClientBuilder {
    confined(isolate, isojit::Sandbox::Off, &[], &[])
}

fn thread() -> ClientBuilder {
    Client::builder(Isolate::thread(Scripted::from_setup))
}

/// Both kinds of isolate speak one protocol, so most tests run on both.
fn both() -> [ClientBuilder; 2] {
    [process(), thread()]
}

/// A compilable that only answers queries.
struct Answers<F>(F);

impl<F> Compilable for Answers<F>
where
    F: Fn(&Compilation<'_>, &[u8]) -> Result<Vec<u8>, Refusal> + Send + Sync + 'static,
{
    fn query(
        &self,
        compilation: &Compilation<'_>,
        _: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        self.0(compilation, question)
    }
}

fn answers(
    answer: impl Fn(&Compilation<'_>, &[u8]) -> Result<Vec<u8>, Refusal> + Send + Sync + 'static,
) -> impl Compilable {
    Answers(answer)
}

/// Collects what callbacks see.
struct Seen<T>(std::sync::Arc<std::sync::Mutex<Vec<T>>>);

impl<T> Seen<T> {
    fn pair() -> (Self, Self) {
        let list = std::sync::Arc::<std::sync::Mutex<Vec<T>>>::default();
        (Self(list.clone()), Self(list))
    }

    fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A closure with an interest.
struct Narrow<F>(isojit::Interest, F);

impl<F: Fn(&Compilation<'_>, &isojit::Event<'_>) + Send + Sync> isojit::Listener for Narrow<F> {
    fn interest(&self) -> isojit::Interest {
        self.0
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &isojit::Event<'_>) {
        self.1(compilation, event);
    }
}

fn hear(
    listener: impl Fn(&Compilation<'_>, &isojit::Event<'_>) + Send + Sync,
) -> impl isojit::Listener {
    listener
}

fn hear_only(
    interest: isojit::Interest,
    listener: impl Fn(&Compilation<'_>, &isojit::Event<'_>) + Send + Sync,
) -> impl isojit::Listener {
    Narrow(interest, listener)
}
