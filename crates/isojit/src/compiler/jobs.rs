//! One job after another, for one client.

use super::connection::ClientConnection;
use super::{CompileError, Compiler, Job, panic};
use bytemuck::bytes_of;
use isojit_channel::Wake;
use isojit_process::inside::{Thresholds, Usage};
use isojit_protocol::{Offer, Violation, down, split, trim, up};

/// Runs jobs until the client has no more for it. It is false if the isolate is then due for recycling,
/// or is a thread that cannot be trusted.
pub(super) fn run_jobs(
    client: &mut ClientConnection,
    compiler: &mut impl Compiler,
    usage: &mut Usage,
    thresholds: Thresholds,
) -> bool {
    let mut offered = Vec::new();
    while let Ok(serial) = client.host.end.claim(&mut offered) {
        client.serial = serial;
        client.host.end.set_job(serial, false);
        client.host.jobs += 1;
        usage.tasks += 1;
        // An error is the channel's, and has set `leaving` if that follows from it.
        let _ = run_job(client, compiler, &mut offered);
        if client.leaving && client.is_process {
            client.leave_now();
        }
        client.host.end.set_job(serial, true);
        trim(&mut offered);
        if client.leaving || usage.is_over(thresholds) {
            return false;
        }
    }
    true
}

fn run_job(
    client: &mut ClientConnection,
    compiler: &mut impl Compiler,
    offered: &mut Vec<u8>,
) -> Result<(), CompileError> {
    let (offer, _) = split::<Offer>(offered).map_err(|violation| client.broken(violation))?;
    client.context = offer.context;
    client.host.end.set_phase("");
    if let Some(costs) = &mut client.costs {
        costs.begin_job();
    }
    let stamp = client.stamp();
    client.send(up::STARTED, bytes_of(&stamp), &[], Wake::Never)?;
    let mut start = size_of::<Offer>();
    if !offer.is_whole() {
        client.send(up::FETCH, &[], &[], Wake::Now)?;
        match client.receive(offered)? {
            down::REQUEST => start = 0,
            tag => return Err(client.broken(Violation::unexpected(tag))),
        }
    }
    let Some((name, request)) = offered[start..].split_at_checked(offer.name_length as usize)
    else {
        return Err(client.broken(Violation::new("an offer is cut short")));
    };
    let name = String::from_utf8_lossy(name);
    let mut job = Job::new(client, offer, &name, request);
    if !offer.is_whole() {
        // With dumps on, the client first had to write the last task's.
        job.post_dump_time(stamp.time);
    }
    let error =
        match panic::catch(|| job.check_cancelled().and_then(|()| compiler.compile(&mut job))) {
            Ok(Ok(_)) if job.finished => return Ok(()),
            Ok(Ok(_)) => CompileError::new("the compiler returned without ending this job"),
            Ok(Err(error)) => error,
            Err(panicked) => {
                job.replace_isolate();
                panicked
            }
        };
    job.fail(error);
    Ok(())
}
