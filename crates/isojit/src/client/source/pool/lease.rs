//! One isolate that is borrowed, or is yet to be.

use super::connection::{Mailbox, PoolConnection};
use crate::client::source::relay::Relay;
use crate::client::state::{IsolateHandle, Shared, Source, State};
use crate::{Failure, lock};
use isojit_channel::Packet;
use isojit_process::{Body, Order};
use isojit_protocol::introduction::Introduction;
use isojit_protocol::pool::FromHost;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// How long a pool gets to say that it has killed an isolate. One that is stopped must not hold up a task's
/// failure.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Lease {
    pub number: u64,
    pool: Arc<PoolConnection>,
    mailbox: Arc<Mailbox>,
}

impl Lease {
    pub fn new(number: u64, pool: &Arc<PoolConnection>) -> Self {
        Self { number, pool: pool.clone(), mailbox: pool.mailbox(number) }
    }

    /// Takes over what the pool has said of the isolate, once that has been read.
    pub fn note_grant(&self, shared: &Shared, state: &mut State, isolate: &IsolateHandle) {
        if let Some(grant) = self.mailbox.grant.get()
            && !isolate.is_introduced()
        {
            isolate.introduce(&grant.introduction, grant.pid);
            if grant.is_new {
                state.count_new(&grant.introduction, &shared.config);
            }
        }
    }

    fn read_pool(&self, shared: &Shared) {
        if self.pool.read() {
            shared.supervisor.notify();
        }
    }
}

impl Source for Lease {
    fn code_file(&self, shared: &Shared, _: &IsolateHandle) -> io::Result<Packet> {
        self.read_pool(shared);
        Ok(lock(&self.mailbox.files).pop_front().unwrap_or_default())
    }

    fn once_introduced(self: Arc<Self>, introduction: &Introduction) -> Arc<dyn Source> {
        Relay::if_it_is_one(self, introduction)
    }

    fn via(&self) -> Option<&'static str> {
        Some("pool")
    }

    fn is_borrowed(&self) -> bool {
        true
    }

    fn catch_up(&self, shared: &Shared, isolate: &IsolateHandle) {
        self.read_pool(shared);
        shared.change(|state| self.note_grant(shared, state, isolate));
    }

    /// To a compiler, the end of its lease looks like a cancel.
    fn explain_cancel(&self, isolate: &IsolateHandle) -> Option<Failure> {
        let unexplained = || Failure::bailout("the pool took the isolate back", false);
        Some(isolate.fate.verdict().cloned().map_or_else(unexplained, Failure::of))
    }
}

impl Body for Lease {
    /// Only the pool knows whether the isolate has gone on to another host, so only it kills.
    fn obey(&mut self, order: Order) -> bool {
        let lease = self.number;
        match order {
            Order::Leave => self.pool.tell(&FromHost::Release { lease }),
            Order::AskWhere => self.pool.tell(&FromHost::Kill { lease, backtrace: true }),
            Order::Kill => self.pool.tell(&FromHost::Kill { lease, backtrace: false }),
            Order::KillAgain(waited) => return waited >= KILL_PATIENCE,
        }
        order == Order::Leave
    }
}
