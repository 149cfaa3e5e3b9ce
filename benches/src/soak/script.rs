//! What a task does follows from its seed, so each side can check all that the other sends.

use fastrand::Rng;
use isojit::{
    CompileError, Compiler, Expansion, Finished, Graph, Job, NameForm, NodeClass, ResultData,
    Stage, Supply,
};
use std::io::Write;
use std::time::Duration;

/// The setups of the two kinds of isolate.
pub const CLEAN: &[u8] = b"soak";
pub const SCRIBBLING: &[u8] = b"soak and scribble";
/// The same as `CLEAN`, but for a pool, which keeps it apart.
pub const OTHER: &[u8] = b"soak apart";
/// The kind of query with which an attempt says that it runs.
pub const CHECK_IN: u32 = 0;
pub const ECHO: u32 = 1;
pub const MESSAGE_LIMIT: usize = 64 << 20;

/// From 0 bytes to four times a ring. Each has a length and content of its own.
pub fn payload(seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    let longest = match random.u32(..2000) {
        0 => 1 << 20,
        1..8 => 128 << 10,
        8..100 => 8 << 10,
        _ => 120,
    };
    let mut bytes = vec![0; random.usize(..=longest)];
    random.fill(&mut bytes);
    bytes
}

/// The task's name holds its seed, so that a request can be empty.
pub fn request(seed: u64) -> Vec<u8> {
    payload(seed ^ 1)
}

fn code(seed: u64) -> Vec<u8> {
    payload(seed ^ 2)
}

pub fn is_code(seed: u64, given: &[u8]) -> bool {
    match ending(seed) {
        Ending::Large => {
            given.len() == MESSAGE_LIMIT && given.iter().step_by(4096).all(|&it| it == 0)
        }
        _ => given == code(seed),
    }
}

/// It has a length of its own, and depends on every byte of the question.
pub fn answer(question: &[u8]) -> Vec<u8> {
    payload(question.iter().fold(1, |sum: u64, &byte| sum.wrapping_mul(31) ^ u64::from(byte)))
}

pub fn node_type(seed: u64) -> String {
    payload(seed ^ 3).escape_ascii().to_string()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Code,
    File,
    Bailout,
    /// Only in the first attempt.
    Error,
    Panic,
    /// Code over the message limit.
    Oversized,
    /// Code or a file that is just within it, and more than a host that is short has room for.
    Large,
    LongReason,
}

pub fn ending(seed: u64) -> Ending {
    match Rng::with_seed(seed ^ 4).u32(..20_000) {
        0 => Ending::Panic,
        1..4 => Ending::Error,
        4..40 => Ending::File,
        40..400 => Ending::Bailout,
        400 => [Ending::Oversized, Ending::Large, Ending::LongReason][seed as usize % 3],
        _ => Ending::Code,
    }
}

pub struct Soaked;

impl Soaked {
    pub fn start(scribbles: bool) -> Self {
        if scribbles {
            std::thread::spawn(|| {
                let mut random = Rng::with_seed(std::process::id().into());
                loop {
                    std::thread::sleep(Duration::from_micros(random.u64(..100_000)));
                    let _ = super::scribble::scribble(&mut random);
                }
            });
        }
        Self
    }
}

fn check(is_right: bool, what: &str) -> Result<(), CompileError> {
    is_right.then_some(()).ok_or_else(|| CompileError::new(format!("{what} is damaged")))
}

/// Its supplier queries the runtime in turn.
struct Nested(u64);

impl Graph for Nested {
    fn node_count(&self) -> usize {
        1
    }

    fn node_types(&self, _: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let question = payload(self.0 ^ 5);
        check(out.query(ECHO, &question)? == answer(&question), "a supplier's answer")?;
        out.push(&node_type(self.0));
        Ok(())
    }
}

impl Compiler for Soaked {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        let seed: u64 = job.name().parse()?;
        let (mut random, graph) = (Rng::with_seed(seed), Nested(seed));
        check(job.request() == request(seed), "the request")?;
        // The tier is the host's process id, and no other host may get to see it.
        if seed.is_multiple_of(64) {
            std::io::stderr().write_all(format!("host {}\n", job.tier()).as_bytes())?;
        }
        if random.u32(..16) == 0 {
            job.query(CHECK_IN, &[])?;
        }
        for _ in 0..random.u32(..5) {
            match random.u32(..32) {
                0 => {
                    let question = payload(random.u64(..));
                    check(job.query(ECHO, &question)? == answer(&question), "an answer")?;
                }
                1..12 => job.tier_finished(Stage::Frontend, Some(&graph))?,
                12..16 => _ = job.expand(|| Expansion::new("callee")),
                _ => job.phase("a pass")?,
            }
        }
        job.dump("the end", |graph| {
            let class = graph.class(NodeClass::new("Node", "soak.Node"));
            graph.node(0, class);
        });
        match ending(seed) {
            Ending::Bailout => Err(CompileError::bailout("as planned")),
            Ending::Error if job.attempt() == 1 => Err(CompileError::new("as planned")),
            // This spares the hook, whose backtrace would be most of the run.
            Ending::Panic => std::panic::resume_unwind(Box::new("as planned")),
            Ending::Oversized => job.succeed(&vec![0; MESSAGE_LIMIT + 1], None, None),
            Ending::Large if seed.is_multiple_of(2) => {
                job.succeed(&vec![0; MESSAGE_LIMIT], None, None)
            }
            Ending::Large => {
                let file = isojit::code_file()?;
                file.set_len(MESSAGE_LIMIT as u64)?;
                job.succeed_with_file(file, None, None)
            }
            Ending::LongReason => Err(CompileError::bailout("as planned".repeat(1 << 20))),
            Ending::File => {
                let mut file = isojit::code_file()?;
                file.write_all(&code(seed))?;
                job.succeed_with_file(file, None, None)
            }
            _ => job.succeed(&code(seed), Some(&graph), Some(&ResultData::new())),
        }
    }
}
