//! An attempt's time by phase, in a size that does not grow with the number of its phase events.

use std::collections::HashMap;
use std::time::Duration;

/// LLVM's pipelines have about a hundred passes.
const MOST_NAMES: usize = 250;
const NAME_BYTES: usize = 128;
/// Stands for all names after those.
const OTHERS: &str = "(others)";

#[derive(Default)]
pub struct PhaseTimes {
    /// Each name with its nanoseconds and how often it ran, in the order in which they first did.
    rows: Vec<(String, u64, u64)>,
    places: HashMap<String, usize>,
    /// The row of the phase that runs, and its start.
    current: Option<(usize, Duration)>,
}

impl PhaseTimes {
    pub fn begin(&mut self, name: &str, time: Duration) {
        self.end(time);
        let name = &name[..name.floor_char_boundary(NAME_BYTES)];
        let is_full = self.rows.len() >= MOST_NAMES && !self.places.contains_key(name);
        let name = if is_full { OTHERS } else { name };
        let row = self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.rows.len());
            self.rows.push((name.into(), 0, 0));
            self.rows.len() - 1
        });
        self.rows[row].2 += 1;
        self.current = Some((row, time));
    }

    pub fn end(&mut self, time: Duration) {
        if let Some((row, start)) = self.current.take() {
            let total = &mut self.rows[row].1;
            *total = total.saturating_add(time.saturating_sub(start).as_nanos() as u64);
        }
    }

    pub fn finish(mut self, time: Duration) -> Vec<(String, u64, u64)> {
        self.end(time);
        self.rows
    }
}
