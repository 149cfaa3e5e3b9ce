//! A compiler, as the work of an isolate.

use super::connection::ClientConnection;
use super::cost::CostMeter;
use super::jobs::run_jobs;
use super::{CompileError, Compiler, panic};
use isojit_channel::linux::reads::Reads;
use isojit_process::inside::{Greeting, Host, Refusal, Thresholds, Usage, Work};
use isojit_protocol::handshake::Hello;

pub(super) struct Compiling<C> {
    compiler: C,
    is_process: bool,
    /// Set if any host may want costs. It opens its files before the sandbox forbids that.
    costs: Option<CostMeter>,
    /// Set if the isolate notes what it reads.
    reads: Option<Reads>,
}

impl<C> Compiling<C> {
    pub fn start(
        greeting: &Greeting,
        make: impl FnOnce(&[u8]) -> Result<C, CompileError>,
    ) -> Result<Self, Refusal> {
        let &Greeting { settings, is_process, is_pooled, .. } = greeting;
        let costs = (is_pooled || settings.costs != 0).then(|| CostMeter::new(is_process));
        let reads = (is_process && settings.watches_reads != 0).then(Reads::watch);
        let made = panic::catch(|| make(&greeting.setup)).flatten();
        let compiler = made.map_err(|error| Refusal(error.failure().reason().into()))?;
        Ok(Self { compiler, is_process, costs, reads })
    }
}

impl<C: Compiler> Work for Compiling<C> {
    fn get_ready(&mut self, greeting: &Greeting) -> Hello {
        let mut hello = Hello { identity: self.compiler.identity().into(), ..Hello::default() };
        match &mut self.reads {
            Some(reads) => reads.begin_jobs_after(|| greeting.confine(&mut hello)),
            None => greeting.confine(&mut hello),
        }
        hello
    }

    fn run(&mut self, host: Host, usage: &mut Usage, thresholds: Thresholds) -> (Host, bool) {
        let mut client = ClientConnection::new(host, self.is_process);
        client.costs = self.costs.take_if(|_| client.host.settings.costs != 0);
        client.reads = self.reads.take();
        let stays = run_jobs(&mut client, &mut self.compiler, usage, thresholds);
        self.costs = self.costs.take().or(client.costs);
        self.reads = client.reads;
        (client.host, stays)
    }
}
