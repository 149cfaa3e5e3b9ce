//! The signal handler.
//!
//! One thread at a time reports. If that faults, or its timer fires, the handler is entered again. It then goes
//! on with less [`Detail`], and ends the process by the first signal, so that the cause stays what it was.

use super::print::{self, Detail};
use super::{frames, stack};
use crate::linux::process::{exit_now, signal_name};
use crate::linux::signals::set_of;
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, c_int, c_void, siginfo_t};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::SeqCst};
use std::time::Duration;

/// Has an isolate print its backtrace and kill itself. Linux never sends it, and without a handler it kills.
pub const WHERE: c_int = libc::SIGSTKFLT;
pub const CRASHES: [c_int; 6] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP];
/// Symbols may have to come from a disk.
const READING_TIME: Duration = Duration::from_secs(2);
/// The thread may have been inside the allocator, and would wait for itself.
const ALLOCATING_TIME: Duration = Duration::from_millis(100);

// Nothing here is hot, so all is sequentially consistent.
/// The actions that were there before, in the order of `CRASHES`.
static PREVIOUS: AtomicPtr<[libc::sigaction; CRASHES.len()]> = AtomicPtr::new(null_mut());
/// The thread that runs the compiler.
static SERVER: AtomicI32 = AtomicI32::new(0);
/// The thread that reports, or 0.
static REPORTER: AtomicI32 = AtomicI32::new(0);
static CAUSE: AtomicI32 = AtomicI32::new(0);
static INFO: AtomicPtr<siginfo_t> = AtomicPtr::new(null_mut());
static CONTEXT: AtomicPtr<libc::ucontext_t> = AtomicPtr::new(null_mut());
/// How often the report has faulted or hung.
static MISHAPS: AtomicI32 = AtomicI32::new(0);
static TIMER: AtomicI32 = AtomicI32::new(-1);

/// Installs the handlers, in an isolate's own process, from the thread that serves.
pub fn install() -> std::io::Result<()> {
    stack::prepare()?;
    print::prepare();
    SERVER.store(thread(), SeqCst);
    // SAFETY: all zeros is an action with an empty mask, and `on_signal` has the type that `SA_SIGINFO` calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let mut previous = [action; CRASHES.len()];
        for (signal, previous) in CRASHES.iter().zip(&mut previous) {
            libc::sigaction(*signal, null(), previous);
        }
        PREVIOUS.store(Box::leak(Box::new(previous)), SeqCst);
        action.sa_sigaction = on_signal as *const () as usize;
        // On the signal stack it would overwrite a report that is under way.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | libc::SA_RESTART;
        libc::sigaction(WHERE, &action, null_mut());
        action.sa_flags |= libc::SA_ONSTACK;
        CRASHES.iter().for_each(|&signal| _ = libc::sigaction(signal, &action, null_mut()));
    }
    unblock(&[WHERE]);
    Ok(())
}

fn thread() -> i32 {
    rustix::thread::gettid().as_raw_nonzero().get()
}

fn unblock(signals: &[c_int]) {
    // SAFETY: the set is initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of(signals, false), null_mut()) };
}

extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel's record lasts for this call.
    let (code, me, server) = (unsafe { (*info).si_code }, thread(), SERVER.load(SeqCst));
    let is_question = signal == WHERE && code != libc::SI_TIMER;
    if is_question && me != server {
        // SAFETY: it only signals a thread of this process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), server, WHERE) };
        return;
    }
    match REPORTER.compare_exchange(0, me, SeqCst, SeqCst) {
        Ok(_) => {
            CAUSE.store(signal, SeqCst);
            INFO.store(info, SeqCst);
            CONTEXT.store(context.cast(), SeqCst);
            // SAFETY: only the reporter uses that stack.
            unsafe { stack::with_room(report) };
            REPORTER.store(0, SeqCst);
        }
        Err(_) if is_question => return,
        // SAFETY: it never returns, so the report that it replaces is never resumed.
        Err(reporter) if reporter == me => unsafe { stack::with_room(go_on_and_die) },
        Err(_) => {
            while REPORTER.load(SeqCst) != 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    // A fault comes again by itself, and now meets the action that it would have met.
    if code <= 0 || signal == SIGTRAP {
        // SAFETY: it only signals this thread.
        unsafe { libc::raise(signal) };
    }
    // A trap does not come again, and the first process of a namespace ignores what it sends itself.
    if signal == SIGTRAP && code > 0 && !had_handler(SIGTRAP) {
        exit_now(128 + signal);
    }
}

fn had_handler(signal: c_int) -> bool {
    // SAFETY: `install` has leaked them before it installed the handler that calls this.
    let mut previous = CRASHES.iter().zip(unsafe { &*PREVIOUS.load(SeqCst) });
    previous.any(|(&it, action)| {
        it == signal && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
    })
}

extern "C" fn report() {
    let signal = CAUSE.load(SeqCst);
    // SAFETY: both are the kernel's records for the handler that has called this. The C library's type for the
    // whole context is larger than the kernel's, and would overlap the other record.
    let (info, context) =
        unsafe { (&*INFO.load(SeqCst), &mut (*CONTEXT.load(SeqCst)).uc_mcontext) };
    // SAFETY: the kernel fills the address in for these signals, unless a process has sent them.
    let fault = (matches!(signal, SIGSEGV | SIGBUS) && info.si_code > 0)
        .then(|| unsafe { info.si_addr() }.addr());
    start_timer();
    let name = signal_name(signal).unwrap_or_default();
    match fault {
        _ if signal == WHERE => print::print_heading(format_args!("the isolate is out of time")),
        Some(at) => print::print_heading(format_args!("the isolate got {name} at address {at:#x}")),
        None => print::print_heading(format_args!("the isolate got {name}")),
    }
    let registers = *context;
    // SAFETY: it was a fault, and the registers are put back.
    fault.inspect(|&at| unsafe { frames::undo_wild_call(context, at) });
    // The unwinder reads them, which the compiler cannot know.
    std::hint::black_box(&mut *context);
    frames::walk();
    *context = registers;
    print::print_frames(Detail::All, |is_allocating| {
        set_timer(if is_allocating { ALLOCATING_TIME } else { READING_TIME })
    });
    if signal == WHERE {
        die();
    }
    // SAFETY: the timer is ours, and the actions are those that `install` has read and leaked.
    unsafe {
        libc::syscall(libc::SYS_timer_delete, TIMER.swap(-1, SeqCst));
        for (&signal, action) in CRASHES.iter().zip(&*PREVIOUS.load(SeqCst)) {
            libc::sigaction(signal, action, null_mut());
        }
    }
}

extern "C" fn go_on_and_die() {
    set_timer(READING_TIME);
    match MISHAPS.fetch_add(1, SeqCst) {
        0 => print::print_frames(Detail::MangledNames, |_| ()),
        1 => print::print_frames(Detail::Addresses, |_| ()),
        _ => {}
    }
    die()
}

fn die() -> ! {
    let signal = Some(CAUSE.load(SeqCst)).filter(|&it| it != WHERE).unwrap_or(libc::SIGKILL);
    // SAFETY: both calls only end the process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // The first process of a namespace ignores what it sends itself.
    exit_now(128 + signal)
}

/// By system calls, as the C library's timers may allocate. Without one, the task's deadline ends a hang.
fn start_timer() {
    unblock(&CRASHES);
    unblock(&[WHERE]);
    // SAFETY: all zeros is a valid event, and the kernel writes one `int`.
    unsafe {
        let (mut event, mut timer) = (std::mem::zeroed::<libc::sigevent>(), -1);
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, WHERE);
        event.sigev_notify_thread_id = thread();
        libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer);
        TIMER.store(timer, SeqCst);
    }
    set_timer(READING_TIME);
}

fn set_timer(time: Duration) {
    let it_value =
        libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    let once = libc::itimerspec { it_value, it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 } };
    // SAFETY: the kernel reads `once`, and refuses a timer that does not exist.
    unsafe { libc::syscall(libc::SYS_timer_settime, TIMER.load(SeqCst), 0, &once, null::<u8>()) };
}
