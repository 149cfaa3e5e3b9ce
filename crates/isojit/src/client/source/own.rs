//! Isolates that are processes of the client's own.

use super::relay::Relay;
use crate::Error;
use crate::client::model::Config;
use crate::client::state::{IsolateHandle, Shared, Source};
use crate::client::supervise::{Stock, Supplier};
use isojit_channel::linux::process::Program;
use isojit_channel::{Packet, Socket};
use isojit_process::{Command, IsolateSpec, Launched, Launcher, Purpose};
use isojit_protocol::introduction::Introduction;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

struct OwnProcess(Arc<Socket>);

impl Source for OwnProcess {
    fn code_file(&self, _: &Shared, _: &IsolateHandle) -> io::Result<Packet> {
        self.0.receive(1)
    }

    fn once_introduced(self: Arc<Self>, introduction: &Introduction) -> Arc<dyn Source> {
        Relay::if_it_is_one(self, introduction)
    }
}

pub struct Processes {
    launcher: Launcher,
    spec: Arc<IsolateSpec>,
}

impl Processes {
    pub fn new(command: &Command, config: &Config) -> Result<Self, Error> {
        let launcher = Launcher::new(command, &config.spec).map_err(Error::invalid)?;
        Ok(Self { launcher, spec: config.spec.clone().into() })
    }
}

impl Supplier for Processes {
    fn supply(&mut self, stock: &mut Stock<'_>, _: Instant) -> io::Result<()> {
        let store = stock.shared.config.profiles.as_ref().map(|store| store.0.as_fd());
        let Launched { isolate, control, socket } =
            self.launcher.launch(&self.spec, Purpose::Work(store))?;
        stock.add(isolate, control, Arc::new(OwnProcess(socket)));
        Ok(())
    }

    fn failed(&mut self, stock: &mut Stock<'_>, cause: &str, now: Instant) {
        stock.give_up(self.launcher.failed(cause), now);
    }

    fn program(&self) -> Option<&Program> {
        Some(self.launcher.program())
    }
}
