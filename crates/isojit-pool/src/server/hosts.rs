//! What hosts say to the pool. None of it is trusted to be well-formed.

use super::lease::{HostId, Request};
use super::state::{Host, State};
use isojit::FailureKind;
use isojit_channel::linux::named_socket::{Connection, Peer, own_user};
use isojit_channel::linux::sealed::{self, Sealed};
use isojit_channel::{LeaseControl, Packet};
use isojit_process::Verdict;
use isojit_protocol::handshake::{VERSION, other_version};
use isojit_protocol::pool::{End, FromHost, Message, Needs, SETUP_LIMIT, ToHost};
use slotmap::Key;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// A host that has more to say waits for its next turn.
const MESSAGES_A_TURN: usize = 4;
const NO_DESCRIPTORS: &str = "the pool has no descriptors to spare";

impl State {
    fn trusts(&self, peer: Peer) -> bool {
        peer.user == own_user() || self.options.users.contains(&peer.user)
    }

    pub fn add_host(&mut self, connection: Connection) -> io::Result<()> {
        let peer = connection.peer()?;
        let id = self.hosts.try_insert_with_key(|id| {
            self.connections.add(&connection, id.data().as_ffi())?;
            io::Result::Ok(Host { connection, peer, joined: None, waiting: Default::default() })
        })?;
        // Root may ask for the status.
        if peer.user != 0 && !self.trusts(peer) {
            self.refuse(id, None, &not_allowed(peer));
        }
        // Its first message has most likely come with it.
        self.hear_host(id);
        Ok(())
    }

    pub fn hear_host(&mut self, id: HostId) {
        for _ in 0..MESSAGES_A_TURN {
            let Some(host) = self.hosts.get(id) else { return };
            match host.connection.try_receive(FromHost::LIMIT) {
                Ok(None) => return,
                Ok(Some(packet)) if !packet.bytes.is_empty() => {
                    if let Err(reason) = self.handle(id, packet) {
                        self.refuse(id, None, &reason);
                    }
                }
                _ => self.drop_host(id),
            }
        }
    }

    /// The error ends the connection.
    fn handle(&mut self, id: HostId, mut packet: Packet) -> Result<(), String> {
        let message = FromHost::decode(&packet.bytes).map_err(|violation| violation.to_string())?;
        let (has_joined, is_welcome) =
            (self.hosts[id].joined.is_some(), !self.joining.contains(&id));
        match message {
            FromHost::Join { .. } if packet.lacks_fds => return Err(NO_DESCRIPTORS.into()),
            FromHost::Join { version, .. } if version != VERSION => {
                return Err(other_version("the host", version, "the pool"));
            }
            FromHost::Ping {} => _ = self.tell(id, &ToHost::Pong {}, &[]),
            FromHost::Join { needs, .. } if !has_joined => {
                self.join(id, needs, packet.fds.pop())?
            }
            FromHost::Status {} if !has_joined => {
                self.place_before_status();
                let file = sealed::of_bytes(self.status().to_json().as_bytes());
                let file =
                    file.map_err(|error| format!("the pool cannot write its status: {error}"))?;
                self.tell(id, &ToHost::Status {}, &[file.as_fd()]);
                self.drop_host(id);
            }
            FromHost::Ask { lease, priority, fresh } if has_joined && is_welcome => {
                if self.hosts[id].waiting.contains_key(&lease) || self.lent_as(id, lease).is_some()
                {
                    return Err("it asked twice for one lease".into());
                }
                if let Err(reason) = self.ask(id, lease, priority, fresh, packet) {
                    self.refuse(id, Some(lease), &reason);
                }
            }
            FromHost::Priority { priority } => {
                self.hosts[id]
                    .waiting
                    .values()
                    .for_each(|&turn| self.queue.set_priority(turn, priority));
            }
            FromHost::Release { lease } => {
                self.withdraw(id, lease);
                self.lent_as(id, lease)
                    .and_then(|it| it.lease.as_mut())
                    .into_iter()
                    .for_each(|it| it.release());
            }
            FromHost::Kill { lease, backtrace } => self.kill_for(id, lease, backtrace),
            _ => return Err("a message came out of turn".into()),
        }
        Ok(())
    }

