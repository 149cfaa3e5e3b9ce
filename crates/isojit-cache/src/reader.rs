//! The thread that reads from the disk, so that nobody else has to wait for that without end.

use crate::Store;
use crate::patience::{Progress, no_answer};
use isojit_channel::linux::signals::spawn_thread;
use isojit_process::mailbox::{Sender, mailbox};
use std::io;
use std::thread::JoinHandle;
use std::time::Duration;

type Job = Box<dyn FnOnce(&Store) + Send>;

pub struct Reader {
    /// Each caller waits for its job, and none is added while the thread is stuck. `None` ends the thread.
    jobs: Sender<Option<Job>>,
    progress: Progress,
}

impl Reader {
    pub fn start(store: Store) -> io::Result<(Self, JoinHandle<()>)> {
        let (jobs, received) = mailbox::<Option<Job>>();
        let progress = store.progress.clone();
        let thread = spawn_thread("isojit-lookup".into(), move || {
            while let Some(Some(job)) = received.receive(Duration::MAX) {
                job(&store);
            }
        })?;
        Ok((Self { jobs, progress }, thread))
    }

    /// It is an error if the disk stops answering, and from then on until it answers again.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Store) -> T + Send + 'static,
    ) -> io::Result<T> {
        if self.progress.is_stuck() {
            return Err(no_answer());
        }
        let (answer, answered) = mailbox();
        let job = move |store: &Store| {
            let result = job(store);
            store.progress.step();
            answer.send(result);
        };
        if !self.jobs.send(Some(Box::new(job))) {
            return Err(io::Error::other("it is closed"));
        }
        self.progress.wait_for(&answered)
    }

    /// It is true if the thread is now ending, and false if it is stuck.
    pub fn close(&self) -> bool {
        let is_free = self.run(|_| ()).is_ok();
        self.jobs.send(None) && is_free
    }
}

#[test]
fn a_job_that_hangs_is_given_up_and_holds_up_no_later_caller() {
    let (reader, thread) = Reader::start(Store::new("unused".as_ref()).unwrap()).unwrap();
    let (release, released) = std::sync::mpsc::sync_channel::<()>(0);
    let hung = reader.run(move |_| released.recv());
    assert_eq!(hung.unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert!(reader.run(|_| panic!("it is never queued")).is_err());
    release.send(()).unwrap();
    while reader.progress.is_stuck() {
        std::thread::yield_now();
    }
    assert_eq!(reader.run(|_| 7).unwrap(), 7);
    assert!(reader.close());
    thread.join().unwrap();
}
