//! How much memory is left before the kernel would kill for it, in this process's cgroups and on the machine.
//!
//! In a container an allocation succeeds, and a process dies when it touches the pages. Kubernetes then
//! ends the whole container. So isojit looks before it copies, and ends a growing isolate first.

mod cgroup;
mod guard;

pub use guard::MemoryGuard;

use cgroup::Cgroup;

/// The value of a line such as `name 12` or `name: 12 kB`, in its own unit.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let value = line.strip_prefix(name)?.strip_prefix([' ', ':'])?;
        value.split_whitespace().next()?.parse().ok()
    })
}

/// The tightest of the limits that hold for this process.
#[derive(Clone, Copy)]
struct Room {
    /// Page cache that can be dropped, and swap that can be used, count as free.
    free: u64,
    limit: u64,
    of: &'static str,
}

impl Room {
    /// `None` if the process cannot open a file just now.
    fn now() -> Option<Self> {
        let machine = std::fs::read_to_string("/proc/meminfo").ok()?;
        let bytes = |name| field(&machine, name).map(|kib| kib << 10);
        let swap = bytes("SwapFree").unwrap_or(0);
        let limit = bytes("MemTotal")?;
        let machine = Self { free: bytes("MemAvailable")? + swap, limit, of: "the machine" };
        let cgroups = Cgroup::of("thread-self").into_iter().flat_map(Cgroup::with_ancestors);
        // With this at 0, a cgroup at its limit does not swap.
        let may_swap = || std::fs::read("/proc/sys/vm/swappiness").is_ok_and(|it| it != b"0\n");
        let swap = if swap > 0 && may_swap() { swap } else { 0 };
        Cgroup::rooms(cgroups, limit, swap).chain([machine]).min_by_key(|room| room.free)
    }

    /// What is kept free, since memory is used faster than it can be watched.
    fn margin(self) -> u64 {
        (self.limit / 12).clamp(4 << 20, 256 << 20)
    }
}

/// Whether this process can touch so many more bytes.
pub fn has_room_for(bytes: u64) -> bool {
    Room::now().is_none_or(|room| room.free >= bytes.saturating_add(room.margin()))
}

/// How many processes the kernel had killed for memory in a process's cgroup, when this was made.
pub(super) struct OomKills {
    cgroup: Option<Cgroup>,
    before: Option<u64>,
}

impl OomKills {
    /// `folder` is the process's number in `/proc`.
    pub fn around(folder: u32) -> Self {
        let cgroup = Cgroup::of(folder);
        Self { before: Self::count(cgroup.as_ref()), cgroup }
    }

    pub fn have_grown(&self) -> bool {
        self.before.is_some() && Self::count(self.cgroup.as_ref()) > self.before
    }

    fn count(cgroup: Option<&Cgroup>) -> Option<u64> {
        let on_machine = || field(&std::fs::read_to_string("/proc/vmstat").ok()?, "oom_kill");
        cgroup.and_then(Cgroup::oom_kills).or_else(on_machine)
    }
}
