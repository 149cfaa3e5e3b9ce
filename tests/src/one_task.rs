//! A host that runs one task, for tests that need to choose its environment, user or cgroup.

use isojit::{Cache, Client, Isolate, Task};
use std::process::Command;

/// The host's process. Its arguments are `--runs`, a script, and options such as `cache=FOLDER`. It prints
/// whether it hit, and the code or the error. It then exits without a shutdown.
pub fn main() {
    let arguments: Vec<_> = std::env::args().skip(2).collect();
    let all = |name: &'static str| {
        arguments[1..].iter().filter_map(move |it| it.strip_prefix(name)?.strip_prefix('='))
    };
    let one = |name| all(name).next();
    let program = one("program").map_or_else(|| std::env::current_exe().unwrap(), Into::into);
    let mut isolate = all("argument").fold(Isolate::command(program), Isolate::arg);
    for variable in all("variable") {
        let (name, value) = variable.split_once('=').unwrap();
        isolate = isolate.env(name, value);
    }
    let mut builder = Client::builder(one("pool").map_or(isolate, Isolate::pool));
    builder = all("inherit").fold(builder, isojit::ClientBuilder::sandbox_env);
    for path in all("readable") {
        builder = builder.sandbox(isojit::Sandbox::BestEffort).sandbox_read(path);
    }
    if let Some(folder) = one("cache") {
        let size = one("size").map_or(1 << 30, |size| size.parse().unwrap());
        let cache = all("ignored").fold(Cache::new(folder).size(size), Cache::ignore_reads);
        builder = builder.cache(all("name").fold(cache, Cache::build_name));
    }
    let builder = builder.setup(one("setup").unwrap_or_default());
    let client = builder.log(|_, message| eprintln!("{message}")).start().unwrap();
    let ticket = client.submit(Task::new("t", &*arguments[0])).unwrap();
    let text = match ticket.wait() {
        Ok(code) if code.len() > 1000 => format!("{} bytes", code.len()),
        Ok(code) => String::from_utf8_lossy(&code).into(),
        Err(error) => error.to_string(),
    };
    client.flush_cache();
    println!("{} {text}", ticket.summary().unwrap().is_cached());
    std::process::exit(0);
}

/// Runs such a host, which must survive. It gives whether it hit, and the code or the error.
#[track_caller]
pub fn outcome(host: &mut Command) -> (bool, String) {
    let output = host.output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{host:?}: {}", output.status);
    let printed = String::from_utf8(output.stdout).unwrap();
    let (is_hit, text) = printed.strip_suffix('\n').unwrap().split_once(' ').unwrap();
    (is_hit.parse().unwrap(), text.into())
}
