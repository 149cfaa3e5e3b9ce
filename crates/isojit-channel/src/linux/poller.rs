//! Descriptors that the client's threads, or the host's event loop, sleep on.

use super::descriptor::{made_by, named};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{
    EventfdFlags, FdSetElement, FdSetIter, Timespec, eventfd, fd_set_insert, fd_set_num_elements,
    select,
};
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// A descriptor that one thread makes readable for another.
pub struct Notifier(pub(crate) OwnedFd);

impl Notifier {
    /// One that is not readable.
    pub fn new() -> io::Result<Self> {
        made_by("eventfd", eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)).map(Self)
    }

    /// Makes it readable.
    pub fn notify(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Makes it unreadable.
    pub fn clear(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Wakes one reader: for its isolate, for another thread of the client, or after a time.
///
/// Everything is edge-triggered, so a wake-up is one system call and no notifier is ever read.
pub struct Poller {
    epoll: OwnedFd,
    notifier: Notifier,
    timer: OwnedFd,
}

impl Poller {
    /// A poller that watches no isolate yet.
    pub fn new() -> io::Result<Self> {
        let poller = Self {
            epoll: made_by("epoll_create1", epoll::create(CreateFlags::CLOEXEC))?,
            notifier: Notifier::new()?,
            timer: made_by(
                "timerfd_create",
                timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC),
            )?,
        };
        poller.watch(poller.notifier.as_fd())?;
        poller.watch(poller.timer.as_fd())?;
        Ok(poller)
    }

    pub(crate) fn watch(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        let flags = EventFlags::IN | EventFlags::ET;
        named("epoll_ctl", epoll::add(&self.epoll, fd, EventData::new_u64(0), flags))
    }

    pub(crate) fn unwatch(&self, fd: BorrowedFd<'_>) {
        let _ = epoll::delete(&self.epoll, fd);
    }

    /// Wakes the reader.
    pub fn wake(&self) {
        self.notifier.notify();
    }

    /// Wakes the reader after `delay`, in place of any earlier such request.
    pub fn wake_after(&self, delay: Duration) {
        let time = Itimerspec { it_interval: Timespec::default(), it_value: timespec(delay) };
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &time);
    }

    /// Sleeps until a wake-up or a signal.
    pub fn wait(&self) {
        self.collect(None);
    }

    /// Forgets the wake-ups so far.
    pub fn clear(&self) {
        self.collect(Some(&Timespec::default()));
    }

    fn collect(&self, timeout: Option<&Timespec>) {
        let mut events = [MaybeUninit::uninit(); 4];
        if let (Err(error), None) = (epoll::wait(&self.epoll, &mut events, timeout), timeout) {
            pause_after(error);
        }
    }
}

/// One descriptor that is readable while any of several pollers has a wake-up.
pub struct PollerGroup(OwnedFd);

impl PollerGroup {
    /// Groups `pollers`.
    pub fn new<'a>(pollers: impl IntoIterator<Item = &'a Poller>) -> io::Result<Self> {
        let group = made_by("epoll_create1", epoll::create(CreateFlags::CLOEXEC))?;
        for poller in pollers {
            named(
                "epoll_ctl",
                epoll::add(&group, &poller.epoll, EventData::new_u64(0), EventFlags::IN),
            )?;
        }
        Ok(Self(group))
    }
}

impl AsFd for PollerGroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sleeps until a descriptor is readable or hung up, the time is over, or a signal comes. Says
/// for each descriptor whether it is ready.
pub fn wait_readable(fds: &[BorrowedFd<'_>], timeout: Option<Duration>) -> Vec<bool> {
    // Not `poll`, which fails once the host has lowered its limit on descriptors below their number.
    let bound = fds.iter().map(|fd| fd.as_raw_fd() + 1).max().unwrap_or(0);
    let mut set = vec![FdSetElement::default(); fd_set_num_elements(fds.len(), bound)];
    fds.iter().for_each(|fd| fd_set_insert(&mut set, fd.as_raw_fd()));
    // SAFETY: the set has room for `bound` descriptors, and those in it are borrowed.
    let waited =
        unsafe { select(bound, Some(&mut set), None, None, timeout.map(timespec).as_ref()) };
    let ready: Vec<_> = match waited {
        Ok(_) => FdSetIter::new(&set).collect(),
        Err(error) => {
            pause_after(error);
            Vec::new()
        }
    };
    fds.iter().map(|fd| ready.contains(&fd.as_raw_fd())).collect()
}

/// Callers wait in a loop, which must not spin while the kernel is short of memory.
pub(super) fn pause_after(error: Errno) {
    if error != Errno::INTR {
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(super) fn timespec(duration: Duration) -> Timespec {
    // Callers wait in a loop, so a cap of a day changes nothing and rules out overflow.
    Timespec {
        tv_sec: duration.as_secs().min(86_400) as _,
        tv_nsec: duration.subsec_nanos().into(),
    }
}
