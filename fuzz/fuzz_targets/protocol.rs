//! An isolate says what it likes to a real client, whose every task must still end by the grammar.
#![no_main]

use arbitrary::Arbitrary;
use isojit::{
    Client, Compilable, Compilation, DumpFormat, Event, Interest, Isolate, Listener, NameForm,
    ProfileStore, Refusal, Shutdown, StatisticsListener, Task, TraceListener, TreeStyle,
};
use isojit_channel::{IsolateEnd, Options, Socket, Wake};
use isojit_tests::{Grammar, PATIENCE};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

const STARTED: u8 = 1;
const HELLO: &[u8; 40] =
    b"isojit\0\0\x02\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[derive(Arbitrary, Debug)]
struct Case {
    diagnoses: bool,
    dumps: bool,
    /// Otherwise each claim is duly reported, so that most messages fall inside an attempt.
    claims_quietly: bool,
    /// Laid over the first isolate's handshake.
    hello: Option<Vec<u8>>,
    steps: VecDeque<Step>,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Claim,
    /// A record as short numbers, which are what it mostly holds, and loose bytes.
    Send {
        tag: u8,
        stamped: bool,
        words: Vec<u8>,
        bytes: Vec<u8>,
    },
    Die,
}

fn claim(end: &mut IsolateEnd, offer: &mut Vec<u8>, quietly: bool) -> Option<()> {
    end.claim(offer).ok()?;
    if quietly { Some(()) } else { end.send(STARTED, &offer[..8], &[0; 8], Wake::Never).ok() }
}

/// Each isolate takes steps until one is its death. A client never waits for it to read a reply,
/// since the replies of one case fit in the ring.
fn speak(socket: Socket, case: &Mutex<Case>) -> Option<()> {
    let fds = socket.receive(64).ok()?.fds;
    let mut fds = fds.into_iter();
    let options = Options { message_limit: 1 << 20, spin_ns: 0 };
    let (mut end, ()) = IsolateEnd::open(fds.next()?, fds.next()?, |_| Ok((options, ()))).ok()?;
    let mut hello = case.lock().unwrap().hello.take().unwrap_or_default();
    hello.resize(hello.len().max(HELLO.len()), 0);
    hello.iter_mut().zip(HELLO).for_each(|(byte, right)| *byte ^= right);
    socket.send(&hello, &[]).ok()?;
    let mut offer = Vec::new();
    let quietly = case.lock().unwrap().claims_quietly;
    claim(&mut end, &mut offer, quietly)?;
    loop {
        let step = case.lock().unwrap().steps.pop_front()?;
        match step {
            Step::Claim if end.open_offers() > 0 => claim(&mut end, &mut offer, quietly)?,
            Step::Claim => {}
            Step::Send { tag, stamped, words, bytes } => {
                let context = offer[..8].iter().copied().filter(|_| stamped);
                let words = words.into_iter().flat_map(|word| u64::from(word).to_ne_bytes());
                let record: Vec<u8> = context.chain(words).collect();
                end.send(tag % 25, &record, &bytes, Wake::Never).ok()?;
            }
            Step::Die => return None,
        }
    }
}

/// Asks for everything that there is.
struct Curious;

impl Listener for Curious {
    fn interest(&self) -> Interest {
        Interest::default().expansions()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let _ = (compilation.time(), compilation.elapsed());
        if let Event::TierFinished { graph: Some(graph), .. } = event {
            let _ = graph.node_types(NameForm::Qualified);
        }
        if let Event::Success { expansion: Some(tree), .. } = event {
            tree.print("task", TreeStyle::default().sources(true));
        }
    }
}

/// Has details sent ahead of their events, which the other listeners then read.
struct Eager;

impl Listener for Eager {
    fn interest(&self) -> Interest {
        Interest::default().eager_details(NameForm::Simple)
    }

    fn on_event(&self, _: &Compilation<'_>, _: &Event<'_>) {}
}

impl Compilable for Curious {
    fn query(&self, _: &Compilation<'_>, kind: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        if kind == 0 { Ok(question.to_vec()) } else { Err(Refusal::temporary("no")) }
    }
}

libfuzzer_sys::fuzz_target!(|case: Case| {
    let (folder, grammar) = (tempfile::tempdir().unwrap(), Arc::<Grammar>::default());
    let (diagnoses, dumps, case) = (case.diagnoses, case.dumps, Mutex::new(case));
    let mut builder = Client::builder(Isolate::raw(move |socket| _ = speak(socket, &case)))
        .manual_dispatch(true)
        .message_limit(2048)
        .profiles(&ProfileStore::new(8 << 10).unwrap())
        .listener(grammar.clone())
        .listener(Curious)
        .listener(Eager)
        .listener(StatisticsListener::detailed())
        .listener(TraceListener::new(std::io::sink()))
        .listener(isojit::EventLog::new(std::io::sink()));
    if diagnoses {
        builder = builder.diagnostics(folder.path());
    } else if dumps {
        builder = builder.dump(folder.path(), DumpFormat::Bgv);
    }
    let Ok(client) = builder.start() else { return };
    let submit = |name| client.submit(Task::new(name, "request").compilable(Curious));
    for ticket in ["first", "second"].map(submit).into_iter().flatten() {
        let _ = ticket.wait_timeout(PATIENCE);
        assert!(ticket.check().is_some(), "a task never ended");
    }
    client.shutdown(Shutdown::Cancel).unwrap();
    assert_eq!(grammar.violations(), [""; 0]);
    assert_eq!((grammar.unfinished(), client.stats().live_handles), (0, 0));
});
