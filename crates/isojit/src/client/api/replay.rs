//! Running a recording against a compiler, with no runtime present.

use super::builder::ClientBuilder;
use crate::client::model::{Refusal, Task};
use crate::diagnostics::{Answer, Question, Recording};
use crate::{Error, ErrorKind, Failure, FailureAction, FailureKind, Fault, lock};
use isojit_protocol::inputs;
use isojit_protocol::service;
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

/// The recording in a bundle.
pub struct Replay {
    recording: Recording,
    has_other_request: bool,
    /// Where a failure leaves a bundle.
    bundles: Option<PathBuf>,
}

/// How a replay ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Replayed {
    /// It failed as it did before.
    SameFailure(Failure),
    /// It compiled.
    #[non_exhaustive]
    Success {},
    /// It failed in another way.
    OtherFailure(Failure),
    /// The compiler asked something that it had not asked before, so the outcome means nothing.
    #[non_exhaustive]
    UnrecordedQuery {
        /// What it asked, in words.
        what: String,
    },
}

/// Stands in for the runtime.
#[derive(Default)]
struct Answers {
    /// A question's answers are given in order, and then the last one again.
    recorded: Mutex<HashMap<Question, VecDeque<Answer>>>,
    unrecorded: OnceLock<String>,
}

impl Answers {
    fn query(&self, service: u32, kind: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        let mut recorded = lock(&self.recorded);
        let answers = recorded.get_mut(&(service, kind, question.to_vec()));
        let Some(answer) = answers.and_then(|answers| {
            if answers.len() > 1 { answers.pop_front() } else { answers.front().cloned() }
        }) else {
            let start = question[..question.len().min(64)].escape_ascii();
            let _ = self.unrecorded.set(if service == service::RUNTIME {
                format!("kind {kind}, \"{start}\"")
            } else {
                "a profile or an IR size".into()
            });
            return Err(Refusal::permanent("this query was never recorded"));
        };
        answer.map_err(|(reason, permanent)| Refusal { reason, permanent })
    }
}

impl Replay {
    /// Reads a bundle's folder. A missing, cut or edited recording is [`ErrorKind::Damaged`](crate::ErrorKind::Damaged).
    pub fn open(bundle: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self {
            recording: Recording::read(bundle.as_ref())?,
            has_other_request: false,
            bundles: None,
        })
    }

    /// The identity of the compiler that failed. A replay may use another, such as a repaired one.
    pub fn identity(&self) -> &str {
        &self.recording.identity
    }

    /// What the compiler is to compile.
    pub fn request(&self) -> &[u8] {
        inputs::split(&self.recording.request).0
    }

    /// Replaces the request, such as with a smaller one, and keeps any inputs. An error's reason then counts as the same if the first
    /// words of its first line are, leaving out numbers and the names of values and functions.
    pub fn set_request(&mut self, request: impl Into<Vec<u8>>) {
        let mut request = request.into();
        let (_, recorded_inputs) = inputs::split(&self.recording.request);
        if !recorded_inputs.is_empty() || inputs::looks_joined(&request) {
            inputs::join(&mut request, &recorded_inputs);
        }
        self.recording.request = request;
        self.has_other_request = true;
    }

    /// Has each run that fails leave a new bundle in `directory`, as [`ClientBuilder::diagnostics`] would.
    pub fn set_diagnostics(&mut self, directory: impl Into<PathBuf>) {
        self.bundles = Some(directory.into());
    }

    /// Runs the recording on the client that `builder` describes, with its listeners and dumps. The
    /// setup, the limits and any injected fault are the recording's; a thread isolate has no limits.
    ///
    /// If the compiler gets past the end of a recording that was cut short, that is [`ErrorKind::Damaged`].
    pub fn run(&self, builder: ClientBuilder) -> Result<Replayed, Error> {
        let recording = &self.recording;
        let mut builder = builder
            .setup(&*recording.setup)
            .message_limit(recording.message_limit as usize)
            .on_failure(FailureAction::Silent);
        builder = self.bundles.iter().fold(builder, ClientBuilder::diagnostics);
        if builder.is_process() {
            builder = builder.deadline(recording.deadline).memory_limit(recording.memory_limit);
        }
        if let Some(fault) = Fault::from_number(recording.fault) {
            builder = builder.crash_at("*", fault, false);
        }
        let answers = Arc::<Answers>::default();
        for (question, answer) in &recording.transcript.queries {
            lock(&answers.recorded).entry(question.clone()).or_default().push_back(answer.clone());
        }
        let mut task = Task::new(&recording.name, &*recording.request)
            .tier(recording.tier)
            .priority(recording.priority);
        let recorded = answers.clone();
        task.recorded =
            Some(Box::new(move |service, kind, question| recorded.query(service, kind, question)));
        let client = builder.start()?;
        let outcome = client.submit(task)?.wait();
        if let Some(what) = answers.unrecorded.get() {
            if !recording.transcript.is_complete() {
                let message = format!(
                    "the bundle is incomplete: its recording was cut short before a query ({what}); \
                     record it again with a higher bundle limit"
                );
                return Err(Error::new(ErrorKind::Damaged, message));
            }
            return Ok(Replayed::UnrecordedQuery { what: what.clone() });
        }
        let Err(error) = outcome else { return Ok(Replayed::Success {}) };
        let failure = error.failure().cloned().ok_or(error)?;
        let (reason, recorded) = (&failure.reason, &recording.failure_reason);
        let same = failure.kind as u32 == recording.failure_kind
            && match failure.kind {
                FailureKind::Error if self.has_other_request => gist(reason).eq(gist(recorded)),
                FailureKind::Error | FailureKind::Crashed => reason == recorded,
                // Where a limit or a scribble strikes differs from run to run.
                _ => true,
            };
        Ok(if same { Replayed::SameFailure(failure) } else { Replayed::OtherFailure(failure) })
    }
}

/// The words of a reason that last while its input shrinks.
fn gist(reason: &str) -> impl Iterator<Item = &str> {
    const WORDS: usize = 16;
    let is_in_word = |c: char| c.is_alphanumeric() || "_%@$".contains(c);
    let is_a_name = |word: &str| word.contains(|c: char| c.is_ascii_digit() || "%@$".contains(c));
    let words = reason.lines().next().unwrap_or_default().split(move |c| !is_in_word(c));
    words.filter(move |word| !word.is_empty() && !is_a_name(word)).take(WORDS)
}

impl fmt::Display for Replayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SameFailure(failure) => write!(f, "the same failure: {failure}"),
            Self::Success {} => f.write_str("success: it compiles now"),
            Self::OtherFailure(failure) => write!(f, "another failure: {failure}"),
            Self::UnrecordedQuery { what } => write!(f, "a query that was never recorded: {what}"),
        }
    }
}
