//! How a process comes to be an isolate.

use super::work::Compiling;
use super::{CompileError, Compiler, panic};
use isojit_channel::Socket;
use isojit_process::inside;
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_HOOK: AtomicBool = AtomicBool::new(false);

/// If a client started this process as an isolate, serves it and exits. Otherwise returns at once.
///
/// Call it first in `main`. `make` gets the client's [setup](crate::ClientBuilder::setup) bytes;
/// its error fails the isolate's start, and the client reports the reason.
pub fn serve_if_isolate<C: Compiler>(make: impl FnOnce(&[u8]) -> Result<C, CompileError>) {
    // Relaxed: it guards no data.
    HAS_HOOK.store(true, Ordering::Relaxed);
    inside::serve_if_isolate(|greeting| {
        panic::install_hook();
        Compiling::start(greeting, make)
    });
}

pub(crate) fn serve_thread<C: Compiler>(
    socket: Socket,
    make: impl FnOnce(&[u8]) -> Result<C, CompileError>,
) {
    inside::serve_thread(socket, |greeting| Compiling::start(greeting, make));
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
