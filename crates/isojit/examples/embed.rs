//! A runtime and its compiler in one program. The compiler runs in a second process.
use isojit::{Client, CompileError, Compiler, Finished, Isolate, Job, Stage, Task, TraceListener};

/// Compiles a number to x86-64 code that returns it.
struct Constant;

impl Compiler for Constant {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        let source = str::from_utf8(job.request())?;
        if source == "crash" {
            std::process::abort();
        }
        let number: u32 = source.parse()?;
        job.tier_finished(Stage::Frontend, None)?;
        let code = [&[0xb8], &number.to_le_bytes()[..], &[0xc3]].concat(); // mov eax, n; ret
        job.succeed(&code, None, None)
    }
}

fn main() -> Result<(), isojit::Error> {
    isojit::serve_if_isolate(|_setup| Ok(Constant)); // in the isolate, this never returns
    let client =
        Client::builder(Isolate::current_exe()).listener(TraceListener::stderr()).start()?;
    for source in ["7", "crash", "42"] {
        match client.submit(Task::new(source, source))?.wait() {
            Ok(code) => println!("{source}: {:02x?}", &code[..]),
            Err(error) => println!("{source}: {error}"),
        }
    }
    Ok(())
}
