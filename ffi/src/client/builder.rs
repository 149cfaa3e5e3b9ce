//! A client's options.

use super::events::{ForeignListener, isojit_listener};
use super::isolate::copy;
use crate::common::arguments::{
    Owned, bytes, free, give, isojit_finalise_fn, isojit_write_fn, known, limit, object_mut, parts,
    required, text, update,
};
use crate::common::isolate::isojit_isolate;
use crate::common::status::{Checked, guard, isojit_status, same_numbers};
use isojit::{Client, ClientBuilder, Fault, LogLevel};
use std::ffi::{c_char, c_void};
use std::time::Duration;

/// Collects a client's options.
pub struct isojit_builder(pub(crate) Option<ClientBuilder>);

/// An `ISOJIT_OPTION_` number. Times are nanoseconds, and switches are 0 or 1.
pub type isojit_option = u32;
/// How many compilations can run at once, from 1 (the default) to 256.
pub const ISOJIT_OPTION_ISOLATES: isojit_option = 1;
/// How many tasks may wait. The default is 16,384.
pub const ISOJIT_OPTION_QUEUE_CAPACITY: isojit_option = 2;
/// The most bytes in a request, an answer, a lazy value or code. The default is 256 MiB.
pub const ISOJIT_OPTION_MESSAGE_LIMIT: isojit_option = 3;
/// How long a side spins for the other before it sleeps. The default is 20 microseconds, and zero
/// never spins. While cores are free, the wait for a busy peer's next task or call is 16 times as long, up
/// to 320 microseconds.
pub const ISOJIT_OPTION_SPIN: isojit_option = 4;
/// How long a compilation may run, or `ISOJIT_UNLIMITED`. The default is 60 s. Time in the queue, and
/// time spent waiting for the runtime, do not count.
pub const ISOJIT_OPTION_DEADLINE: isojit_option = 5;
/// The bytes at which a compiling isolate is killed, its libraries' code aside. The default is `ISOJIT_UNLIMITED`.
pub const ISOJIT_OPTION_MEMORY_LIMIT: isojit_option = 6;
/// Replace an isolate after this many tasks.
pub const ISOJIT_OPTION_RECYCLE_AFTER_TASKS: isojit_option = 7;
/// Replace an isolate that holds more bytes between tasks. The default is three quarters of
/// the memory limit.
pub const ISOJIT_OPTION_RECYCLE_ABOVE_MEMORY: isojit_option = 8;
/// How long an isolate gets to heed a cancel, or to exit, before it is killed. The default is 1 s.
pub const ISOJIT_OPTION_GRACE: isojit_option = 9;
/// How long an isolate gets to start and make its compiler. The default is 30 s.
pub const ISOJIT_OPTION_START_TIMEOUT: isojit_option = 10;
/// Keep one more isolate ready, so that a crash costs no start-up.
pub const ISOJIT_OPTION_SPARE: isojit_option = 11;
/// Start isolates only at the first task.
pub const ISOJIT_OPTION_LAZY_START: isojit_option = 12;
/// Let isolates exit after this long without a task.
pub const ISOJIT_OPTION_IDLE_TIMEOUT: isojit_option = 13;
/// Run callbacks only inside your own calls of `isojit_client_poll`, `isojit_ticket_wait`,
/// `isojit_client_shutdown` and `isojit_client_free`.
pub const ISOJIT_OPTION_MANUAL_DISPATCH: isojit_option = 14;
/// After this many failures the failure action steps down. The default is 8.
pub const ISOJIT_OPTION_PROBLEM_LIMIT: isojit_option = 15;
/// The most bytes in one bundle. The default is 256 MiB.
pub const ISOJIT_OPTION_BUNDLE_LIMIT: isojit_option = 16;
/// How much CPU time a compilation may use, over all of the isolate's threads. The default is
/// `ISOJIT_UNLIMITED`.
pub const ISOJIT_OPTION_CPU_LIMIT: isojit_option = 17;
/// How long an isolate gets to heed a cancel. The default is `ISOJIT_OPTION_GRACE`, and 0 kills at once.
pub const ISOJIT_OPTION_CANCEL_GRACE: isojit_option = 18;
/// The most bytes in a code file, or in any other file that an isolate writes. The default is 16 GiB.
pub const ISOJIT_OPTION_CODE_FILE_LIMIT: isojit_option = 19;
/// Add to each ticket's summary what takes time to find out: CPU time, peak memory, time by phase, and
/// the backtrace of an error.
pub const ISOJIT_OPTION_DETAILED_SUMMARIES: isojit_option = 20;

