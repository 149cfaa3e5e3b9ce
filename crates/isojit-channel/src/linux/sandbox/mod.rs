//! How an isolate confines itself.
//!
//! A seccomp filter refuses all that is forbidden, by itself and on any kernel. It cannot tell one path
//! from another, so it lets files be opened only where Landlock holds every thread to the listed ones.

mod calls;
mod symbols;

pub(super) use calls::ARCHITECTURE;

use super::reads;
use landlock::{
    ABI, Access, AccessFs, PathBeneath, PathFd, RestrictSelfAttr, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use std::error::Error;
use std::path::PathBuf;

/// Rights that came later are the filter's to refuse.
const RIGHTS: ABI = ABI::V6;

/// What has taken effect.
pub struct Confinement {
    /// Every forbidden act is refused, on every thread.
    pub refuses: Result<(), String>,
    /// The listed paths can be read.
    pub reads: Result<(), String>,
}

/// Confines this process for good, but for reading `paths` and all that is under them. After an error it
/// might outlive its host, and must not serve.
pub fn confine(paths: &[PathBuf]) -> std::io::Result<Confinement> {
    symbols::load();
    super::backtrace::map_all();
    super::process::without_watcher(|| enter(paths))
}

fn enter(paths: &[PathBuf]) -> Confinement {
    let mut reads = Ok(());
    let mut open = |path| PathFd::new(path).map_err(|error| reads = Err(error.to_string())).ok();
    let opened: Vec<_> = paths.iter().zip(paths.iter().map(&mut open)).collect();
    let restricted = restrict_files(opened).map_err(|error| format!("Landlock: {error}"));
    let may_open = restricted.is_ok() && !paths.is_empty();
    Confinement {
        refuses: calls::refuse(may_open).map_err(|error| format!("seccomp: {error}")),
        reads: if paths.is_empty() { Ok(()) } else { restricted.and(reads) },
    }
}

fn restrict_files(paths: Vec<(&PathBuf, Option<PathFd>)>) -> Result<(), Box<dyn Error>> {
    // Nobody else can start a thread while this is the only one, besides our own.
    let threads = std::fs::read_dir("/proc/self/task").map(Iterator::count);
    let is_alone = threads.is_ok_and(|count| count == 1 + reads::threads());
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(RIGHTS))?
        .scope(Scope::from_all(RIGHTS))?
        .create()?
        .all_threads(true)?;
    for (path, fd) in paths.into_iter().filter_map(|(path, fd)| Some((path, fd?))) {
        let rights = match path.is_dir() {
            true => AccessFs::ReadFile | AccessFs::ReadDir,
            false => AccessFs::ReadFile.into(),
        };
        ruleset = ruleset.add_rule(PathBeneath::new(fd, rights))?;
    }
    let status = ruleset.restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced {
        return Err("this kernel does not offer it, so no path can be read".into());
    }
    if !status.all_threads && !is_alone {
        return Err(
            "before Linux 7.0 it misses threads that already run, so no path can be read".into()
        );
    }
    Ok(reads::renew_thread()?)
}
