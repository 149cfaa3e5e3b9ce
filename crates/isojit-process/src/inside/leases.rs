//! A pool's isolate serves one host after another.

use super::host::Host;
use super::recycling::{Thresholds, Usage};
use super::refusal::Refusal;
use super::work::Work;
use isojit_channel::linux::process::OwnOutput;
use isojit_channel::{Packet, Socket};
use isojit_protocol::pool::{FromIsolate, Message, ToIsolate, short_reason};
use std::os::fd::AsFd;
use std::sync::Arc;

/// What lasts from one lease to the next.
pub(super) struct Lendable<W> {
    pub socket: Arc<Socket>,
    pub output: OwnOutput,
    pub work: W,
    pub usage: Usage,
    /// The pool's.
    pub thresholds: Thresholds,
}

impl<W: Work> Lendable<W> {
    /// Returns when the pool hangs up, or the isolate is due for recycling.
    pub fn serve(mut self) {
        while let Ok(packet) = self.socket.await_packet(ToIsolate::LIMIT, None)
            && let Ok(ToIsolate::Lease {}) = ToIsolate::decode(&packet.bytes)
        {
            let refused = |Refusal(reason)| FromIsolate::Refused { reason: short_reason(&reason) };
            let message = self.serve_host(packet).unwrap_or_else(refused);
            let exits = matches!(message, FromIsolate::Returned { exits: true, .. });
            if self.socket.send(&message.encode(), &[]).is_err() || exits {
                return;
            }
        }
    }

    /// Everything of the host's is dropped when this returns.
    fn serve_host(&mut self, packet: Packet) -> Result<FromIsolate, Refusal> {
        if packet.lacks_fds {
            return Err(Refusal("the isolate has no descriptors to spare".into()));
        }
        let mut fds = packet.fds.into_iter();
        let (Some(memory), Some(notifier), Some(pipe)) = (fds.next(), fds.next(), fds.next())
        else {
            return Err(Refusal("a lease lacks descriptors".into()));
        };
        let (mut host, _) = Host::open(self.socket.clone(), (memory, notifier), fds.next())?;
        host.is_borrower = true;
        let thresholds = self.thresholds.lower(Thresholds::of(&host.settings));
        // What earlier hosts have left must not count against this one's limit.
        if self.usage.is_over(thresholds) || self.output.redirect(Some(pipe.as_fd())).is_err() {
            return Ok(FromIsolate::Returned { tasks: 0, exits: true });
        }
        let (host, stays) = self.work.run(host, &mut self.usage, thresholds);
        let has_own_output = self.output.redirect(None).is_ok();
        Ok(FromIsolate::Returned { tasks: host.jobs, exits: !(stays && has_own_output) })
    }
}
