//! A list of strings: each is a 64-bit length and then that many bytes.

use crate::violation::{Violation, split};

/// Appends one.
pub fn push_string(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(&(text.len() as u64).to_ne_bytes());
    out.extend_from_slice(text.as_bytes());
}

/// Reads them all.
pub fn decode_strings(mut bytes: &[u8]) -> Result<Vec<String>, Violation> {
    let mut strings = Vec::new();
    while !bytes.is_empty() {
        let (length, rest) = split::<u64>(bytes)?;
        let (text, rest) = rest
            .split_at_checked(length as usize)
            .ok_or_else(|| Violation::new("a string is cut short"))?;
        strings.push(String::from_utf8_lossy(text).into_owned());
        bytes = rest;
    }
    Ok(strings)
}
