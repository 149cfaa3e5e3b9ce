//! Which libraries a program would load, and which a process has loaded.

use crate::at;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const PT_INTERP: u64 = 3;

/// The dynamic loader that a program names, or `None` for a static one.
fn loader_of(program: &Path) -> io::Result<Option<PathBuf>> {
    let file = File::open(program)?;
    let number = |offset: u64, length: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..length], offset).map(|()| u64::from_le_bytes(bytes))
    };
    if number(0, 6).ok() != Some(u64::from_le_bytes(*b"\x7fELF\x02\x01\0\0")) {
        return Err(io::Error::other("it is a script, or some other file that may run anything"));
    }
    let (table, step, count) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    for header in (0..count).map(|index| table.saturating_add(index * step)) {
        if number(header, 4)? == PT_INTERP {
            let mut name = vec![0; number(header + 32, 8)?.clamp(1, 4096) as usize - 1];
            file.read_exact_at(&mut name, number(header + 8, 8)?)?;
            return Ok(Some(OsStr::from_bytes(&name).into()));
        }
    }
    Ok(None)
}

/// Asks the program's loader, which runs none of the program. `prepare` gives that its environment.
pub fn needed_by(program: &Path, prepare: impl FnOnce(&mut Command)) -> io::Result<Vec<PathBuf>> {
    let Some(loader) = loader_of(program).map_err(at(program))? else { return Ok(Vec::new()) };
    let mut command = Command::new(&loader);
    prepare(command.arg("--list").arg(program));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut child, mut list) = (command.spawn().map_err(at(&loader))?, Vec::new());
    let read = child.stdout.take().expect("piped").read_to_end(&mut list);
    // The host may have taken the status, so only the list counts.
    let _ = child.wait();
    read?;
    // A line is `NAME => PATH (ADDRESS)` or `PATH (ADDRESS)`.
    let path_in = |line: &str| {
        let path =
            line.split_once(" => ").map_or(line.trim_start(), |it| it.1).rsplit_once(" (")?.0;
        path.contains('/').then(|| command.get_current_dir().unwrap_or(Path::new("")).join(path))
    };
    match String::from_utf8_lossy(&list).lines().filter_map(path_in).collect::<Vec<_>>() {
        paths if paths.is_empty() => {
            Err(at(program)(io::Error::other("its loader cannot list its libraries")))
        }
        paths => Ok(paths),
    }
}

/// The files that are mapped as code, from the text of `/proc/PID/maps`.
pub fn mapped_in(maps: &[u8]) -> impl Iterator<Item = &Path> {
    maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (rights, path) = (fields.nth(1)?, fields.nth(3)?.trim_ascii_start());
        let is_file = path.starts_with(b"/")
            && !path.starts_with(b"/memfd:")
            && !path.starts_with(b"/dev/zero");
        (rights.contains(&b'x') && is_file).then(|| Path::new(OsStr::from_bytes(path)))
    })
}
