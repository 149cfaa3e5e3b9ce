//! How a process comes to be an isolate.

use super::connection::Greeting;
use super::relay::{Relay, Relaying};
use super::serve::serve;
use super::work::{Compiling, Work};
use super::{CompileError, Compiler, panic};
use crate::{Error, ErrorKind};
use isojit_channel::linux::process::{self, Serving};
use isojit_protocol::Settings;
use isojit_protocol::handshake::{FEATURE_RELAY, Hello};
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_HOOK: AtomicBool = AtomicBool::new(false);

/// If a client started this process as an isolate, serves it and exits. Otherwise returns at once.
///
/// Call it first in `main`. `make` gets the client's [setup](crate::ClientBuilder::setup) bytes;
/// its error fails the isolate's start, and the client reports the reason.
pub fn serve_if_isolate<C: Compiler>(make: impl FnOnce(&[u8]) -> Result<C, CompileError>) {
    // Relaxed: it guards no data.
    HAS_HOOK.store(true, Ordering::Relaxed);
    work_if_isolate(|greeting, _| make(&greeting.setup).map(Compiling));
}

/// Like [`serve_if_isolate`], for a relay.
pub fn relay_if_isolate<R: Relay>(make: impl FnOnce(Settings, &[u8]) -> Result<R, String>) {
    work_if_isolate(|greeting, features| {
        if features & FEATURE_RELAY == 0 {
            return Err(CompileError::new("the host's isojit is too old to know of relays"));
        }
        make(greeting.settings, &greeting.setup).map(Relaying).map_err(CompileError::new)
    });
}

fn work_if_isolate<W: Work>(make: impl FnOnce(&Greeting, u64) -> Result<W, CompileError>) {
    if let Some(socket) = process::inherited_socket() {
        let prepared = process::prepare_isolate();
        panic::install_hook();
        let served = serve(&socket.into(), true, |greeting, features| {
            prepared?;
            make(greeting, features)
        });
        std::process::exit(if served { 0 } else { 1 });
    }
}

/// Calls [`serve_if_isolate`] before `main`, for a library or a test, which has no `main` of its own.
/// [`Isolate::current_exe`](crate::Isolate::current_exe) then works anywhere in the program.
///
/// A program can have one. Its argument runs only in an isolate, where nothing of `main` has run. It
/// does not suit a library that is loaded with `dlopen`, since the isolate never loads that. Running before
/// `main` is unsafe code to the compiler, so a crate may deny that lint but not forbid it.
///
/// ```
/// use isojit::{Client, CompileError, Compiler, Finished, Isolate, Job, Task};
///
/// struct Echo;
///
/// impl Compiler for Echo {
///     fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
///         job.succeed(job.request(), None, None)
///     }
/// }
///
/// isojit::register_compiler!(|_setup| Ok(Echo));
///
/// fn main() -> Result<(), isojit::Error> {
///     let client = Client::builder(Isolate::current_exe()).start()?;
///     assert_eq!(&client.submit(Task::new("echo", "hello"))?.wait()?[..], b"hello");
///     Ok(())
/// }
/// ```
#[macro_export]
macro_rules! register_compiler {
    ($make:expr $(,)?) => {
        const _: () = {
            // Apart, so that the caller's code is not inside the constructor's `unsafe`.
            fn serve() {
                $crate::serve_if_isolate($make);
            }

            $crate::__ctor! {
                #[ctor(unsafe)]
                fn serve_before_main() {
                    serve();
                }
            }
        };
    };
}

pub(crate) fn has_serve_hook() -> bool {
    // Relaxed: it guards no data.
    HAS_HOOK.load(Ordering::Relaxed)
}

/// For a process that is about to start the very command that led to it. Unless it is a compiler at
/// work, each isolate would do the same.
pub(crate) fn refuse_unless_serving() -> Result<(), Error> {
    if matches!(process::serving(), Serving::NotAnIsolate | Serving::Yes) {
        return Ok(());
    }
    let reason = "the program was started as an isolate, and would start itself again without end: \
                  call serve_if_isolate first in main, or use register_compiler!";
    if let Some(socket) = process::socket_for_refusal() {
        // If the client cannot be told, it learns of this process's end instead.
        let _ = socket.send(&Hello::ours("", Some(reason.into())).encode(), &[]);
    }
    Err(Error::new(ErrorKind::InvalidArgument, reason))
}
