//! Running a pool inside this process.

use super::builder::{isojit_log_fn, logger};
use super::client::shutdown_in;
use super::isolate::copy;
use super::sandbox::isojit_sandbox;
use crate::common::arguments::{
    bytes, free, give, isojit_finalise_fn, isojit_write_fn, known, limit, object, object_mut,
    os_text, print, spend, update,
};
use crate::common::isolate::isojit_isolate;
use crate::common::status::{Checked, guard, isojit_status};
use ::isojit_pool::{Pool, PoolBuilder, PoolStatus};
use isojit::Sandbox;
use std::ffi::{c_char, c_void};
use std::time::Duration;

/// Collects a pool's options.
pub struct isojit_pool_builder(Option<PoolBuilder>);

/// A few warm isolates, lent to all the processes of a machine. It runs on one thread of its own.
pub struct isojit_pool(Pool);

/// An `ISOJIT_POOL_OPTION_` number. Times are nanoseconds, and switches are 0 or 1.
pub type isojit_pool_option = u32;
/// The most isolates at once, from 1 to 256. The default is the number of cores.
pub const ISOJIT_POOL_OPTION_ISOLATES: isojit_pool_option = 1;
/// So many isolates are started at once, and stay however idle the pool is. The default is 0.
pub const ISOJIT_POOL_OPTION_WARM: isojit_pool_option = 2;
/// The most hosts that may wait for an isolate. Further ones are refused. The default is 4,096.
pub const ISOJIT_POOL_OPTION_WAITING_HOSTS: isojit_pool_option = 3;
/// The bytes at which an isolate is killed, whatever its host allows. The default is `ISOJIT_UNLIMITED`.
pub const ISOJIT_POOL_OPTION_MEMORY_LIMIT: isojit_pool_option = 4;
/// Replace an isolate after this many tasks, of all hosts together.
pub const ISOJIT_POOL_OPTION_RECYCLE_AFTER_TASKS: isojit_pool_option = 5;
/// Replace an isolate that holds more bytes between tasks. The default is three quarters of the memory limit.
pub const ISOJIT_POOL_OPTION_RECYCLE_ABOVE_MEMORY: isojit_pool_option = 6;
/// While others wait, a host begins no task once it has had its isolate for this long. The default is 10 ms.
pub const ISOJIT_POOL_OPTION_TIME_SLICE: isojit_pool_option = 7;
/// While others wait, a host loses its isolate once it has been stopped for this long, or has left the
/// compiler waiting. Its task ends as a temporary bailout. The default is 1 s.
pub const ISOJIT_POOL_OPTION_STALL_LIMIT: isojit_pool_option = 8;
/// How long a compiler gets to give up the task of a host that has gone. The default is 50 ms.
pub const ISOJIT_POOL_OPTION_CANCEL_GRACE: isojit_pool_option = 9;
/// How long an isolate gets to start and make its compiler. The default is 30 s.
pub const ISOJIT_POOL_OPTION_START_TIMEOUT: isojit_pool_option = 10;
/// An isolate exits after this long without a host, unless it is kept warm. The default is 60 s.
pub const ISOJIT_POOL_OPTION_IDLE_TIMEOUT: isojit_pool_option = 11;
/// Have this process adopt what its isolates leave behind. The pool then reaps EVERY child of the
/// process, so it suits a process that has no others.
pub const ISOJIT_POOL_OPTION_ADOPT_ORPHANS: isojit_pool_option = 12;

unsafe fn configure(
    builder: *mut isojit_pool_builder,
    change: impl FnOnce(PoolBuilder) -> PoolBuilder,
) -> Checked<()> {
    // SAFETY: the caller's contract.
    update(&mut unsafe { object_mut(builder, "builder") }?.0, change)
}

/// Begins to configure a pool that listens at the socket `path`, and whose compilers run in `isolate`.
/// That must be a process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_new(
    path: *const c_char,
    length: usize,
    isolate: *const isojit_isolate,
    builder: *mut *mut isojit_pool_builder,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(builder, || {
            Ok(isojit_pool_builder(Some(Pool::builder(os_text(path, length)?, copy(isolate)?))))
        })
    })
}

