//! The memory controller of cgroups, in versions 1 and 2.

use super::{Room, field};
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// What the versions name differently.
struct Version {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` that count what the kernel can drop.
    droppable: &'static [&'static str],
    events: &'static str,
}

static V1: Version = Version {
    mount: "/sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    droppable: &["total_active_file", "total_inactive_file"],
    events: "memory.oom_control",
};

static V2: Version = Version {
    mount: "/sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    droppable: &["active_file", "inactive_file", "slab_reclaimable"],
    events: "memory.events",
};

pub struct Cgroup {
    version: &'static Version,
    mount: PathBuf,
    folder: PathBuf,
}

impl Cgroup {
    /// `process` is a name in `/proc`.
    pub fn of(process: impl Display) -> Option<Self> {
        let text = std::fs::read(format!("/proc/{process}/cgroup")).ok()?;
        let (version, path) = Self::parse(str::from_utf8(&text).ok()?)?;
        Self::find(version, Path::new(version.mount), path)
    }

    fn parse(text: &str) -> Option<(&'static Version, &str)> {
        let path_with = |controller: &str| {
            text.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                controllers.split(',').any(|it| it == controller).then_some(path)
            })
        };
        path_with("memory").map(|path| (&V1, path)).or_else(|| Some((&V2, path_with("")?)))
    }

    /// A container may have only its own part of the tree mounted, and still see whole paths.
    fn find(version: &'static Version, mount: &Path, path: &str) -> Option<Self> {
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | "..")).collect();
        let mut folders = (0..=parts.len()).map(|start| mount.join(parts[start..].join("/")));
        let folder = folders.find(|folder| folder.is_dir())?;
        Some(Self { version, mount: mount.into(), folder })
    }

    pub fn with_ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |it| {
            let folder = it.folder.parent().filter(|parent| parent.starts_with(&it.mount))?;
            Some(Self { version: it.version, mount: it.mount.clone(), folder: folder.into() })
        })
    }

    fn text(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.folder.join(file)).ok()
    }

    /// `None` also for "max".
    fn number(&self, file: &str) -> Option<u64> {
        self.text(file)?.trim().parse().ok()
    }

    /// The room in each of a cgroup and its ancestors that has a limit below the machine's memory.
    pub fn rooms(
        chain: impl Iterator<Item = Self>,
        machine: u64,
        free_swap: u64,
    ) -> impl Iterator<Item = Room> {
        let chain: Vec<_> = chain.collect();
        // Any of them can forbid swapping.
        let swap = chain
            .iter()
            .fold(free_swap, |swap, it| if swap == 0 { 0 } else { swap.min(it.swap_left()) });
        chain.into_iter().filter_map(move |cgroup| cgroup.room(machine, swap))
    }

    fn room(&self, machine: u64, swap: u64) -> Option<Room> {
        let limit = self.number(self.version.limit).filter(|&limit| limit < machine)?;
        let unused = limit.saturating_sub(self.number(self.version.usage)?);
        let statistics = self.text("memory.stat")?;
        let droppable = self.version.droppable.iter().filter_map(|name| field(&statistics, name));
        // Version 1 does not say how much of the kernel's own memory is cache, and most of it is.
        let kernel = self.number("memory.kmem.usage_in_bytes").unwrap_or(0);
        Some(Room {
            free: unused + droppable.sum::<u64>() + kernel + swap,
            limit,
            of: "the cgroup",
        })
    }

    fn swap_left(&self) -> u64 {
        let left = |limit, usage| Some(self.number(limit)?.saturating_sub(self.number(usage)?));
        if self.number("memory.swappiness") == Some(0) {
            return 0;
        }
        let with_memory = left("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes");
        let unused = left(V1.limit, V1.usage).unwrap_or(0);
        let alone = || left("memory.swap.max", "memory.swap.current");
        with_memory.map(|both| both.saturating_sub(unused)).or_else(alone).unwrap_or(u64::MAX)
    }

    pub fn oom_kills(&self) -> Option<u64> {
        field(&self.text(self.version.events)?, "oom_kill")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A machine has only one of the versions, so this one is laid out by hand.
    #[test]
    fn version_2_counts_its_ancestors_its_page_cache_and_its_swap() {
        let mount = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(mount.path().join("pod/app")).unwrap();
        for (file, text) in [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "990\n"),
            ("pod/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\nshmem 90\n"),
            ("pod/app/memory.swap.max", "50\n"),
            ("pod/app/memory.swap.current", "20\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/memory.events", "oom 3\noom_kill 2\noom_group_kill 0\n"),
        ] {
            std::fs::write(mount.path().join(file), text).unwrap();
        }
        let (version, path) = Cgroup::parse("1:name=systemd:/\n0::/hidden/pod/app\n").unwrap();
        let cgroup = || Cgroup::find(version, mount.path(), path).unwrap();
        let free = |swap| {
            let rooms = Cgroup::rooms(cgroup().with_ancestors(), 5000, swap);
            Vec::from_iter(rooms.map(|room| room.free))
        };
        assert_eq!([free(0), free(10), free(500)], [[310], [320], [340]]);
        assert_eq!(cgroup().oom_kills(), Some(2));
    }
}
