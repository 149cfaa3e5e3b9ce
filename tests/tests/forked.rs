//! A host that forks while its listeners are at work, and whose child gives them to a client of its own. It is a
//! program by itself, since a fork would copy other tests' locks too.

use isojit::{Client, ErrorKind, EventLog, Isolate, Listener, Shutdown, Task};
use isojit_tests::{PATIENCE, eventually, text};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

fn client_with(listener: impl Listener + 'static) -> Client {
    Client::builder(Isolate::command(env!("CARGO_BIN_EXE_scripted")))
        .listener(listener)
        .start()
        .unwrap()
}

fn status_of(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: it only waits for the child, and writes its status.
    eventually(|| unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) } == child);
    status
}

/// Forks while a dispatcher is inside a write to the log, and gives the lines that the child has added.
fn childs_lines(log_to: fn(File) -> EventLog, childs_error: Option<ErrorKind>) -> Vec<String> {
    let (mut reader, writer) = io::pipe().unwrap();
    let log = Arc::new(log_to(OwnedFd::from(writer).into()));
    let parent = client_with(log.clone());
    // Its first line is longer than the pipe, so once that has begun, the writer is held.
    let ticket = parent.submit(Task::new("p".repeat(1 << 20), "emit parent")).unwrap();
    reader.read_exact(&mut [0]).unwrap();
    // SAFETY: the child runs only code that is meant to work there, and ends without returning.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: it only sets a timer, which ends a child that hangs.
        unsafe { libc::alarm(PATIENCE.as_secs() as u32) };
        let worked = catch_unwind(AssertUnwindSafe(|| {
            let own = client_with(log.clone());
            assert_eq!(text(&own.submit(Task::new("child", "emit child")).unwrap()), "child");
            assert_eq!(log.check().err().map(|error| error.kind()), childs_error);
        }));
        // SAFETY: it ends the child at once.
        unsafe { libc::_exit(worked.is_err().into()) };
    }
    let lines =
        std::thread::spawn(|| Vec::from_iter(BufReader::new(reader).lines().map(Result::unwrap)));
    assert_eq!((status_of(child), text(&ticket).as_str()), (0, "parent"));
    drop((parent, ticket, log));
    let is_childs = |line: &String| line.contains(r#""name":"child""#);
    lines.join().unwrap().into_iter().filter(is_childs).collect()
}

#[test]
fn a_log_that_was_being_written_at_the_fork_works_in_the_child_or_says_why_not() {
    assert_eq!(childs_lines(EventLog::new, None).len(), 3);
    // Its buffer may be half changed.
    assert!(
        childs_lines(|file| EventLog::new(BufWriter::new(file)), Some(ErrorKind::Forked))
            .is_empty()
    );
}

#[test]
fn a_child_leaves_the_lines_that_wait_to_its_parent() {
    let (writer, _unread) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    let log = Arc::new(EventLog::new(writer));
    let parent = client_with(log.clone());
    assert_eq!(text(&parent.submit(Task::new("p".repeat(1 << 20), "emit p")).unwrap()), "p");
    parent.shutdown(Shutdown::Drain(PATIENCE)).unwrap();
    assert!(log.check().is_err());
    // SAFETY: the child only asks the log, and ends without returning.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: it ends the child at once.
        unsafe { libc::_exit(log.check().is_err().into()) };
    }
    assert_eq!(status_of(child), 0);
}