/// Sets an option. Values that cannot work are an error of `isojit_pool_start`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_set(
    builder: *mut isojit_pool_builder,
    option: isojit_pool_option,
    value: u64,
) -> isojit_status {
    guard(|| {
        let set: Option<fn(PoolBuilder, u64) -> PoolBuilder> = match option {
            ISOJIT_POOL_OPTION_ISOLATES => Some(|b, n| b.isolates(n as usize)),
            ISOJIT_POOL_OPTION_WARM => Some(|b, n| b.warm(n as usize)),
            ISOJIT_POOL_OPTION_WAITING_HOSTS => Some(|b, n| b.waiting_hosts(n as usize)),
            ISOJIT_POOL_OPTION_MEMORY_LIMIT => Some(|b, n| b.memory_limit(limit(n))),
            ISOJIT_POOL_OPTION_RECYCLE_AFTER_TASKS => Some(|b, n| b.recycle_after_tasks(n)),
            ISOJIT_POOL_OPTION_RECYCLE_ABOVE_MEMORY => Some(|b, n| b.recycle_above_memory(n)),
            ISOJIT_POOL_OPTION_TIME_SLICE => Some(|b, n| b.time_slice(Duration::from_nanos(n))),
            ISOJIT_POOL_OPTION_STALL_LIMIT => Some(|b, n| b.stall_limit(Duration::from_nanos(n))),
            ISOJIT_POOL_OPTION_CANCEL_GRACE => Some(|b, n| b.cancel_grace(Duration::from_nanos(n))),
            ISOJIT_POOL_OPTION_START_TIMEOUT => {
                Some(|b, n| b.start_timeout(Duration::from_nanos(n)))
            }
            ISOJIT_POOL_OPTION_IDLE_TIMEOUT => Some(|b, n| b.idle_timeout(Duration::from_nanos(n))),
            ISOJIT_POOL_OPTION_ADOPT_ORPHANS => Some(|b, n| b.adopt_orphans(n != 0)),
            _ => None,
        };
        let set = known(set, "option of a pool", option)?;
        // SAFETY: the caller's contract.
        unsafe { configure(builder, |builder| set(builder, value)) }
    })
}

/// Sets the setup of the first warm isolates. Later ones have that of the latest host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_setup(
    builder: *mut isojit_pool_builder,
    setup: *const c_void,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        bytes(setup, length).and_then(|setup| configure(builder, |it| it.setup(setup)))
    })
}

/// As `isojit_builder_sandbox`, for the pool's isolates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_sandbox(
    builder: *mut isojit_pool_builder,
    sandbox: isojit_sandbox,
) -> isojit_status {
    let sandbox = known(Sandbox::from_number(sandbox), "sandbox", sandbox);
    // SAFETY: the caller's contract.
    guard(|| sandbox.and_then(|sandbox| unsafe { configure(builder, |it| it.sandbox(sandbox)) }))
}

/// As `isojit_builder_sandbox_read`, for the pool's isolates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_sandbox_read(
    builder: *mut isojit_pool_builder,
    path: *const c_char,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        os_text(path, length).and_then(|path| configure(builder, |it| it.sandbox_read(path)))
    })
}

/// As `isojit_builder_sandbox_env`, for the pool's isolates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_sandbox_env(
    builder: *mut isojit_pool_builder,
    name: *const c_char,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        os_text(name, length).and_then(|name| configure(builder, |it| it.sandbox_env(name)))
    })
}

/// Lets hosts of this user connect, besides those of the pool's own. It may be repeated. Hosts share
/// compilers, so they must trust each other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_allow_user(
    builder: *mut isojit_pool_builder,
    user: u32,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { configure(builder, |it| it.allow_user(user)) })
}

/// Sets where the pool's messages go. `log` runs on a thread of its own. While it is 1,024 messages
/// behind, further ones are dropped, and counted in the status.
/// It must not free the pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_log(
    builder: *mut isojit_pool_builder,
    log: isojit_log_fn,
    data: *mut c_void,
    finalise: isojit_finalise_fn,
) -> isojit_status {
    guard(|| {
        let logger = logger(log, data, finalise)?;
        // SAFETY: the caller's contract.
        unsafe { configure(builder, |it| it.log(logger)) }
    })
}

/// Frees a builder, whether or not it has started a pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_builder_free(builder: *mut isojit_pool_builder) {
    // SAFETY: the caller's contract.
    unsafe { free(builder) }
}

/// Takes the socket, and starts the pool's thread. A socket that a dead pool has left is replaced, and one
/// at which a process listens is an error. Whether it works or not, the builder is spent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_start(
    builder: *mut isojit_pool_builder,
    pool: *mut *mut isojit_pool,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(pool, || Ok(isojit_pool(spend(&mut object_mut(builder, "builder")?.0)?.start()?)))
    })
}

/// Gives `write` the pool's status, as the JSON object that `isojitd status --json` prints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_status_json(
    pool: *const isojit_pool,
    write: isojit_write_fn,
    data: *mut c_void,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { print(write, data, &object(pool, "pool")?.0.status()?.to_json()) })
}

/// The same for the pool whose socket is at `path`, in whatever process it runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_status_json_of(
    path: *const c_char,
    length: usize,
    write: isojit_write_fn,
    data: *mut c_void,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { print(write, data, &PoolStatus::of(os_text(path, length)?)?.to_json()) })
}

/// Gives up the socket at once, and lends no more. Running tasks get `drain_ns` to finish. It returns when
/// the isolates have ended. A call from another thread can shorten the time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_shutdown(
    pool: *const isojit_pool,
    drain_ns: u64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| Ok(unsafe { object(pool, "pool") }?.0.shutdown(shutdown_in(drain_ns))?))
}

/// Shuts the pool down without draining, and frees it. In a forked child it only forgets the pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_pool_free(pool: *mut isojit_pool) {
    // SAFETY: the caller's contract.
    unsafe { free(pool) }
}
