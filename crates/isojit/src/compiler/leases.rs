//! A pool's isolate serves one host after another.

use super::connection::ClientConnection;
use super::cost::CostMeter;
use super::recycling::{Thresholds, Usage};
use super::work::Work;
use isojit_channel::Socket;
use isojit_channel::linux::process::OwnOutput;
use isojit_channel::linux::reads::Reads;
use isojit_protocol::pool::{FromIsolate, Message, ToIsolate, short_reason};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

/// What lasts from one lease to the next.
struct Lendable<'a, W> {
    socket: Arc<Socket>,
    output: &'a OwnOutput,
    work: &'a mut W,
    usage: Usage,
    /// The pool's.
    thresholds: Thresholds,
    costs: Option<CostMeter>,
    reads: Option<Reads>,
}

/// Returns when the pool hangs up, or the isolate is due for recycling.
pub(super) fn serve_leases(
    mut pool: ClientConnection,
    output: &OwnOutput,
    work: &mut impl Work,
    usage: Usage,
    thresholds: Thresholds,
) {
    let (socket, costs) = (pool.socket.clone(), pool.costs.take());
    let reads = pool.reads.take();
    // Its channel only brought the setup.
    drop(pool);
    let mut isolate = Lendable { socket, output, work, usage, thresholds, costs, reads };
    while let Ok(packet) = isolate.socket.await_packet(ToIsolate::LIMIT, None)
        && let Ok(ToIsolate::Lease {}) = ToIsolate::decode(&packet.bytes)
    {
        let lent = match packet.lacks_fds {
            true => Err("the isolate has no descriptors to spare".into()),
            false => isolate.serve_host(packet.fds),
        };
        let message =
            lent.unwrap_or_else(|reason| FromIsolate::Refused { reason: short_reason(&reason) });
        let exits = matches!(message, FromIsolate::Returned { exits: true, .. });
        if isolate.socket.send(&message.encode(), &[]).is_err() || exits {
            return;
        }
    }
}

impl<W: Work> Lendable<'_, W> {
    /// Everything of the host's is dropped when this returns.
    fn serve_host(&mut self, fds: Vec<OwnedFd>) -> Result<FromIsolate, String> {
        let mut fds = fds.into_iter();
        let (channel, pipe) =
            fds.next().zip(fds.next()).zip(fds.next()).ok_or("a lease lacks descriptors")?;
        let (mut host, greeting) =
            ClientConnection::open(self.socket.clone(), true, channel, fds.next())?;
        (host.is_lent, host.takes_warnings, host.takes_dump_times) = (true, true, true);
        let thresholds = self.thresholds.lower(Thresholds::of(&greeting.settings));
        // What earlier hosts have left must not count against this one's limit.
        if self.usage.is_over(thresholds) || self.output.redirect(Some(pipe.as_fd())).is_err() {
            return Ok(FromIsolate::Returned { tasks: 0, exits: true });
        }
        host.costs = self.costs.take_if(|_| greeting.settings.costs != 0);
        host.reads = self.reads.take();
        let stays = self.work.run(&mut host, &mut self.usage, thresholds);
        self.reads = host.reads.take();
        self.costs = self.costs.take().or(host.costs.take());
        let has_own_output = self.output.redirect(None).is_ok();
        Ok(FromIsolate::Returned { tasks: host.jobs, exits: !(stays && has_own_output) })
    }
}
