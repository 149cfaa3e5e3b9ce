//! The runtime that `docs/rust.md` builds.
use isojit::{Client, Code, Compilable, Compilation, CompileError, Compiler, Event};
use isojit::{Finished, Isolate, Job, Refusal, Stage, Task};
use std::sync::{Arc, OnceLock};

/// The kind of our one query. The numbers are ours to choose.
const VALUE_OF_NAME: u32 = 1;

struct Adder;

impl Compiler for Adder {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        let mut sum: i64 = 0;
        for term in str::from_utf8(job.request())?.split('+').map(str::trim) {
            if term.is_empty() {
                std::process::abort(); // a bug in the compiler
            }
            sum += match term.parse::<i64>() {
                Ok(number) => number,
                Err(_) => String::from_utf8(job.query(VALUE_OF_NAME, term.as_bytes())?)?.parse()?,
            };
        }
        job.tier_finished(Stage::Frontend, None)?;
        job.succeed(&sum.to_le_bytes(), None, None)
    }
}

#[derive(Default)]
struct Formula {
    compiled: OnceLock<i64>,
}

impl Compilable for Formula {
    fn query(&self, _: &Compilation<'_>, _kind: u32, name: &[u8]) -> Result<Vec<u8>, Refusal> {
        match name {
            b"price" => Ok(b"40".to_vec()),
            _ => Err(Refusal::permanent("no such name")),
        }
    }

    fn install(&self, _: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        let bytes = code[..].try_into().map_err(|_| Refusal::permanent("not 8 bytes"))?;
        self.compiled.get_or_init(|| i64::from_le_bytes(bytes));
        Ok(())
    }
}

fn listen(compilation: &Compilation<'_>, event: &Event<'_>) {
    match event {
        Event::TierFinished { stage, .. } => println!("  {}: {stage} done", compilation.name()),
        Event::Failure { failure, .. } => println!("  {}: {}", compilation.name(), failure.kind()),
        _ => {}
    }
}

fn main() -> Result<(), isojit::Error> {
    isojit::serve_if_isolate(|_setup| Ok(Adder));
    let client = Client::builder(Isolate::current_exe()).listener(listen).start()?;
    for source in ["price + 2", "cost + 2", "1 + + 2", "1 + 2"] {
        let formula = Arc::new(Formula::default());
        let ticket = client.submit(Task::new(source, source).compilable(formula.clone()))?;
        match ticket.wait() {
            Ok(_) => println!("{source} = {}", formula.compiled.get().expect("it is installed")),
            Err(error) => println!("{source} stays interpreted: {error}"),
        }
    }
    Ok(())
}
