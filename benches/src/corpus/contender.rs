//! Compiling functions through a client.

use crate::{Outcome, machine};
use isojit::{Client, ClientBuilder, Compilation, Event, EventKind, Interest, Listener, NameForm};
use isojit_cranelift::codegen::CompiledCode;
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::{Target, compiled_code};
use std::collections::BTreeSet;
use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What a client's listener takes of every event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hears {
    /// There is no listener.
    Nothing,
    Counts,
    /// Every node type and infopoint too.
    Details,
    /// The same, which are sent with their events.
    EagerDetails,
}

impl Listener for Hears {
    fn interest(&self) -> Interest {
        match self {
            Self::Nothing | Self::Counts => Interest::default().counts_only(),
            Self::Details => Interest::default(),
            Self::EagerDetails => Interest::default().eager_details(NameForm::Simple),
        }
    }

    fn on_event(&self, _: &Compilation<'_>, event: &Event<'_>) {
        let (graph, result) = match *event {
            Event::TierFinished { graph, .. } => (graph, None),
            Event::Success { graph, result, .. } => (graph, result),
            _ => return,
        };
        black_box((graph.map(|graph| graph.node_count()), result.map(|result| result.data())));
        if *self != Self::Counts {
            black_box((
                graph.map(|graph| graph.node_types(NameForm::Simple)),
                result.map(|result| result.infopoints()),
            ));
        }
    }
}

/// The processes that have started a task.
#[derive(Default)]
struct Pids(Mutex<BTreeSet<u32>>);

impl Listener for Pids {
    fn interest(&self) -> Interest {
        Interest::only(&[EventKind::Started])
    }

    fn on_event(&self, compilation: &Compilation<'_>, _: &Event<'_>) {
        self.0.lock().expect("never poisoned").extend(compilation.pid());
    }
}

/// One way to compile through isojit.
pub struct Contender {
    pub name: &'static str,
    pub client: Arc<Client>,
    /// Functions submitted before the first is waited for.
    batch: usize,
    pids: Arc<Pids>,
}

impl Contender {
    pub fn new(
        name: &'static str,
        hears: Hears,
        batch: usize,
        options: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Outcome<Self> {
        Self::of(name, hears, batch, options(crate::limited(isojit::Isolate::current_exe())))
    }

    pub fn of(
        name: &'static str,
        hears: Hears,
        batch: usize,
        builder: ClientBuilder,
    ) -> Outcome<Self> {
        let builder = if hears == Hears::Nothing { builder } else { builder.listener(hears) };
        Ok(Self { name, client: builder.start()?.into(), batch, pids: Arc::default() })
    }

    /// From IR in this process to `CompiledCode` in this process.
    pub fn compile(
        &self,
        target: &Target,
        functions: &[Function],
        mut take: impl FnMut(CompiledCode),
    ) -> Outcome<()> {
        for batch in functions.chunks(self.batch) {
            let submit = |function: &Function| {
                self.client.submit(target.task(function.name.to_string(), function))
            };
            let tickets = batch.iter().map(submit).collect::<Result<Vec<_>, _>>()?;
            for (ticket, function) in tickets.into_iter().zip(batch) {
                take(compiled_code(function, &ticket.wait()?)?);
            }
        }
        Ok(())
    }

    /// It also finds the isolates, for [`Contender::cpu_time`].
    pub fn warm_up(&self, target: &Target, functions: &[Function]) -> Outcome<()> {
        let submit =
            |function| self.client.submit(target.task("", function).listener(self.pids.clone()));
        let tickets = functions.iter().map(submit).collect::<Result<Vec<_>, _>>()?;
        Ok(tickets.iter().try_for_each(|ticket| ticket.wait().map(drop))?)
    }

    /// Of this process and the isolates.
    pub fn cpu_time(&self) -> Duration {
        let pids = self.pids.0.lock().expect("never poisoned");
        assert_eq!(pids.len() as u64, self.client.stats().isolates_started, "one is not known");
        pids.iter().copied().chain([std::process::id()]).map(machine::cpu_time).sum()
    }
}
