//! `isojit cache`.

use crate::options::CacheOptions;
use crate::{Trouble, Verdict, console};
use bytesize::ByteSize;
use isojit::{Cache, CacheUsage};

pub fn look_after(options: &CacheOptions) -> Result<Verdict, Trouble> {
    let cache = Cache::new(&options.folder);
    let describe = |usage: CacheUsage| {
        let noun = if usage.entries == 1 { "entry" } else { "entries" };
        format!("{} {noun}, {}", usage.entries, ByteSize(usage.bytes))
    };
    if options.clear {
        console::say(&format!("removed {}", describe(cache.clear()?)));
    } else if options.verify {
        let unusable = cache.verify()?;
        unusable.iter().for_each(|entry| console::say(&entry.to_string()));
        console::say(&format!("{}, {} unusable", describe(cache.usage()?), unusable.len()));
        if !unusable.is_empty() {
            return Ok(Verdict::Failed);
        }
    } else {
        console::say(&describe(cache.usage()?));
    }
    Ok(Verdict::Well)
}
