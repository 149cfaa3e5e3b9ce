//! The ways in which a worker ends a stream.

use isojit_protocol::pool::short_reason;
use isojit_server::messages::End;
use isojit_server::messages::end::Cause;
use std::time::Duration;

pub fn end(cause: Cause, reason: &str) -> End {
    End { cause: cause.into(), reason: short_reason(reason) }
}

pub fn declined(reason: &str) -> End {
    end(Cause::Declined, reason)
}

pub fn failed_start(reason: impl std::fmt::Display) -> End {
    end(Cause::FailedStart, &reason.to_string())
}

pub fn bad_message(what: &str) -> End {
    end(Cause::BadMessage, &format!("the worker cannot use what it was sent: {what}"))
}

pub fn stalled(what: &str, limit: Duration) -> End {
    end(
        Cause::Stalled,
        &format!("the worker took the isolate back, as the host {what} for {limit:?}"),
    )
}
