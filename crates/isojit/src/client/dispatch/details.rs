//! Details that the compiler has sent unasked, ahead of their event.

use crate::client::model::Value;
use isojit_protocol::{Detail, Violation, decode_strings, detail, short_text, split};
use std::cell::RefCell;

pub const NO_MEMORY: &str = "the host has no memory for the value";

/// Strings, or why there are none.
pub type Supplied = Result<Vec<String>, String>;

pub fn decode_supplied(strings: &[u8]) -> Result<Supplied, Violation> {
    Ok(decode_strings(strings)?.ok_or_else(|| NO_MEMORY.into()))
}

/// It has each detail at most once, so an isolate cannot make it grow.
#[derive(Default)]
pub struct SentDetails(RefCell<Vec<(u32, Supplied)>>);

impl SentDetails {
    /// Takes a `DETAIL` message. `wants` are the task's.
    pub fn hear(&self, message: &[u8], wants: u32) -> Result<(), Violation> {
        use isojit_protocol::wants::{SUCCESS_DETAILS_SHIFT, TIER_DETAILS_SHIFT};
        let (Detail { which, is_supplied }, rest) = split(message)?;
        let wanted = (wants >> TIER_DETAILS_SHIFT | wants >> SUCCESS_DETAILS_SHIFT) & detail::ALL;
        if !which.is_power_of_two() || which & wanted == 0 {
            return Err(Violation::new("a detail was sent that nobody wants"));
        }
        let mut sent = self.0.borrow_mut();
        // A success whose code is refused as too large may be reported again.
        sent.retain(|earlier| earlier.0 != which);
        let supplied = match is_supplied {
            0 => Err(short_text(rest).into_owned()),
            _ => decode_supplied(rest)?,
        };
        sent.push((which, supplied));
        Ok(())
    }

    pub fn take(&self, value: Value) -> Option<Supplied> {
        let mut sent = self.0.borrow_mut();
        let index = sent.iter().position(|it| it.0 == value.detail())?;
        Some(sent.swap_remove(index).1)
    }

    /// Their event has ended.
    #[inline]
    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }
}
