//! What the library's threads leave for Python's.

use crate::bridge::Call;
use isojit::LogLevel;
use pyo3::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

/// More text than this is dropped while Python is behind, so that a compiler cannot fill the host.
const MOST_TEXT_BYTES: usize = 4 << 20;

/// Something for which nobody waits. A token names an object of Python's.
#[derive(IntoPyObject)]
pub enum Notice {
    Resolved(u64),
    Log((&'static str, String)),
    Output((u64, Vec<u8>)),
}

impl Notice {
    fn text_bytes(&self) -> usize {
        match self {
            Self::Resolved(_) => 0,
            Self::Log((_, text)) => text.len(),
            Self::Output((_, bytes)) => bytes.len(),
        }
    }
}

#[derive(Clone)]
pub struct Post {
    pub calls: Sender<Call>,
    notices: Sender<Notice>,
    text_bytes: Arc<AtomicUsize>,
}

impl Post {
    pub fn notify(&self, notice: Notice) {
        let size = notice.text_bytes();
        let add = |held| (size == 0 || held < MOST_TEXT_BYTES).then_some(held + size);
        // Relaxed: it guards no data.
        if self.text_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok() {
            // The receiver is never dropped.
            let _ = self.notices.send(notice);
        }
    }

    pub fn logger(&self) -> impl Fn(LogLevel, &str) + Send + Sync + use<> {
        let post = self.clone();
        move |level, message| post.notify(Notice::Log((level.name(), message.into())))
    }
}

/// A process has one. It is never dropped, as a fork may have caught its queues in mid-change.
#[pyclass(frozen, module = "isojit._native")]
pub struct Inbox {
    pub post: Post,
    calls: &'static Mutex<Receiver<Call>>,
    notices: &'static Mutex<Receiver<Notice>>,
}

pub fn receive<T: Send>(py: Python<'_>, from: &Mutex<Receiver<T>>) -> Option<T> {
    py.detach(|| from.lock().unwrap_or_else(PoisonError::into_inner).recv().ok())
}

#[pymethods]
impl Inbox {
    #[new]
    fn new() -> Self {
        let ((post_call, calls), (post_notice, notices)) = (channel(), channel());
        let post = Post { calls: post_call, notices: post_notice, text_bytes: Arc::default() };
        let (calls, notices) = (Box::new(calls.into()), Box::new(notices.into()));
        Self { post, calls: Box::leak(calls), notices: Box::leak(notices) }
    }

    fn next_call(&self, py: Python<'_>) -> Call {
        receive(py, self.calls).expect("the inbox has a sender")
    }

    fn next_notice(&self, py: Python<'_>) -> Notice {
        let notice = receive(py, self.notices).expect("the inbox has a sender");
        // Relaxed: it guards no data.
        self.post.text_bytes.fetch_sub(notice.text_bytes(), Ordering::Relaxed);
        notice
    }
}
