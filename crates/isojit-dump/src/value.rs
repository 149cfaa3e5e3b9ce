//! The values of properties.

use serde::{Deserialize, Deserializer, Serialize};
use std::cell::Cell;
use std::io::Write;

/// The value of a node's property. Lists and maps may nest 32 deep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Property {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// Any float, NaN too.
    Float(f64),
    /// Text.
    Text(String),
    /// Bytes, which are shown in hexadecimal.
    Bytes(Vec<u8>),
    /// Values in order.
    List(#[serde(deserialize_with = "nested")] Vec<Property>),
    /// Named values in order.
    Map(#[serde(deserialize_with = "nested")] Vec<(String, Property)>),
}

/// The bytes come from an isolate, which must not be able to overflow the client's stack.
fn nested<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    if DEPTH.get() >= 32 {
        return Err(serde::de::Error::custom("nested too deeply"));
    }
    DEPTH.set(DEPTH.get() + 1);
    let value = T::deserialize(input);
    DEPTH.set(DEPTH.get() - 1);
    value
}

macro_rules! from {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Property {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

from! {
    Bool: bool;
    Integer: i64, i32, u32;
    Float: f64;
    Text: String, &str;
    Bytes: &[u8];
}

pub(crate) fn hexadecimal(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    "0x".chars().chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16))).collect()
}

pub(crate) fn write_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("plain data always encodes");
}

/// Writes `items` with commas between them, inside a pair of brackets.
pub(crate) fn write_each<T>(
    out: &mut Vec<u8>,
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(brackets[0]);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(brackets[1]);
}

pub(crate) fn write_map(out: &mut Vec<u8>, entries: &[(String, Property)]) {
    write_each(out, b"{}", entries, |out, (name, value)| {
        write_json(out, name);
        out.push(b':');
        value.write_json(out);
    });
}

impl Property {
    pub(crate) fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend(b"null"),
            Self::Bool(value) => write_json(out, value),
            Self::Integer(value) => write_json(out, value),
            Self::Float(value) if value.is_finite() => write_json(out, value),
            Self::Float(value) if value.is_nan() => write_json(out, "NaN"),
            Self::Float(value) => {
                _ = write!(out, "\"{}Infinity\"", if *value < 0.0 { "-" } else { "" })
            }
            Self::Text(text) => write_json(out, text),
            Self::Bytes(bytes) => write_json(out, &hexadecimal(bytes)),
            Self::List(items) => write_each(out, b"[]", items, |out, item| item.write_json(out)),
            Self::Map(entries) => write_map(out, entries),
        }
    }

    /// For a format that has no form of its own for it.
    pub(crate) fn to_text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Bytes(bytes) => hexadecimal(bytes),
            _ => {
                let mut json = Vec::new();
                self.write_json(&mut json);
                String::from_utf8_lossy(&json).into_owned()
            }
        }
    }
}