/// An `ISOJIT_LOG_` number.
pub type isojit_log_level = u32;
/// Something of the host's own went wrong.
pub const ISOJIT_LOG_ERROR: isojit_log_level = 1;
/// Something was contained, such as a crash or a failed start.
pub const ISOJIT_LOG_WARNING: isojit_log_level = 2;
/// Only from a pool: one host's failure, of which that host is told as well.
pub const ISOJIT_LOG_INFO: isojit_log_level = 3;
same_numbers!(LogLevel: ISOJIT_LOG_ERROR = Error, ISOJIT_LOG_WARNING = Warning, ISOJIT_LOG_INFO = Info);

/// Takes one of the library's messages.
pub type isojit_log_fn = Option<
    unsafe extern "C" fn(
        data: *mut c_void,
        level: isojit_log_level,
        message: *const c_char,
        length: usize,
    ),
>;

/// An `ISOJIT_FAULT_` number. A thread isolate takes only the first three.
pub type isojit_fault = u32;
/// A temporary bailout.
pub const ISOJIT_FAULT_BAILOUT: isojit_fault = 1;
/// A permanent bailout.
pub const ISOJIT_FAULT_PERMANENT_BAILOUT: isojit_fault = 2;
/// A panic. A C compiler sees its call fail with `ISOJIT_ERROR_INTERNAL`.
pub const ISOJIT_FAULT_PANIC: isojit_fault = 3;
/// Death by SIGSEGV.
pub const ISOJIT_FAULT_SEGV: isojit_fault = 4;
/// Death by SIGABRT.
pub const ISOJIT_FAULT_ABORT: isojit_fault = 5;
/// An exit with status 1.
pub const ISOJIT_FAULT_EXIT: isojit_fault = 6;
/// Sleep without end.
pub const ISOJIT_FAULT_HANG: isojit_fault = 7;
/// Allocation until the memory limit, which must be set.
pub const ISOJIT_FAULT_OOM: isojit_fault = 8;
same_numbers!(Fault:
    ISOJIT_FAULT_BAILOUT = Bailout, ISOJIT_FAULT_PERMANENT_BAILOUT = PermanentBailout,
    ISOJIT_FAULT_PANIC = Panic, ISOJIT_FAULT_SEGV = Segv, ISOJIT_FAULT_ABORT = Abort,
    ISOJIT_FAULT_EXIT = Exit, ISOJIT_FAULT_HANG = Hang, ISOJIT_FAULT_OOM = Oom,
);

pub(crate) unsafe fn configure(
    builder: *mut isojit_builder,
    change: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Checked<()> {
    // SAFETY: the caller's contract.
    update(&mut unsafe { object_mut(builder, "builder") }?.0, change)
}

/// Begins to configure a client whose compilers run in `isolate`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_new(
    isolate: *const isojit_isolate,
    builder: *mut *mut isojit_builder,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { give(builder, || Ok(isojit_builder(Some(Client::builder(copy(isolate)?))))) })
}

/// Sets an option. Values that cannot work are an error of `isojit_client_start`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_set(
    builder: *mut isojit_builder,
    option: isojit_option,
    value: u64,
) -> isojit_status {
    guard(|| {
        let set: Option<fn(ClientBuilder, u64) -> ClientBuilder> = match option {
            ISOJIT_OPTION_ISOLATES => Some(|b, n| b.isolates(n as usize)),
            ISOJIT_OPTION_QUEUE_CAPACITY => Some(|b, n| b.queue_capacity(n as usize)),
            ISOJIT_OPTION_MESSAGE_LIMIT => Some(|b, n| b.message_limit(n as usize)),
            ISOJIT_OPTION_SPIN => Some(|b, n| b.spin(Duration::from_nanos(n))),
            ISOJIT_OPTION_DEADLINE => Some(|b, n| b.deadline(limit(n).map(Duration::from_nanos))),
            ISOJIT_OPTION_MEMORY_LIMIT => Some(|b, n| b.memory_limit(limit(n))),
            ISOJIT_OPTION_RECYCLE_AFTER_TASKS => Some(|b, n| b.recycle_after_tasks(n)),
            ISOJIT_OPTION_RECYCLE_ABOVE_MEMORY => Some(|b, n| b.recycle_above_memory(n)),
            ISOJIT_OPTION_GRACE => Some(|b, n| b.grace(Duration::from_nanos(n))),
            ISOJIT_OPTION_START_TIMEOUT => Some(|b, n| b.start_timeout(Duration::from_nanos(n))),
            ISOJIT_OPTION_SPARE => Some(|b, n| b.spare(n != 0)),
            ISOJIT_OPTION_LAZY_START => Some(|b, n| b.lazy_start(n != 0)),
            ISOJIT_OPTION_IDLE_TIMEOUT => Some(|b, n| b.idle_timeout(Duration::from_nanos(n))),
            ISOJIT_OPTION_MANUAL_DISPATCH => Some(|b, n| b.manual_dispatch(n != 0)),
            ISOJIT_OPTION_PROBLEM_LIMIT => Some(|b, n| b.problem_limit(n)),
            ISOJIT_OPTION_BUNDLE_LIMIT => Some(|b, n| b.bundle_limit(n)),
            ISOJIT_OPTION_CPU_LIMIT => Some(|b, n| b.cpu_limit(limit(n).map(Duration::from_nanos))),
            ISOJIT_OPTION_CANCEL_GRACE => Some(|b, n| b.cancel_grace(Duration::from_nanos(n))),
            ISOJIT_OPTION_CODE_FILE_LIMIT => Some(|b, n| b.code_file_limit(n)),
            ISOJIT_OPTION_DETAILED_SUMMARIES => Some(|b, n| b.detailed_summaries(n != 0)),
            _ => None,
        };
        let set = known(set, "option", option)?;
        // SAFETY: the caller's contract.
        unsafe { configure(builder, |builder| set(builder, value)) }
    })
}

