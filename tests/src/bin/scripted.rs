//! The scripted compiler as an isolate.

use isojit::{Cache, Client, Compilable, Compilation, Event, Isolate, Refusal, Task};
use isojit_tests::forbidden::remove_calls;
use isojit_tests::{Scripted, text};

/// Gives the error. The count bounds the damage if nothing else does.
fn start_itself(argument: &str) -> String {
    let depth = std::env::var("SCRIPTED_DEPTH").unwrap_or_default() + "x";
    assert!(depth.len() < 4, "isolates start isolates");
    let isolate = Isolate::command(std::env::current_exe().unwrap()).arg(argument);
    let start = || {
        Client::builder(isolate.clone().env("SCRIPTED_DEPTH", &depth))
            .start()
            .unwrap_err()
            .to_string()
    };
    // A second try must fare no better.
    [start(), start()].concat()
}

/// `--borrows SOCKET SCRIPT`: a host that says when its task has started and how it has ended.
fn borrow() {
    let [socket, script] = [2, 3].map(|index| std::env::args().nth(index).unwrap());
    let tell = |compilation: &Compilation<'_>, event: &Event<'_>| {
        if let Event::Started { .. } = event {
            println!("{}", compilation.pid().unwrap());
        }
    };
    let client = Client::builder(Isolate::pool(socket)).deadline(None).listener(tell).start();
    match client.and_then(|client| client.submit(Task::new("t", script))?.wait()) {
        Ok(code) => println!("{}", String::from_utf8_lossy(&code)),
        Err(error) => println!("{error}"),
    }
}

/// `--lends SOCKET`: a pool of one isolate, until its standard input ends.
fn lend() {
    let isolate = Isolate::command(std::env::current_exe().unwrap());
    let builder = isojit_pool::Pool::builder(std::env::args().nth(2).unwrap(), isolate);
    let _pool = builder.isolates(1).adopt_orphans(true).start().unwrap();
    println!("ready");
    std::io::stdin().lines().for_each(drop);
}

/// `--caches FOLDER SIZE SEED`: a host that compiles for ever, and prints what each task has met.
fn use_cache() {
    struct Answer(String);
    impl Compilable for Answer {
        fn query(&self, _: &Compilation<'_>, _: u32, _: &[u8]) -> Result<Vec<u8>, Refusal> {
            Ok(self.0.clone().into())
        }
    }
    let [folder, size, seed] = [2, 3, 4].map(|index| std::env::args().nth(index).unwrap());
    let cache = Cache::new(folder).size(size.parse().unwrap());
    let client = Client::builder(Isolate::command(std::env::current_exe().unwrap()))
        .cache(cache)
        .start()
        .unwrap();
    let (mut random, mut errors) = (fastrand::Rng::with_seed(seed.parse().unwrap()), 0);
    loop {
        let (number, answer) = (random.usize(..24), random.u8(..3).to_string());
        // Several have one length, so that only a checksum tells them apart.
        let (length, ending) = (number % 4 * 3000, if number % 5 == 0 { "in-file" } else { "" });
        let script = format!("emit {number:02}; emit-many {length}; query q; {ending}");
        let expected = format!("{number:02}{}{answer}", "x".repeat(length));
        let ticket = client.submit(Task::new("t", script).compilable(Answer(answer))).unwrap();
        match (text(&ticket) == expected, ticket.summary().unwrap().is_cached()) {
            (false, _) => println!("task {number} has got wrong code"),
            (true, is_cached) => println!("{}", if is_cached { "hit" } else { "miss" }),
        }
        let before = std::mem::replace(&mut errors, client.stats().cache_errors);
        (before..errors).for_each(|_| println!("error"));
    }
}

fn main() {
    if std::env::args().nth(1).as_deref() == Some("--from-the-future") {
        // The handshake's fixed layout: version 7, and nothing else.
        let hello =
            [&b"isojit\0\0"[..], &7u32.to_ne_bytes(), &7u32.to_ne_bytes(), &[0; 24]].concat();
        // SAFETY: it only writes the buffer to the inherited socket.
        unsafe { libc::write(3, hello.as_ptr().cast(), hello.len()) };
        loop {
            std::thread::park();
        }
    }
    match std::env::args().nth(1).as_deref() {
        Some("--without-landlock") => remove_calls(444, 446),
        Some("--without-seccomp") => {
            remove_calls(libc::SYS_seccomp as u32, libc::SYS_seccomp as u32)
        }
        Some("--forgets-to-serve") => return println!("{}", start_itself("--forgets-to-serve")),
        Some("--main-exits") => {
            std::thread::spawn(|| isojit::serve_if_isolate(Scripted::from_setup));
            // SAFETY: it ends only this thread, whose stack nothing refers to.
            unsafe { libc::syscall(libc::SYS_exit, 0) };
        }
        Some("--borrows") => return borrow(),
        Some("--runs") => return isojit_tests::one_task::main(),
        Some("--caches") => return use_cache(),
        Some("--lends") => return lend(),
        Some("--hosts-itself") => {
            isojit::serve_if_isolate(Scripted::from_setup);
            let client = Client::builder(Isolate::current_exe()).start().unwrap();
            return println!("{}", text(&client.submit(Task::new("t", "emit served")).unwrap()));
        }
        _ => {}
    }
    let option = std::env::args().find_map(|it| it.strip_prefix("--remember=").map(Into::into));
    if let Some(file) = option.or(std::env::var("SCRIPTED_REMEMBERS").ok()) {
        isojit_tests::commit("remember", &file).unwrap();
    }
    isojit::serve_if_isolate(Scripted::from_setup);
    println!("not an isolate");
}
