//! Keeping what isolates leave behind from reaching a process further up.

use crate::linux::descriptor::named;
use rustix::process::{Pid, WaitId, WaitIdOptions, getpid, set_child_subreaper, waitid};
use std::io;
use std::mem::MaybeUninit;

/// Makes this process the parent of every descendant whose own parent ends.
pub fn adopt_orphans() -> io::Result<()> {
    named("prctl", set_child_subreaper(Some(getpid())))
}

/// Reaps the children that have ended, up to the first that `is_isolate`. Says whether any is left.
pub fn reap_orphans(is_isolate: impl Fn(u32) -> bool) -> bool {
    loop {
        let mut ended = MaybeUninit::<libc::siginfo_t>::zeroed();
        let look = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: it only writes the details, for which all zeros are valid too.
        let pid = unsafe {
            if libc::waitid(libc::P_ALL, 0, ended.as_mut_ptr(), look) != 0 {
                return false;
            }
            ended.assume_init().si_pid()
        };
        let Some(orphan) = Pid::from_raw(pid).filter(|_| !is_isolate(pid as u32)) else {
            return true;
        };
        // If it fails, another thread has reaped it.
        let _ = waitid(WaitId::Pid(orphan), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
    }
}
