//! Finding a worker for each of a host's offers. An offer stays open until a worker has an isolate for it, so
//! the wait is time in the queue, and the host can still cancel the task or run it elsewhere.

use super::attempt::{self, Claimed, Stop};
use super::cluster::{Cluster, LONGEST_LOOK};
use super::sending::Sender;
use super::stream::Broken;
use isojit_channel::SeenOffer;
use isojit_channel::linux::process::exit_now;
use isojit_dump::Escaped;
use isojit_process::TICK;
use isojit_process::inside::{Greeting, Host, Thresholds, Usage, Work};
use isojit_protocol::Terms;
use isojit_protocol::handshake::{Hello, flags};
use isojit_protocol::relay::UNREACHABLE;
use std::io::Write;
use std::time::{Duration, Instant};

pub struct Relaying {
    pub cluster: Cluster,
    pub linger: Duration,
}

/// A stream that has an isolate.
struct Held {
    sender: Sender,
    since: Instant,
    slice: Duration,
}

impl Held {
    fn is_in_slice(&self) -> bool {
        self.since.elapsed() < self.slice
    }

    fn can_run(&self, offer: SeenOffer) -> bool {
        match self.sender.ahead {
            Some(ahead) => ahead.serial == offer.serial,
            None => self.is_in_slice(),
        }
    }
}

fn priority_of(offer: SeenOffer) -> i32 {
    bytemuck::cast::<_, Terms>(offer.terms).priority
}

impl Work for Relaying {
    /// It says what the isolates behind it are.
    fn get_ready(&mut self, _: &Greeting) -> Hello {
        let ready = self.cluster.introduced.clone().unwrap_or_default();
        let confinement = ready.confinement & (flags::CONFINED | flags::READS_LISTED_PATHS);
        Hello {
            flags: confinement | flags::RELAYS,
            identity: ready.identity,
            refusal: None,
            remark: ready.remark,
        }
    }

    fn run(&mut self, mut host: Host, _: &mut Usage, _: Thresholds) -> (Host, bool) {
        let mut held = None::<Held>;
        let mut offered = Vec::new();
        while let Ok(seen) = host
            .end
            .await_offer(held.as_ref().and_then(|_| Instant::now().checked_add(self.linger)))
        {
            held.take_if(|held| !seen.is_some_and(|seen| held.can_run(seen)));
            let Some(seen) = seen else { continue };
            // To a pool, the wait for a worker is work.
            host.end.set_job(seen.serial, false);
            let served = self.serve_next(&mut host, seen, &mut held, &mut offered);
            isojit_protocol::trim(&mut offered);
            if let Err(broken) = served {
                held = None;
                host.end.show_life();
                self.cluster
                    .pause_after(&broken)
                    .unwrap_or_else(|reason| give_up(&reason.to_string()));
            }
        }
        (host, true)
    }
}

/// Its offers are open, so the host keeps those tasks.
fn give_up(reason: &str) -> ! {
    let _ = writeln!(std::io::stderr(), "\n{}", Escaped(reason));
    exit_now(UNREACHABLE)
}

impl Relaying {
    /// After an error, no task has started.
    fn serve_next(
        &mut self,
        host: &mut Host,
        seen: SeenOffer,
        held: &mut Option<Held>,
        offered: &mut Vec<u8>,
    ) -> Result<(), Broken> {
        let Host { settings, ref end, .. } = *host;
        let may_have_waited = held.is_none();
        if held.is_none() && !end.is_cancelled(seen.serial) {
            let is_wanted = || {
                end.show_life();
                // A more urgent task needs a better place in the queue.
                let stays = |next| priority_of(next) <= priority_of(seen);
                end.peek().is_some_and(|next| stays(next) && !end.is_cancelled(next.serial))
            };
            // A pool ends an isolate that is slow to notice that its host has gone.
            let look = if host.is_borrower { TICK } else { LONGEST_LOOK };
            let joined = self.cluster.join(Some(priority_of(seen)), settings, look, is_wanted);
            end.set_job(seen.serial, true);
            let Some((stream, ready)) = joined? else { return Ok(()) };
            let (since, slice) = (Instant::now(), Duration::from_nanos(ready.slice_ns));
            let sender = Sender::new(stream, self.cluster.owner.memory_limit);
            *held = Some(Held { sender, since, slice });
        }
        end.set_job(seen.serial, true);
        let Some(offer) = (!end.is_dismissed()).then(|| end.claim_now(offered)).flatten() else {
            return Ok(());
        };
        if held.take_if(|held| held.sender.has_other_than(offer.serial)).is_some() {
            end.reopen(offer);
            return Ok(());
        }
        end.set_job(offer.serial, false);
        let may_send_ahead = held.as_ref().is_some_and(Held::is_in_slice);
        let claimed = Claimed { seen: offer, may_have_waited, may_send_ahead };
        let outcome = attempt::run(host, held.as_mut().map(|it| &mut it.sender), claimed, offered);
        host.end.set_job(offer.serial, true);
        match outcome {
            Ok(()) => self.cluster.note_success(),
            Err(Stop::HostHasGone) => *held = None,
            Err(Stop::Broken(broken)) => {
                host.end.reopen(offer);
                return Err(broken);
            }
        }
        Ok(())
    }
}
