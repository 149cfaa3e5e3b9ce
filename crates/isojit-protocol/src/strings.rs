//! A list of strings: each is a 64-bit length and then that many bytes.

use crate::violation::{Violation, split};
use std::borrow::Cow;

/// The longest reason or phase.
pub const TEXT_LIMIT: usize = 64 << 10;

/// Appends one.
#[inline]
pub fn push_string(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(&(text.len() as u64).to_ne_bytes());
    out.extend_from_slice(text.as_bytes());
}

/// Reads them all, or gives `None` if there is no memory for that.
pub fn decode_strings(mut bytes: &[u8]) -> Result<Option<Vec<String>>, Violation> {
    if !isojit_channel::can_touch(bytes.len()) {
        return Ok(None);
    }
    let mut strings = Vec::new();
    while !bytes.is_empty() {
        let (length, rest) = split::<u64>(bytes)?;
        let (text, rest) = rest
            .split_at_checked(length as usize)
            .ok_or_else(|| Violation::new("a string is cut short"))?;
        let (Ok(()), Some(text)) = (strings.try_reserve(1), try_copy(text)) else {
            return Ok(None);
        };
        strings.push(text);
        bytes = rest;
    }
    Ok(Some(strings))
}

/// `String::from_utf8_lossy`, but with an allocation that can fail.
fn try_copy(bytes: &[u8]) -> Option<String> {
    let mut text = String::new();
    if let Ok(valid) = str::from_utf8(bytes) {
        return text.try_reserve_exact(valid.len()).ok().map(|()| text + valid);
    }
    let pieces = || {
        let replacement = |bad: &[u8]| if bad.is_empty() { "" } else { "\u{fffd}" };
        bytes.utf8_chunks().flat_map(move |chunk| [chunk.valid(), replacement(chunk.invalid())])
    };
    text.try_reserve_exact(pieces().map(str::len).sum()).ok()?;
    text.extend(pieces());
    Some(text)
}

/// A reason or a phase, of which only the first [`TEXT_LIMIT`] bytes count.
#[inline]
pub fn short_text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(TEXT_LIMIT)])
}

/// For messages.
pub fn mib(bytes: u64) -> f64 {
    (bytes as f64 / f64::from(1 << 20) * 1000.0).round() / 1000.0
}
