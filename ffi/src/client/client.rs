//! The client.

use super::builder::isojit_builder;
use super::task::isojit_task;
use super::ticket::isojit_ticket;
use crate::common::arguments::{
    Growable, fill, free, give, growable, object, object_mut, out, put_optional, spend,
};
use crate::common::status::{guard, invalid, isojit_status};
use isojit::{Client, Shutdown};
use std::ffi::c_int;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

/// A runtime's connection to its isolates. Any number of threads may use it at once.
pub struct isojit_client(pub(crate) Arc<Client>);

/// A client's state at one moment.
#[repr(C)]
pub struct isojit_stats {
    pub struct_size: u32,
    /// Isolates that are up, the spare included.
    pub isolates: u32,
    /// Tasks whose start has not been heard.
    pub queued: u64,
    /// Tasks between their start and their last event.
    pub running: u64,
    /// Isolates that have ever come up.
    pub isolates_started: u64,
    /// Handles that either side has lent and not released.
    pub live_handles: u64,
    /// Bytes of output that the output callback was too slow for.
    pub output_dropped: u64,
    /// Graphs that a dump sink did not get, once for each sink.
    pub dumps_lost: u64,
    /// Isolates that have ever come up in the sandbox.
    pub isolates_confined: u64,
    /// Tasks whose outcome was in the cache.
    pub cache_hits: u64,
    /// Tasks that were looked up there in vain.
    pub cache_misses: u64,
    /// Entries that could not be read or written. The first is logged.
    pub cache_errors: u64,
    /// Hits that ended differently under `ISOJIT_CACHE_CHECK_HITS`.
    pub cache_differences: u64,
}
growable!(isojit_stats = 96);

/// Starts a client and, unless they start lazily, waits until its isolates are ready. Whether that
/// works or not, the builder is spent: it can only be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_client_start(
    builder: *mut isojit_builder,
    client: *mut *mut isojit_client,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(client, || {
            Ok(isojit_client(spend(&mut object_mut(builder, "builder")?.0)?.start()?.into()))
        })
    })
}

/// Queues a task. It never blocks and runs no callback. On success the task is spent, and can only
/// be freed; on an error it is as it was. `ticket` may be null, if you do not want one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_client_submit(
    client: *const isojit_client,
    task: *mut isojit_task,
    ticket: *mut *mut isojit_ticket,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        put_optional(ticket, std::ptr::null_mut());
        let (client, task) =
            (object(client, "client")?.0.clone(), &mut object_mut(task, "task")?.0);
        match client.submit(spend(task)?) {
            Ok(_) if ticket.is_null() => Ok(()),
            Ok(submitted) => give(ticket, || Ok(isojit_ticket::new(submitted))),
            Err(rejected) => {
                let error = rejected.error().clone();
                *task = Some(rejected.into_task());
                Err(error.into())
            }
        }
    })
}

/// In manual dispatch, runs the callbacks that are due, and returns without waiting for more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_client_poll(client: *const isojit_client) -> isojit_status {
    // SAFETY: the caller's contract. The clone lets a callback free the client.
    guard(|| Ok(unsafe { object(client, "client") }?.0.clone().poll()?))
}

/// In manual dispatch, gives the descriptor that is readable when `isojit_client_poll` is due. It is
/// the client's, for as long as that lives: only watch it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_client_descriptor(
    client: *const isojit_client,
    descriptor: *mut c_int,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (client, descriptor) = unsafe { (object(client, "client")?, out(descriptor)?) };
        descriptor.write(
            client
                .0
                .descriptor()
                .ok_or_else(|| invalid("the client has no manual dispatch"))?
                .as_raw_fd(),
        );
        Ok(())
    })
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_client_stats(
    client: *const isojit_client,
    stats: *mut isojit_stats,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let now = unsafe { object(client, "client") }?.0.stats();
        let filled = isojit_stats {
            isolates: now.isolates as u32,
            queued: now.queued as u64,
            running: now.running as u64,
            isolates_started: now.isolates_started,
            live_handles: now.live_handles as u64,
            output_dropped: now.output_dropped,
            dumps_lost: now.dumps_lost,
            isolates_confined: now.isolates_confined,
            cache_hits: now.cache_hits,
            cache_misses: now.cache_misses,
            cache_errors: now.cache_errors,
            cache_differences: now.cache_differences,
            ..Growable::blank()
        };
        // SAFETY: the caller's contract.
        unsafe { fill(stats, filled) }
    })
}

pub(crate) fn shutdown_in(drain_ns: u64) -> Shutdown {
    if drain_ns == 0 { Shutdown::Cancel } else { Shutdown::Drain(Duration::from_nanos(drain_ns)) }
}

/// Refuses new tasks, gives the unfinished ones `drain_ns` to finish, cancels the rest, and ends the
/// isolates and the library's threads. Every ticket is then resolved.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_client_shutdown(
    client: *const isojit_client,
    drain_ns: u64,
) -> isojit_status {
    let how = shutdown_in(drain_ns);
    // SAFETY: the caller's contract. The clone lets a callback free the client.
    guard(|| Ok(unsafe { object(client, "client") }?.0.clone().shutdown(how)?))
}

/// Shuts the client down without draining, and frees it. Its listeners are finalised once its tickets
/// are freed too. In a forked child it only forgets the client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_client_free(client: *mut isojit_client) {
    // SAFETY: the caller's contract.
    unsafe { free(client) }
}
