//! The cache.

use super::builder::{configure, isojit_builder};
use super::client::isojit_client;
use super::task::{change, isojit_task};
use crate::common::arguments::{
    bytes, fill, growable, isojit_string, isojit_write_fn, known, object, os_text, print, read,
    required, slice, unused,
};
use crate::common::status::{guard, isojit_status, same_numbers};
use isojit::{Cache, CacheUsage, CacheUse};
use std::ffi::{c_char, c_void};

/// An `ISOJIT_CACHE_USE_` number: how a task uses its client's cache.
pub type isojit_cache_use = u32;
/// Its name is a part of the key, since the compiler can read it. This is the default.
pub const ISOJIT_CACHE_USE_WITH_NAME: isojit_cache_use = 1;
/// Its name does not change the code.
pub const ISOJIT_CACHE_USE_WITHOUT_NAME: isojit_cache_use = 2;
/// It is neither looked up nor kept.
pub const ISOJIT_CACHE_USE_OFF: isojit_cache_use = 3;
same_numbers!(CacheUse:
    ISOJIT_CACHE_USE_WITH_NAME = WithName, ISOJIT_CACHE_USE_WITHOUT_NAME = WithoutName, ISOJIT_CACHE_USE_OFF = Off,
);

/// A flag of `isojit_cache`: compile every hit again, and log and count each that ends differently.
pub const ISOJIT_CACHE_CHECK_HITS: u32 = 1;

/// A folder of compiled code, which any number of clients and processes can share. With it you promise
/// that the compiler is deterministic, and that its queries bear repeating. Only `folder` is required.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_cache {
    pub struct_size: u32,
    pub flags: u32,
    /// It is made for its owner alone. One that others can write is refused.
    pub folder: *const c_char,
    pub folder_length: usize,
    /// About the most bytes that it may take, from 64 KiB up. 0 is 1 GiB.
    pub size: u64,
    /// A name that changes whenever the compiler or a library of it does. Without it the client
    /// looks at those itself. That cannot be done for a pool, a thread or a script, and it then does not start.
    pub build_name: *const c_char,
    pub build_name_length: usize,
    /// Further files of the build, such as plug-ins that the compiler loads.
    pub depends_on: *const isojit_string,
    pub depends_on_count: usize,
    /// It is added to every key, and stands for whatever else the code depends on.
    pub salt: *const c_void,
    pub salt_length: usize,
    /// Globs for the absolute paths of files on which the code does not depend, although the compiler reads
    /// them. With `*` the compiler is not watched at all, and may also run other programs.
    pub ignore_reads: *const isojit_string,
    pub ignore_reads_count: usize,
}
growable!(isojit_cache = 96);

/// Keeps outcomes in `cache`, and takes them from there instead of compiling. Isolates then start only at
/// the first miss.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_cache(
    builder: *mut isojit_builder,
    cache: *const isojit_cache,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let given = read(cache)?;
        unused(given.flags & !ISOJIT_CACHE_CHECK_HITS)?;
        let mut cache = Cache::new(os_text(given.folder, given.folder_length)?)
            .check_hits(given.flags != 0)
            .salt(bytes(given.salt, given.salt_length)?);
        if given.size != 0 {
            cache = cache.size(given.size);
        }
        if given.build_name_length != 0 {
            cache = cache.build_name(bytes(given.build_name, given.build_name_length)?);
        }
        for file in slice(given.depends_on, given.depends_on_count)? {
            cache = cache.depends_on(os_text(file.text, file.length)?);
        }
        for glob in slice(given.ignore_reads, given.ignore_reads_count)? {
            cache = cache.ignore_reads(os_text(glob.text, glob.length)?.to_string_lossy());
        }
        configure(builder, |builder| builder.cache(cache))
    })
}

/// Says how a task uses its client's cache, if there is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_cache(
    task: *mut isojit_task,
    how: isojit_cache_use,
) -> isojit_status {
    guard(|| {
        let how = known(CacheUse::from_number(how), "use of the cache", how)?;
        // SAFETY: the caller's contract.
        unsafe { change(task, |task| task.cache(how)) }
    })
}

/// Adds to a task's key in the cache, for what its code depends on and its request does not say.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_cache_salt(
    task: *mut isojit_task,
    salt: *const c_void,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        bytes(salt, length).and_then(|salt| change(task, |task| task.cache_salt(salt)))
    })
}

/// What a cache's folder holds.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_cache_usage {
    pub struct_size: u32,
    pub reserved: u32,
    pub entries: u64,
    /// On the disk.
    pub bytes: u64,
}
growable!(isojit_cache_usage = 24);

fn for_c(CacheUsage { entries, bytes, .. }: CacheUsage) -> isojit_cache_usage {
    isojit_cache_usage { struct_size: 0, reserved: 0, entries, bytes }
}

/// Counts what a cache's folder holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_cache_count(
    folder: *const c_char,
    length: usize,
    usage: *mut isojit_cache_usage,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { fill(usage, for_c(Cache::new(os_text(folder, length)?).usage()?)) })
}

/// Removes every entry, and says in `removed`, which may be null, what that was. Other files stay. Clients
/// may be running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_cache_clear(
    folder: *const c_char,
    length: usize,
    removed: *mut isojit_cache_usage,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let usage = for_c(Cache::new(os_text(folder, length)?).clear()?);
        if removed.is_null() { Ok(()) } else { fill(removed, usage) }
    })
}

/// Reads every entry, and calls `write` once for each that cannot be used, with its file and the reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_cache_verify(
    folder: *const c_char,
    length: usize,
    write: isojit_write_fn,
    data: *mut c_void,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        required(write, "write")?;
        let unusable = Cache::new(os_text(folder, length)?).verify()?;
        unusable.iter().try_for_each(|entry| print(write, data, &format!("{entry}\n")))
    })
}

/// Waits until the cache has written what has been compiled. Only a process that may exit without freeing
/// its client needs it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_client_flush_cache(client: *const isojit_client) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { object(client, "client") }.map(|client| client.0.flush_cache()))
}