    fn join(&mut self, id: HostId, needs: Needs, file: Option<OwnedFd>) -> Result<(), String> {
        let peer = self.hosts[id].peer;
        if !self.trusts(peer) {
            return Err(not_allowed(peer));
        }
        let file = file.map(|file| Sealed::open(file, SETUP_LIMIT, 0)).transpose();
        let file = file.map_err(|error| format!("its setup cannot be used: {error}"))?;
        let setup = self.setups.of(file.as_ref().map_or(&[], Sealed::bytes), &self.options.spec);
        let (has_started, outage) = (setup.has_started(), self.outage(&setup));
        self.hosts[id].joined = Some((setup, needs));
        if has_started {
            self.welcome(id);
        } else if let Some(reason) = outage {
            return Err(reason);
        } else {
            self.joining.insert(id);
        }
        Ok(())
    }

    /// Answers a `Join`, with what is known of the host's setup by now.
    pub fn welcome(&mut self, id: HostId) {
        self.joining.remove(&id);
        let Some((setup, needs)) = self.hosts.get_mut(id).and_then(|host| host.joined.as_mut())
        else {
            return;
        };
        let suits = match &*setup.outcome.borrow() {
            Some(Ok(introduction)) => introduction.check(needs.identity.as_deref(), needs.sandbox),
            _ => Ok(()),
        };
        match suits {
            Ok(()) => {
                _ = self.tell(
                    id,
                    &ToHost::Welcome { version: VERSION, capacity: self.options.isolates },
                    &[],
                )
            }
            Err(reason) => {
                self.refuse(id, None, &format!("the pool's isolate does not suit: {reason}"))
            }
        }
    }

    fn ask(
        &mut self,
        id: HostId,
        number: u64,
        priority: i32,
        needs_fresh: bool,
        packet: Packet,
    ) -> Result<(), String> {
        // The connection ends with the host's last lease, and it then tries the pool that has taken over.
        if self.is_draining {
            return Ok(());
        }
        let (Packet { mut fds, lacks_fds, .. }, options) = (packet, &self.options);
        let Some(Host { joined: Some((setup, _)), waiting, .. }) = self.hosts.get_mut(id) else {
            return Ok(());
        };
        if lacks_fds {
            return Err(NO_DESCRIPTORS.into());
        } else if !(3..=4).contains(&fds.len()) {
            return Err("a request has the wrong descriptors".into());
        } else if waiting.is_empty() && self.counts.hosts_waiting >= options.waiting_hosts {
            return Err(format!("the pool is full, with {} hosts waiting", options.waiting_hosts));
        } else if waiting.len() >= 2 * options.isolates {
            // The retries of a client's tasks may come on top of its share.
            return Err("it asks for more isolates than the pool has".into());
        }
        let memory = File::from(fds.remove(0));
        let control = LeaseControl::open(&memory).map_err(|error| error.to_string())?;
        fds.insert(0, memory.into());
        let request = Request {
            host: id,
            number,
            setup: setup.clone(),
            needs_fresh,
            asked_at: self.now,
            control,
            fds,
        };
        self.counts.hosts_waiting += usize::from(waiting.is_empty());
        waiting.insert(number, self.queue.push(priority, request));
        Ok(())
    }

    fn kill_for(&mut self, id: HostId, lease: u64, backtrace: bool) {
        let Some(isolate) = self.lent_as(id, lease) else {
            self.withdraw(id, lease);
            self.tell(id, &ToHost::Ended { lease, end: End::Returned {} }, &[]);
            return;
        };
        let is_first = !isolate.is_condemned();
        let message = format!("isolate {} was killed at its host's request", isolate.pid());
        let verdict = Verdict::new(FailureKind::Crashed, &message);
        if !backtrace {
            isolate.supervised.kill(verdict);
        } else if is_first {
            isolate.supervised.kill_after_backtrace(verdict);
        }
        if is_first {
            self.report(|counts| &mut counts.killed_for_hosts, message);
        }
    }
}

fn not_allowed(peer: Peer) -> String {
    format!("user {} may not use this pool", peer.user)
}
