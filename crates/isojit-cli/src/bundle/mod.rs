//! A bundle with the compiler that runs it, as `replay` and `shrink` use it.

mod language;
mod place;

pub use language::{Language, clif_request, llvm_parts};

use crate::options::IsolateKind;
use crate::{Trouble, console, session};
use isojit::{Client, ClientBuilder, Compilation, Event, FailureKind, Isolate, Replay, Replayed};
use isojit_cranelift::Cranelift;
use place::Place;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub struct Bundle {
    pub replay: Replay,
    pub language: Language,
    folder: PathBuf,
    command: Vec<OsString>,
    /// Where it crashed. It counts once the request is another, since a signal and a phase say little.
    place: Option<Place>,
}

/// How a run of a bundle ended.
pub struct Ending {
    pub replayed: Replayed,
    /// The function in which it crashed, if the recorded crash was in another.
    elsewhere: Option<String>,
}

impl Bundle {
    /// With an empty `command`, the compiler is Cranelift or, for one of its bundles, `isojit-llvm`.
    pub fn open(folder: &Path, command: &[OsString]) -> Result<Self, Trouble> {
        let (replay, mut command) = (Replay::open(folder)?, command.to_vec());
        if command.is_empty() && replay.identity().starts_with("isojit-llvm,") {
            command.push(crate::program_beside("isojit-llvm").into());
        }
        let language = Language::of(&replay);
        Ok(Self { replay, language, folder: folder.into(), command, place: None })
    }

    /// Whether it has no compiler that reads its language.
    pub fn lacks_compiler(&self) -> bool {
        self.command.is_empty() && self.language != Language::Clif
    }

    /// Cranelift reads the binary IR of no other version, but it reads the text.
    pub fn fall_back_on_text(&mut self) -> Result<(), Trouble> {
        let (theirs, ours) = (self.replay.identity(), Cranelift::expected_identity());
        if self.language != Language::Clif || !self.command.is_empty() || theirs == ours {
            return Ok(());
        }
        let cause = format!("the bundle is from {theirs:?}, and this is {ours:?}");
        let path = self.folder.join("attachment-1-input.clif");
        if !path.exists() {
            return Err(
                format!("{cause}; it has no input.clif, so only that version replays it").into()
            );
        }
        console::complain(&format!("{cause}, so its input.clif is compiled instead"));
        self.read_request(&path)
    }

    /// Takes the request from a file, which may have only the IR.
    pub fn read_request(&mut self, path: &Path) -> Result<(), Trouble> {
        let bytes = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let request = self.language.request(bytes, self.replay.request());
        self.set_request(request.map_err(|flaw| format!("{}:{flaw}", path.display()))?);
        Ok(())
    }

    pub fn set_request(&mut self, request: Vec<u8>) {
        self.place.get_or_insert_with(|| {
            // Without the log, the signal and the phase have to do.
            let log = std::fs::read(self.folder.join("retry.log")).unwrap_or_default();
            Place::first_in(&String::from_utf8_lossy(&log))
        });
        self.replay.set_request(request);
    }

    pub fn builder(&self, kind: IsolateKind) -> ClientBuilder {
        Client::builder(match self.command.split_first() {
            Some((program, arguments)) => {
                arguments.iter().fold(Isolate::command(program), Isolate::arg)
            }
            None => session::isolate(kind),
        })
    }

    pub fn run(&self, builder: ClientBuilder) -> Result<Ending, Trouble> {
        let found = Arc::new(OnceLock::new());
        let sink = found.clone();
        let replayed =
            self.replay.run(builder.listener(move |_: &Compilation<'_>, event: &Event<'_>| {
                if let Event::Failure { failure, trace: Some(trace), .. } = event
                    && failure.kind() == FailureKind::Crashed
                {
                    sink.get_or_init(|| Place::first_in(trace.text().unwrap_or_default()));
                }
            }))?;
        let elsewhere =
            self.place.as_ref().zip(found.get()).and_then(|(old, new)| new.apart_from(old));
        Ok(Ending { replayed, elsewhere: elsewhere.map(str::to_owned) })
    }
}

impl Ending {
    pub fn is_same(&self) -> bool {
        matches!(self.replayed, Replayed::SameFailure(_)) && self.elsewhere.is_none()
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.replayed, &self.elsewhere) {
            (Replayed::SameFailure(failure), Some(function)) => {
                write!(f, "another failure: {failure}, but in {function}")
            }
            (replayed, _) => replayed.fmt(f),
        }
    }
}
