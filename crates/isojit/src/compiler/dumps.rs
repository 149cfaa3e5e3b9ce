//! What a job can leave for a compiler engineer. None of it can fail a compilation, and when nobody
//! wants it each call is one branch.

use super::Job;
use isojit_channel::Wake;
use isojit_channel::linux::os::now;
use isojit_dump::{DumpGraph, Item, ScopeMethod};
use isojit_protocol::{up, wants};
use std::borrow::Cow;
use std::fmt::Display;

impl Job<'_> {
    /// Whether this is the retry of a failed attempt, which goes into a bundle.
    #[inline]
    pub fn is_diagnostic(&self) -> bool {
        self.wants(wants::DIAGNOSTICS)
    }

    /// Whether graphs are being dumped. Once the task is cancelled they are not.
    #[inline]
    pub fn wants_dumps(&self) -> bool {
        self.wants(wants::DUMPS) && !self.is_cancelled()
    }

    /// Opens a scope for the graphs that follow, such as a method or an inlined callee.
    #[inline]
    pub fn open_scope(&mut self, name: &str, method: Option<&ScopeMethod>) {
        if self.wants_dumps() {
            self.post_item(&Item::Open(name.into(), method.map(Cow::Borrowed)));
        }
    }

    /// Closes the innermost scope. The job's end closes the rest.
    #[inline]
    pub fn close_scope(&mut self) {
        if self.wants_dumps() {
            self.post_item(&Item::Close);
        }
    }

    /// Dumps a graph. `build` runs only if graphs are being dumped.
    #[inline]
    pub fn dump(&mut self, title: impl Display, build: impl FnOnce(&mut DumpGraph)) {
        if self.wants_dumps() {
            let (start, mut graph) = (now(), DumpGraph::new());
            build(&mut graph);
            self.post_item(&Item::Graph(title.to_string().into(), Cow::Owned(graph)));
            self.post_dump_time(start);
        }
    }

    /// In a diagnostic attempt, adds a line to the bundle's `retry.log`.
    pub fn log(&mut self, line: impl Display) {
        if self.is_diagnostic() {
            self.post(up::LOG, format!("{line}\n").as_bytes());
        }
    }

    /// In a diagnostic attempt, adds a file to the bundle. `supplier` runs only then.
    pub fn attach<B: AsRef<[u8]>>(&mut self, name: &str, supplier: impl FnOnce() -> B) {
        if self.is_diagnostic() {
            let (start, name) = (now(), &name[..name.floor_char_boundary(255)]);
            if !self.post(
                up::ATTACHMENT,
                &[&[name.len() as u8], name.as_bytes(), supplier().as_ref()].concat(),
            ) {
                self.log(format_args!("The attachment {name} is over the message limit."));
            }
            self.post_dump_time(start);
        }
    }

    /// Says that the time since `start` was not the compiler's.
    pub(super) fn post_dump_time(&mut self, start: u64) {
        if self.wants_dumps() {
            self.post(up::DUMP_TIME, &now().saturating_sub(start).to_ne_bytes());
        }
    }

    fn post_item(&mut self, item: &Item<'_>) {
        if !self.post(up::DUMP, &item.encode()) {
            self.post(up::DUMP, &Item::Lost("it is over the message limit".into()).encode());
        }
    }

    pub(super) fn post(&mut self, tag: u8, bytes: &[u8]) -> bool {
        !self.finished
            && !self.is_cancelled()
            && self.client.send(tag, &[], bytes, Wake::Never).is_ok()
    }
}
