//! A callback that one of Python's threads carries out, while the library's thread waits.

use crate::errors::{raise, room_to_copy};
use crate::events::{EventFacts, Lazy};
use crate::inbox::{Post, receive};
use isojit::{Compilable, Compilation, Error, ErrorKind, Event, Interest, Listener, Refusal};
use pyo3::prelude::*;
use std::sync::mpsc::{Receiver, Sender, channel};

#[derive(Clone, IntoPyObject)]
enum Subject {
    Event(EventFacts),
    Query((u32, Vec<u8>)),
}

enum Word {
    Fetch(Lazy, Sender<Result<Vec<String>, Error>>),
    Done(Result<Vec<u8>, Refusal>),
}

#[pyclass(frozen, module = "isojit._native")]
pub struct Call {
    #[pyo3(get)]
    token: u64,
    #[pyo3(get)]
    subject: Subject,
    words: Sender<Word>,
}

#[pymethods]
impl Call {
    fn fetch(&self, py: Python<'_>, what: Lazy) -> PyResult<Vec<String>> {
        let (back, fetched) = channel();
        self.say(Word::Fetch(what, back));
        let late = || Err(Error::new(ErrorKind::BadHandle, "its event's listeners have returned"));
        let strings = receive(py, &fetched.into()).unwrap_or_else(late).map_err(raise)?;
        room_to_copy(strings.iter().map(String::len).sum(), "the value")?;
        Ok(strings)
    }

    fn answer(&self, answer: &[u8]) {
        self.say(Word::Done(Ok(answer.into())));
    }

    fn refuse(&self, reason: String, permanent: bool) {
        let refusal = if permanent { Refusal::permanent } else { Refusal::temporary };
        self.say(Word::Done(Err(refusal(reason))));
    }
}

impl Call {
    /// After the call has ended, the word is dropped.
    fn say(&self, word: Word) {
        let _ = self.words.send(word);
    }
}

/// Stands for the listeners and the query function of one task.
#[derive(Clone)]
pub struct Bridge {
    pub post: Post,
    pub token: u64,
    pub interest: Interest,
}

impl Bridge {
    fn call(&self, subject: Subject, event: Option<&Event<'_>>) -> Result<Vec<u8>, Refusal> {
        let (words, heard): (_, Receiver<Word>) = channel();
        // The receiver is never dropped.
        let _ = self.post.calls.send(Call { token: self.token, subject, words });
        for word in heard {
            match word {
                Word::Fetch(what, back) => drop(back.send(what.fetch(event))),
                Word::Done(outcome) => return outcome,
            }
        }
        Err(Refusal::temporary("Python has not answered"))
    }
}

impl Listener for Bridge {
    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let _ = self.call(Subject::Event(EventFacts::of(compilation, event)), Some(event));
    }

    fn interest(&self) -> Interest {
        self.interest
    }
}

impl Compilable for Bridge {
    fn query(&self, _: &Compilation<'_>, kind: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.call(Subject::Query((kind, question.into())), None)
    }
}
