//! Descriptors that the client's threads, or the host's event loop, sleep on.

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// A descriptor that one thread makes readable for another.
pub struct Notifier(pub(crate) OwnedFd);

impl Notifier {
    /// One that is not readable.
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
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
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            notifier: Notifier::new()?,
            timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
        };
        poller.watch(poller.notifier.as_fd())?;
        poller.watch(poller.timer.as_fd())?;
        Ok(poller)
    }

    pub(crate) fn watch(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        Ok(epoll::add(&self.epoll, fd, EventData::new_u64(0), EventFlags::IN | EventFlags::ET)?)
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
        let _ = epoll::wait(&self.epoll, &mut [MaybeUninit::uninit(); 4], timeout);
    }
}

/// One descriptor that is readable while any of several pollers has a wake-up.
pub struct PollerGroup(OwnedFd);

impl PollerGroup {
    /// Groups `pollers`.
    pub fn new<'a>(pollers: impl IntoIterator<Item = &'a Poller>) -> io::Result<Self> {
        let group = epoll::create(CreateFlags::CLOEXEC)?;
        for poller in pollers {
            epoll::add(&group, &poller.epoll, EventData::new_u64(0), EventFlags::IN)?;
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
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let _ = poll(&mut polled, timeout.map(timespec).as_ref());
    polled.iter().map(|fd| !fd.revents().is_empty()).collect()
}

fn timespec(duration: Duration) -> Timespec {
    // Callers wait in a loop, so a cap of a day changes nothing and rules out overflow.
    Timespec {
        tv_sec: duration.as_secs().min(86_400) as _,
        tv_nsec: duration.subsec_nanos().into(),
    }
}
