//! The kinds of request that this program can take apart.

use crate::source;
use cranelift_reader::IsaSpec;
use isojit::Replay;
use isojit_cranelift::__Envelope as Envelope;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Clif,
    /// With LLVM's major version.
    Llvm(u32),
    Wasm,
    Unknown,
}

impl Language {
    pub fn of(replay: &Replay) -> Self {
        let llvm = replay.identity().split_once(", LLVM ");
        match llvm.and_then(|(_, version)| version.split('.').next()?.parse().ok()) {
            Some(major) => Self::Llvm(major),
            None if replay.identity().starts_with("isojit-cranelift ") => Self::Clif,
            None if replay.request().starts_with(b"\0asm") => Self::Wasm,
            None => Self::Unknown,
        }
    }

    /// Makes a request of a file. If that names no target, it gets the one of `recorded`. An error begins with
    /// its line's number.
    pub fn request(self, file: Vec<u8>, recorded: &[u8]) -> Result<Vec<u8>, String> {
        match self {
            // Text has no zeros, and no request is without one.
            Self::Clif if !file.contains(&0) => clif_request(&file, recorded),
            Self::Llvm(_) if llvm_parts(&file).0.is_empty() => {
                Ok([llvm_parts(recorded).0, &file].concat())
            }
            _ => Ok(file),
        }
    }
}

pub fn clif_request(text: &[u8], recorded: &[u8]) -> Result<Vec<u8>, String> {
    let (isas, functions) =
        source::parse(text, false).map_err(|(line, flaw)| format!("{line}: {flaw}"))?;
    let [function] = &functions[..] else {
        let line = functions.get(1).map_or(1, |second| second.line);
        return Err(format!(
            "{line}: a request is one function, and the file has {}",
            functions.len()
        ));
    };
    let envelope = match isas {
        IsaSpec::Some(mut isas) => Envelope::new(isas.remove(0)),
        IsaSpec::None(_) => Envelope::open(recorded).ok_or("1: the file needs a `target` line")?.0,
    };
    Ok(envelope.around(&function.ir))
}

/// The header's line, which may be missing, and the module.
pub fn llvm_parts(request: &[u8]) -> (&[u8], &[u8]) {
    let text = request.strip_prefix("\u{feff}".as_bytes()).unwrap_or(request).trim_ascii_start();
    match text.iter().position(|&byte| byte == b'\n') {
        Some(end) if text.starts_with(b"{") => text.split_at(end + 1),
        _ => (&[], request),
    }
}
