//! One of the pool's isolates: what lending adds to its life.

use super::lease::Lease;
use super::setups::Setup;
use crate::status::{IsolateState, IsolateStatus};
use isojit_channel::Socket;
use isojit_channel::linux::process::limit_files;
use isojit_process::{Launched, Launcher, Life, Purpose, Supervised};
use isojit_protocol::Sandbox;
use isojit_protocol::introduction::Introduction;
use std::fs::File;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

/// What an isolate has once it is up.
pub struct Up {
    pub introduction: Introduction,
    /// Its number in `/proc`, and the files there by which its hosts measure it.
    pub folder: u32,
    pub gauge_files: [File; 2],
    pub at: Instant,
}

pub struct PooledIsolate {
    pub supervised: Supervised,
    pub socket: Arc<Socket>,
    pub number: u64,
    pub setup: Rc<Setup>,
    pub born: Instant,
    pub up: Option<Up>,
    pub lease: Option<Lease>,
    /// When it came up, or was last lent or came back.
    pub idle_since: Instant,
    pub is_fresh: bool,
    pub tasks: u64,
    /// The pool means it to exit, so that is no crash.
    pub is_dismissed: bool,
    file_limit: u64,
}

impl PooledIsolate {
    pub fn start(
        launcher: &mut Launcher,
        number: u64,
        setup: Rc<Setup>,
        now: Instant,
    ) -> io::Result<Self> {
        // Its channel only brings the settings and the setup.
        let Launched { isolate, socket, .. } = launcher.launch(&setup.spec, Purpose::Lending)?;
        Ok(Self {
            supervised: isolate,
            socket,
            number,
            file_limit: setup.spec.code_file_limit,
            setup,
            born: now,
            up: None,
            lease: None,
            idle_since: now,
            is_fresh: true,
            tasks: 0,
            is_dismissed: false,
        })
    }

    pub fn state(&self) -> IsolateState {
        match self.supervised.life() {
            Life::Starting(_) => IsolateState::Starting,
            Life::Up if self.lease.is_none() => IsolateState::Idle,
            Life::Up => IsolateState::Lent,
            _ => IsolateState::Ending,
        }
    }

    pub fn pid(&self) -> u32 {
        self.supervised.pid().expect("it is a child")
    }

    /// Whether the pool has killed it.
    pub fn is_condemned(&self) -> bool {
        self.supervised.fate.verdict().is_some()
    }

    pub fn status(&self, host: Option<u32>) -> IsolateStatus {
        IsolateStatus {
            pid: self.pid(),
            state: self.state(),
            host,
            tasks: self.tasks,
            memory: self.supervised.memory(),
            confined: self.up.as_ref().is_some_and(|up| up.introduction.is_confined()),
        }
    }

    /// Reads its half of the handshake, and gives that if it is now up.
    pub fn read_hello(&mut self, now: Instant) -> Option<Introduction> {
        let mut introduction = self.supervised.read_hello(None)?;
        let gauges = self.supervised.gauges.as_ref().expect("it is a child");
        let folder = gauges.folder;
        let gauge_files = match gauges.open_files() {
            Ok(files) => files,
            Err(error) => {
                self.supervised.refuse(format!("it cannot be held to limits: {error}"));
                return None;
            }
        };
        // A host may recycle by memory where the pool does not.
        introduction.held = self.supervised.memory();
        if self.setup.spec.sandbox == Sandbox::Off && !introduction.is_relay() {
            introduction.remark = "the pool runs without the sandbox".into();
        }
        self.supervised.come_up();
        self.supervised.may_speak = true;
        self.idle_since = now;
        self.up = Some(Up { introduction: introduction.clone(), folder, gauge_files, at: now });
        Some(introduction)
    }

    /// A host cannot ask for more than the isolate was started with.
    pub fn limit_files(&mut self, bytes: u64) -> io::Result<()> {
        let bytes = bytes.min(self.setup.spec.code_file_limit);
        if bytes != self.file_limit {
            limit_files(self.pid(), bytes)?;
            self.file_limit = bytes;
        }
        Ok(())
    }

    /// Asks one that is not lent to exit.
    pub fn dismiss(&mut self) {
        self.is_dismissed = true;
        self.supervised.dismiss();
    }
}
