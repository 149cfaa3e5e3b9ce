//! Damaging an isolate's shared memory from inside. The soak links to this file.

use isojit::CompileError;

/// This process's mapping of a memfd, as words.
pub fn mapping(name: &str) -> Result<(*mut u64, usize), CompileError> {
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let line = maps
        .lines()
        .find(|line| line.contains(&format!("/memfd:{name} ")))
        .ok_or_else(|| CompileError::new("no mapping"))?;
    let mut bounds = line.split([' ', '-']).map(|address| usize::from_str_radix(address, 16));
    let (start, end) = (bounds.next().unwrap()?, bounds.next().unwrap()?);
    Ok((start as *mut u64, (end - start) / 8))
}

/// The channel's layout, in words: where the isolate's half and its ring begin, and the offers' states.
const ISOLATE_HALF: usize = (512 + 256 + (256 << 10)) / 8;
pub const ISOLATE_RING: usize = ISOLATE_HALF + 32;
const OFFER_STATES: usize = ISOLATE_RING + (256 << 10) / 8;

/// Overwrites random stretches of the channel, mostly where it hurts.
pub fn scribble(random: &mut fastrand::Rng) -> Result<(), CompileError> {
    let (start, words) = mapping("isojit")?;
    for _ in 0..random.usize(1..6) {
        let (in_rings, anywhere) = (random.usize(..OFFER_STATES), random.usize(..words));
        let near = random
            .choice([0, ISOLATE_HALF, ISOLATE_RING, OFFER_STATES, in_rings, anywhere])
            .unwrap();
        let (from, length) = (near + random.usize(..64), 1 << random.u32(..12));
        let fill = random.choice([Some(0), Some(u64::MAX), Some(2), None]).unwrap();
        for index in from.min(words)..(from + length).min(words) {
            // SAFETY: the index is inside the mapping, which the library sees only as atomics.
            unsafe { start.add(index).write_volatile(fill.unwrap_or_else(|| random.u64(..))) };
        }
    }
    Ok(())
}
