//! Moments in which this process is short of descriptors or of address space.

use super::{Tally, count};
use crate::machine;
use fastrand::Rng;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Less than the largest message, and enough for the soak's own allocations.
const SPARE_ADDRESS_SPACE: u64 = 48 << 20;

/// It lasts until this is dropped.
pub struct Shortage(Resource, Rlimit);

pub fn perhaps(random: &mut Rng, tally: &Tally) -> Option<Shortage> {
    let (resource, limit) = match random.u32(..20) {
        0 => (Resource::Nofile, random.u64(..=machine::descriptors().ok()? as u64 + 8)),
        1 | 2 => (Resource::As, machine::resident("VmSize").ok()? as u64 + SPARE_ADDRESS_SPACE),
        _ => return None,
    };
    let before = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(limit), ..before }).ok()?;
    count(&tally.shortages);
    Some(Shortage(resource, before))
}

impl Drop for Shortage {
    fn drop(&mut self) {
        setrlimit(self.0, self.1).expect("the hard limit has not changed");
    }
}
