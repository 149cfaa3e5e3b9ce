//! `isojitd status`.

use crate::Trouble;
use crate::options::StatusOptions;
use bytesize::ByteSize;
use isojit_dump::printable;
use isojit_pool::{IsolateStatus, PoolStatus};
use std::io::{self, Write};
use std::time::Duration;

pub fn print(options: &StatusOptions) -> Result<(), Trouble> {
    let status = PoolStatus::of(&options.socket)?;
    let text = if options.json { status.to_json() } else { in_words(&status) };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn in_words(status: &PoolStatus) -> String {
    let PoolStatus {
        capacity,
        isolates,
        isolates_started,
        hosts,
        hosts_waiting,
        leases,
        tasks,
        ..
    } = status;
    let PoolStatus {
        crashes, killed_for_hosts, over_memory, stalls, failed_starts, refusals, ..
    } = status;
    let [mean, longest] =
        [status.total_wait_ns / leases.max(&1), status.longest_wait_ns].map(Duration::from_nanos);
    let mut lines = vec![format!(
        "isolates  {} of at most {capacity}; {isolates_started} started so far",
        isolates.len()
    )];
    lines.extend(isolates.iter().map(isolate_line));
    lines.extend([
        format!("hosts     {hosts} connected, {hosts_waiting} waiting"),
        format!("leases    {leases}, with {tasks} tasks"),
        format!("waits     {mean:.1?} on average, {longest:.1?} at the longest"),
        format!(
            "failures  {crashes} crashed, {killed_for_hosts} killed for hosts, {over_memory} over memory, \
             {stalls} stalled, {failed_starts} failed to start, {refusals} refused"
        ),
    ]);
    if status.log_lines_dropped > 0 {
        lines.insert(
            lines.len() - 1,
            format!("log       {} lines dropped", status.log_lines_dropped),
        );
    }
    lines.extend(
        status.last_failure.iter().map(|failure| format!("  latest: {}", printable(failure))),
    );
    lines.join("\n")
}

fn isolate_line(isolate: &IsolateStatus) -> String {
    let mut parts = vec![format!("{:?}", isolate.state).to_lowercase()];
    parts.extend(isolate.host.map(|host| format!("host {host}")));
    parts.push(format!("{} tasks", isolate.tasks));
    parts.extend(isolate.memory.map(|bytes| ByteSize(bytes).to_string()));
    parts.push(if isolate.confined { "confined" } else { "not confined" }.into());
    format!("  {}: {}", isolate.pid, parts.join(", "))
}
