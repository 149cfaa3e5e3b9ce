//! Making users' text harmless.

use std::fmt::{self, Write};

/// Shows text with its control characters escaped, so that it cannot drive a terminal.
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(self.0.len());
        for character in self.0.chars() {
            match character.is_control() {
                true => write!(text, "{}", character.escape_default())?,
                false => text.push(character),
            }
        }
        f.pad(&text)
    }
}

/// The same for text of several lines, which stay lines.
pub fn printable(text: &str) -> String {
    text.split('\n').map(|line| Escaped(line).to_string()).collect::<Vec<_>>().join("\n")
}

/// `text` as a short and harmless part of a file's name. Different texts may give the same.
pub fn file_name_from(text: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || "-.".contains(c) { c } else { '_' };
    text.chars().take(64).map(keep).collect::<String>().replace("..", "__")
}
