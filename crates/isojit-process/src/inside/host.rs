//! An isolate's connection to a host.

use super::refusal::Refusal;
use isojit_channel::linux::sandbox::{self, Confinement};
use isojit_channel::{IsolateEnd, Socket, Wake};
use isojit_profile::StoreReader;
use isojit_protocol::handshake::{Hello, flags};
use isojit_protocol::pool::{CODE_FILE, FromIsolate, Message, ToIsolate};
use isojit_protocol::{Settings, up};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

/// What the owner has sent ahead.
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub struct Greeting {
    pub settings: Settings,
    pub setup: Vec<u8>,
    pub is_process: bool,
    /// The owner is a pool, any of whose hosts may want what the pool itself does not.
    pub is_pooled: bool,
    paths: Vec<PathBuf>,
}

impl Greeting {
    /// Confines this process if the owner asks for that, and has `hello` say what took effect.
    pub fn confine(&self, hello: &mut Hello) {
        if self.settings.sandbox == 0 || !self.is_process {
            return;
        }
        let Confinement { refuses, reads } = match sandbox::confine(&self.paths) {
            Ok(confinement) => confinement,
            Err(error) => {
                hello.refusal = Some(format!("it cannot watch its host: {error}"));
                return;
            }
        };
        for (flag, outcome) in [(flags::READS_LISTED_PATHS, reads), (flags::CONFINED, refuses)] {
            match outcome {
                Ok(()) => hello.flags |= flag,
                Err(why) => hello.remark = why,
            }
        }
    }
}

/// The host that an isolate serves just now.
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub struct Host {
    pub end: IsolateEnd,
    pub settings: Settings,
    pub profiles: Option<StoreReader>,
    /// The jobs that the isolate has begun for it.
    pub jobs: u64,
    /// It has borrowed the isolate from a pool.
    pub is_borrower: bool,
    /// To the host, or to that pool.
    socket: Arc<Socket>,
}

impl Host {
    /// Maps a channel, from its memory and notifier, and any profile store.
    pub(super) fn open(
        socket: Arc<Socket>,
        (memory, notifier): (OwnedFd, OwnedFd),
        store: Option<OwnedFd>,
    ) -> Result<(Self, Greeting), Refusal> {
        let opened = IsolateEnd::open(memory, notifier, |greeting| {
            let (settings, paths, setup) = Settings::split(greeting)
                .map_err(|violation| io::Error::other(violation.to_string()))?;
            let setup = setup.to_vec();
            let greeting = Greeting { settings, setup, is_process: true, is_pooled: false, paths };
            Ok((settings.channel_options(), greeting))
        });
        let (end, greeting) = opened.map_err(Refusal::as_it_cannot("map the shared memory"))?;
        let profiles = store.map(StoreReader::open).transpose();
        let host = Self {
            end,
            settings: greeting.settings,
            profiles: profiles.map_err(Refusal::as_it_cannot("map the profile store"))?,
            jobs: 0,
            is_borrower: false,
            socket,
        };
        Ok((host, greeting))
    }

    /// Comes just before the success that names the file. When this returns, the host can have that.
    pub fn send_code_file(&self, file: BorrowedFd<'_>) -> io::Result<()> {
        self.socket.send(CODE_FILE, &[file])?;
        // The sandbox allows no other socket, so a pool passes the descriptor on, and then answers.
        if self.is_borrower {
            self.socket.await_packet(ToIsolate::LIMIT, None)?;
        }
        Ok(())
    }

    /// Whoever does not hear it learns of the isolate's end instead.
    pub fn say_it_leaves(&mut self) {
        if self.is_borrower {
            let returned = FromIsolate::Returned { tasks: self.jobs, exits: true };
            let _ = self.socket.send(&returned.encode(), &[]);
        } else {
            let _ = self.end.send(up::LEAVING, &[], &[], Wake::Now);
        }
    }
}
