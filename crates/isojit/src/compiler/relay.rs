//! An isolate that has no compiler, and passes its client's messages on. `isojitd relay` is the only one.

use super::connection::{ClientConnection, Greeting};
use super::recycling::{Thresholds, Usage};
use super::work::{FEATURES, Work};
use isojit_channel::IsolateEnd;
use isojit_profile::StoreReader;
use isojit_protocol::Settings;
use isojit_protocol::handshake::{
    FEATURE_CONFINED, FEATURE_LISTED_PATHS, FEATURE_READS, FEATURE_RELAY, Hello,
};
use std::io;
use std::os::fd::BorrowedFd;

/// What stands in for a compiler.
pub trait Relay {
    /// The identity, features and remark of the isolates behind it.
    fn introduce(&self) -> Hello;

    /// Serves a host until that has no more for it.
    fn serve(&mut self, host: &mut Host<'_>);
}

/// A relay's connection to a host.
pub struct Host<'a>(&'a mut ClientConnection);

impl Host<'_> {
    /// Its channel.
    pub fn end(&mut self) -> &mut IsolateEnd {
        &mut self.0.end
    }

    /// What it has set.
    pub fn settings(&self) -> Settings {
        self.0.settings
    }

    /// Its store, if it has one.
    pub fn profiles(&self) -> Option<&StoreReader> {
        self.0.profiles.as_ref()
    }

    /// Comes just before the success that names the file.
    pub fn send_code_file(&self, file: BorrowedFd<'_>) -> io::Result<()> {
        self.0.send_code_file(file)
    }

    /// For a pool's statistics.
    pub fn count_job(&mut self) {
        self.0.jobs += 1;
    }
}

pub(super) struct Relaying<R>(pub R);

impl<R: Relay> Work for Relaying<R> {
    const COMPILES: bool = false;

    fn get_ready(&self, _: &mut ClientConnection, _: &Greeting) -> Hello {
        let mut hello = self.0.introduce();
        hello.features &= FEATURE_CONFINED | FEATURE_LISTED_PATHS | FEATURE_READS;
        hello.features |= FEATURES | FEATURE_RELAY;
        hello
    }

    fn run(&mut self, client: &mut ClientConnection, _: &mut Usage, _: Thresholds) -> bool {
        self.0.serve(&mut Host(client));
        true
    }
}
