//! Which libraries a program would load.

use crate::at;
use object::Endianness;
use object::elf::FileHeader64;
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The dynamic loader that a program names, or `None` for a static one.
fn loader_of(program: &Path) -> io::Result<Option<PathBuf>> {
    let data = &ReadCache::new(File::open(program)?);
    let find = || {
        let header = FileHeader64::<Endianness>::parse(data)?;
        let order = header.endian()?;
        let mut segments = header.program_headers(order, data)?.iter();
        segments.find_map(|it| it.interpreter(order, data).transpose()).transpose()
    };
    let loader = find().map_err(|_| {
        io::Error::other("it is a script, or some other file that may run anything")
    })?;
    Ok(loader.map(|name| OsStr::from_bytes(name).into()))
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