/// Sets the configuration bytes from which each fresh isolate makes its compiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_setup(
    builder: *mut isojit_builder,
    setup: *const c_void,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        bytes(setup, length).and_then(|setup| configure(builder, |builder| builder.setup(setup)))
    })
}

/// Sets the identity that isolates must have. By default it is the first one's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_identity(
    builder: *mut isojit_builder,
    identity: *const c_char,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        text(identity, length)
            .and_then(|identity| configure(builder, |builder| builder.identity(identity)))
    })
}

/// Adds a listener for every task. Listeners run in the order in which they were added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_listener(
    builder: *mut isojit_builder,
    listener: *const isojit_listener,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        ForeignListener::read(listener)
            .and_then(|listener| configure(builder, |builder| builder.listener(listener)))
    })
}

pub(crate) fn logger(
    log: isojit_log_fn,
    data: *mut c_void,
    finalise: isojit_finalise_fn,
) -> Checked<impl Fn(LogLevel, &str) + Send + Sync + 'static> {
    let (data, log) = (Owned::new(data, finalise), required(log, "log")?);
    Ok(move |level: LogLevel, message: &str| {
        let (message, length) = parts(Some(message));
        // SAFETY: the host gave the function and its data together.
        unsafe { log(data.get(), level as u32, message, length) }
    })
}

/// Sets where the library's messages go. Without this it says nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_log(
    builder: *mut isojit_builder,
    log: isojit_log_fn,
    data: *mut c_void,
    finalise: isojit_finalise_fn,
) -> isojit_status {
    guard(|| {
        let logger = logger(log, data, finalise)?;
        // SAFETY: the caller's contract.
        unsafe { configure(builder, |builder| builder.log(logger)) }
    })
}

/// Passes on what isolates print. If `write` falls 4 MiB behind, output is dropped and counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_output(
    builder: *mut isojit_builder,
    write: isojit_write_fn,
    data: *mut c_void,
    finalise: isojit_finalise_fn,
) -> isojit_status {
    guard(|| {
        let (data, write) = (Owned::new(data, finalise), required(write, "write")?);
        // SAFETY: the caller's contract, and the host gave the function and its data together.
        unsafe {
            configure(builder, |builder| {
                builder.output(move |bytes| write(data.get(), bytes.as_ptr().cast(), bytes.len()))
            })
        }
    })
}

/// Has the isolate really commit `fault` just after the front-end tier event of tasks called `name`,
/// or of all if that is "*". If `once` is not 0, second attempts are spared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_crash_at(
    builder: *mut isojit_builder,
    name: *const c_char,
    length: usize,
    fault: isojit_fault,
    once: u32,
) -> isojit_status {
    guard(|| {
        let fault = known(Fault::from_number(fault), "fault", fault)?;
        // SAFETY: the caller's contract.
        unsafe {
            text(name, length).and_then(|name| {
                configure(builder, |builder| builder.crash_at(name, fault, once != 0))
            })
        }
    })
}

/// Frees a builder, whether or not it has started a client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_free(builder: *mut isojit_builder) {
    // SAFETY: the caller's contract.
    unsafe { free(builder) }
}
