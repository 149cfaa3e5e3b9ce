//! Isolates that are threads of the host.

use crate::client::model::Config;
use crate::client::state::{IsolateHandle, Shared, Source};
use crate::client::supervise::{Stock, Supplier};
use isojit_channel::linux::signals::spawn_thread;
use isojit_channel::{Packet, Socket};
use isojit_process::{Body, Fate, Greeted, IsolateSpec, Order, Purpose, Supervised};
use isojit_protocol::introduction::Introduction;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;

/// What such a thread runs.
pub type ThreadBody = Arc<dyn Fn(Socket) + Send + Sync>;

#[derive(Clone)]
struct OwnThread {
    socket: Arc<Socket>,
    /// It hangs up when the thread ends.
    lifeline: Arc<Socket>,
}

impl Source for OwnThread {
    fn code_file(&self, _: &Shared, _: &IsolateHandle) -> io::Result<Packet> {
        self.socket.receive(1)
    }

    fn once_introduced(self: Arc<Self>, _: &Introduction) -> Arc<dyn Source> {
        self
    }
}

impl Body for OwnThread {
    /// A thread cannot be killed. It counts as dead, and is then told to stop.
    fn obey(&mut self, order: Order) -> bool {
        order != Order::Leave
    }

    fn socket(&self) -> Option<&Socket> {
        Some(&self.socket)
    }

    fn death(&self) -> Option<BorrowedFd<'_>> {
        Some(self.lifeline.as_fd())
    }
}

pub struct Threads {
    body: ThreadBody,
    spec: Arc<IsolateSpec>,
}

impl Threads {
    pub fn new(body: ThreadBody, config: &Config) -> Self {
        Self { body, spec: config.spec.clone().into() }
    }
}

impl Supplier for Threads {
    fn supply(&mut self, stock: &mut Stock<'_>, _: Instant) -> io::Result<()> {
        let store = stock.shared.config.profiles.as_ref().map(|store| store.0.as_fd());
        let Greeted { control, socket, theirs } = Greeted::new(&self.spec, Purpose::Work(store))?;
        let (lifeline, held) = Socket::pair()?;
        let body = self.body.clone();
        // Never joined: a stuck one is abandoned.
        spawn_thread("isojit-isolate".into(), move || {
            let _until_the_end = held;
            body(theirs);
        })?;
        let thread = OwnThread { socket, lifeline: lifeline.into() };
        let fate = Fate::new(None, self.spec.code_file_limit);
        stock.add(
            Supervised::new(thread.clone(), fate, self.spec.clone()),
            control,
            Arc::new(thread),
        );
        Ok(())
    }

    fn failed(&mut self, stock: &mut Stock<'_>, cause: &str, now: Instant) {
        stock.give_up(format!("cannot start the isolate thread: {cause}"), now);
    }
}
