//! A runtime and a compiler, as written against what isojit 0.3 added. It writes into the current directory.
//!
//! Usage: `client` | `client --replay BUNDLE`

use isojit::{
    Cache, Client, ClientBuilder, Compilation, CompileError, Compiler, Event, EventLog, Finished,
    Graph, Interest, Isolate, Job, Listener, NameForm, Replay, Replayed, Shutdown, Supply, Task,
};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

/// It joins the request and the inputs.
struct Joiner;

impl Compiler for Joiner {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        assert!(std::fs::read("/missing/included").is_err());
        assert!(std::fs::read("/missing/ignored").is_err());
        let code = [job.request(), &job.inputs().concat()].concat();
        if code == b"crash12" {
            std::process::abort();
        }
        job.succeed(&code, Some(&OneNode), None)
    }
}

isojit::register_compiler!(|_: &[u8]| Ok(Joiner));

struct OneNode;

impl Graph for OneNode {
    fn node_count(&self) -> usize {
        1
    }

    fn node_types(&self, _: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        out.push("One");
        Ok(())
    }
}

struct Eager(Sender<String>);

impl Listener for Eager {
    fn interest(&self) -> Interest {
        Interest::default().eager_details(NameForm::Simple)
    }

    fn on_event(&self, _: &Compilation<'_>, event: &Event<'_>) {
        if let Event::Success { graph: Some(graph), .. } = event {
            self.0.send(graph.node_types(NameForm::Simple).unwrap().join("+")).unwrap();
        }
    }
}

fn own() -> ClientBuilder {
    Client::builder(Isolate::current_exe())
}

fn main() -> Result<(), isojit::Error> {
    if let Some(bundle) = std::env::args().nth(2) {
        // It fails in the same way only if it has both inputs.
        assert!(matches!(Replay::open(bundle)?.run(own())?, Replayed::SameFailure(_)));
        return Ok(());
    }
    assert!(isojit::has_room_for(1));
    let cache = Cache::new("cache").build_name("1").ignore_reads("*/ignored");
    let log = EventLog::create("events.jsonl")?;
    let client = own().diagnostics("bundles").cache(cache).listener(log).start()?;
    let (sender, heard) = channel();
    let first = client.submit(Task::new("first", "").input("1").listener(Eager(sender)))?;
    assert_eq!((&first.wait()?[..], heard.recv().unwrap()), (&b"1"[..], "One".into()));
    let second = client.submit(Task::new("second", "crash").after(&first).input("2"))?;
    assert!(second.wait().is_err());
    assert!(client.submit(Task::new("third", "").after(&second))?.wait().is_err());
    client.shutdown(Shutdown::Drain(Duration::from_secs(120)))
}
