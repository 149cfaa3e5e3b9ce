//! Tickets.

use super::code::isojit_code;
use super::events::isojit_failure;
use super::summary::{KeptSummary, isojit_summary};
use super::task::{change, isojit_task};
use crate::common::arguments::{
    Owned, fill, free, isojit_finalise_fn, object, put_optional, required,
};
use crate::common::status::{Checked, guard, invalid, isojit_status};
use isojit::{Code, Error, ErrorKind, Ticket};
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A submitted task. It resolves once, after listeners have heard the last event and all that was
/// lent is finalised. Any number of threads may use it at once.
pub struct isojit_ticket(Arc<Inner>);

struct Inner {
    ticket: Ticket,
    /// Keeps alive what the caller was given pointers to.
    outcome: OnceLock<Result<Code, Error>>,
    summary: OnceLock<KeptSummary>,
}

impl isojit_ticket {
    pub(crate) fn new(ticket: Ticket) -> Self {
        Self(Arc::new(Inner { ticket, outcome: OnceLock::new(), summary: OnceLock::new() }))
    }
}

impl Inner {
    fn kept(&self) -> Checked<&Result<Code, Error>> {
        match self.ticket.check() {
            None => Err(Error::new(ErrorKind::Pending, "the task has not ended yet").into()),
            Some(Err(error)) if error.kind() == ErrorKind::Forked => Err(error.into()),
            Some(outcome) => Ok(self.outcome.get_or_init(|| outcome)),
        }
    }

    unsafe fn give_code(&self, place: *mut isojit_code) -> Checked<()> {
        let code = self.kept()?.as_ref().map_err(Error::clone)?;
        // SAFETY: the caller's contract.
        if place.is_null() { Ok(()) } else { unsafe { fill(place, isojit_code::of(code)) } }
    }
}

unsafe fn wait_with(
    ticket: *const isojit_ticket,
    code: *mut isojit_code,
    wait: impl FnOnce(&Ticket) -> Result<Code, Error>,
) -> isojit_status {
    // SAFETY: the caller's contract. The clone lets a callback free the ticket.
    guard(|| unsafe {
        let inner = object(ticket, "ticket")?.0.clone();
        wait(&inner.ticket)?;
        inner.give_code(code)
    })
}

/// The compilation's id, as listeners see it, or 0 for a null ticket.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_id(ticket: *const isojit_ticket) -> u64 {
    // SAFETY: the caller's contract.
    unsafe { ticket.as_ref() }.map_or(0, |ticket| ticket.0.ticket.id())
}

/// Waits up to `timeout_ns`, which may be `ISOJIT_UNLIMITED`, and then is `isojit_ticket_check`. In
/// manual dispatch it runs callbacks meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_wait(
    ticket: *const isojit_ticket,
    timeout_ns: u64,
    code: *mut isojit_code,
) -> isojit_status {
    // SAFETY: the caller's contract.
    unsafe { wait_with(ticket, code, |it| it.wait_timeout(Duration::from_nanos(timeout_ns))) }
}

/// Like `isojit_ticket_wait`, but returns `ISOJIT_ERROR_INTERRUPTED` once a signal's handler has run on
/// this thread, with or without `SA_RESTART`. The task goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_wait_interruptible(
    ticket: *const isojit_ticket,
    timeout_ns: u64,
    code: *mut isojit_code,
) -> isojit_status {
    // SAFETY: the caller's contract.
    unsafe { wait_with(ticket, code, |it| it.wait_interruptible(Duration::from_nanos(timeout_ns))) }
}

/// Hears that a task has resolved. `ticket` is lent until it returns, and must not be freed.
pub type isojit_resolved_fn =
    Option<unsafe extern "C" fn(data: *mut c_void, ticket: *const isojit_ticket)>;

/// Has `resolved` called once, even if you free the ticket first. It is a callback like a listener, but
/// if the ticket has already resolved, this call runs it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_on_resolved(
    ticket: *const isojit_ticket,
    resolved: isojit_resolved_fn,
    data: *mut c_void,
    finalise: isojit_finalise_fn,
) -> isojit_status {
    guard(|| {
        let (data, resolved) = (Owned::new(data, finalise), required(resolved, "resolved")?);
        // SAFETY: the caller's contract.
        let inner = unsafe { object(ticket, "ticket") }?.0.clone();
        let lent = isojit_ticket(inner.clone());
        // SAFETY: the host gave the function and its data together.
        inner.ticket.on_resolved(move |_| unsafe { resolved(data.get(), &lent) });
        Ok(())
    })
}

/// Fills `summary`, or returns `ISOJIT_ERROR_PENDING`. What it points to lasts until the ticket is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_summary(
    ticket: *const isojit_ticket,
    summary: *mut isojit_summary,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let inner = &object(ticket, "ticket")?.0;
        inner.kept()?;
        let kept = inner
            .summary
            .get_or_init(|| KeptSummary::new(inner.ticket.summary().unwrap_or_default()));
        fill(summary, kept.for_c())
    })
}

/// Returns the task's outcome, or `ISOJIT_ERROR_PENDING`. On success it fills `code`, unless that is
/// null, with bytes that last until the ticket is freed. It neither blocks nor runs callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_check(
    ticket: *const isojit_ticket,
    code: *mut isojit_code,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { object(ticket, "ticket")?.0.give_code(code) })
}

/// Fills `failure` for a task that started and failed. Its reason lasts until the ticket is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_failure(
    ticket: *const isojit_ticket,
    failure: *mut isojit_failure,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let failed = object(ticket, "ticket")?.0.kept()?.as_ref().err().and_then(Error::failure);
        fill(failure, isojit_failure::of(failed.ok_or_else(|| invalid("the task has no failure"))?))
    })
}

/// Cancels the task. `done`, which may be null, gets 1 if its code will not be installed, and 0 if its
/// outcome was already decided. A running compiler is asked to stop, and killed if it does not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_cancel(
    ticket: *const isojit_ticket,
    done: *mut u32,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(ticket, "ticket")
            .map(|ticket| put_optional(done, ticket.0.clone().ticket.cancel().into()))
    })
}

/// Like `isojit_ticket_cancel`, but a running compiler is killed at once, also after an earlier cancel. A
/// thread isolate can only be asked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_cancel_now(
    ticket: *const isojit_ticket,
    done: *mut u32,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(ticket, "ticket")
            .map(|ticket| put_optional(done, ticket.0.clone().ticket.cancel_now().into()))
    })
}

/// Has `task` run once the task of `ticket` has succeeded, with that task's code as its next input. Both must be
/// of one client. If that task has no code, this one is dequeued with the same error. The ticket may be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_after(
    task: *mut isojit_task,
    ticket: *const isojit_ticket,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let ticket = object(ticket, "ticket")?;
        change(task, |task| task.after(&ticket.0.ticket))
    })
}

/// Changes the priority. `done`, which may be null, gets 0 if the task no longer waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_set_priority(
    ticket: *const isojit_ticket,
    priority: i32,
    done: *mut u32,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(ticket, "ticket")
            .map(|ticket| put_optional(done, ticket.0.clone().ticket.set_priority(priority).into()))
    })
}

/// Frees a ticket. Its task runs on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_ticket_free(ticket: *mut isojit_ticket) {
    // SAFETY: the caller's contract.
    unsafe { free(ticket) }
}
