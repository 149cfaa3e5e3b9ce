//! `record FOLDER dumps|bundles COMPILER FILE...` gives each file to a confined compiler as a request, and
//! leaves the event log in the folder, with dumps or bundles.

use isojit::{Client, DumpFormat, EventLog, Isolate, Sandbox, Task};
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [folder, mode, compiler, files @ ..] = &arguments[..] else {
        return Err("too few arguments".into());
    };
    std::fs::create_dir_all(folder)?;
    let log = EventLog::create(Path::new(folder).join("events.jsonl"))?;
    let builder =
        Client::builder(Isolate::command(compiler)).sandbox(Sandbox::Required).listener(log);
    let builder = if mode == "dumps" {
        builder.dump(folder, DumpFormat::Salver)
    } else {
        builder.diagnostics(folder)
    };
    let client = builder.start()?;
    for file in files {
        // The log has the outcome.
        let _ = client.submit(Task::new(file, std::fs::read(file)?))?.wait();
    }
    Ok(client.shutdown(isojit::Shutdown::Cancel)?)
}
