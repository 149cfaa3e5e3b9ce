//! An isolate that is a child of its owner.

use crate::life::Order;
use crate::supervised::Body;
use isojit_channel::Socket;
use isojit_channel::linux::gauge::Gauges;
use isojit_channel::linux::process::{Child, Exit};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

pub struct Process {
    pub child: Child,
    pub socket: Arc<Socket>,
    /// One that is lent listens to its socket between leases. Another is dismissed through its channel.
    pub leaves_at_hang_up: bool,
}

impl Body for Process {
    fn obey(&mut self, order: Order) -> bool {
        match order {
            Order::Leave if self.leaves_at_hang_up => self.socket.hang_up(),
            Order::Leave => {}
            Order::AskWhere => self.child.ask_where(),
            Order::Kill => self.child.kill(),
            Order::KillAgain(_) => {
                self.child.kill();
                self.child.kill_directly();
            }
        }
        false
    }

    fn child(&self) -> Option<&Child> {
        Some(&self.child)
    }

    fn socket(&self) -> Option<&Socket> {
        Some(&self.socket)
    }

    fn death(&self) -> Option<BorrowedFd<'_>> {
        Some(self.child.as_fd())
    }

    fn has_ended(&mut self) -> bool {
        self.child.has_ended()
    }

    fn find(&mut self, pid: u32) -> io::Result<Option<Gauges>> {
        self.child.find_isolate(pid).map(Some)
    }

    fn reap(&mut self) -> Option<Exit> {
        Some(self.child.reap())
    }
}
