//! The steps of a script that need no job: what a compiler can do to its process.

use crate::scribble::{ISOLATE_RING, mapping, scribble};
use isojit::CompileError;
use std::hint::black_box;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

const MIB: usize = 1 << 20;
/// `allocate` stops here, so that a broken limit fails a test and not the machine.
const MOST_MIB: usize = 1024;

static REMEMBERED: std::sync::OnceLock<String> = std::sync::OnceLock::new();

unsafe extern "C" {
    fn clock() -> libc::clock_t;
}

/// Waits until the thread that supervises this isolate has slept, and slept again after a whole turn.
fn await_supervisors_turn() {
    let threads = format!("/proc/{}/task", std::os::unix::process::parent_id());
    let status_of =
        |thread: &Path| std::fs::read_to_string(thread.join("status")).unwrap_or_default();
    let supervises = |thread: &PathBuf| {
        let status = status_of(thread);
        status.contains("\tisojit-watch\n") || status.contains("\tisojit-pool\n")
    };
    let mut threads = std::fs::read_dir(threads).unwrap().map(|thread| thread.unwrap().path());
    let supervisor = threads.find(supervises).unwrap();
    let sleeps = || -> u64 {
        let status = status_of(&supervisor);
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse().unwrap()
    };
    let before = sleeps();
    crate::eventually(|| sleeps() >= before + 2);
}

/// Takes a step, and returns what it emits.
pub fn commit(word: &str, argument: &str) -> Result<String, CompileError> {
    let number = || argument.parse::<usize>();
    match word {
        "pid" => return Ok(std::process::id().to_string()),
        "count" => {
            static COUNT: AtomicU32 = AtomicU32::new(0);
            return Ok(COUNT.fetch_add(1, Ordering::SeqCst).to_string());
        }
        // With no end of line, so it stays in the buffers of Rust and of C.
        "mutter" => {
            print!("{argument}");
            // SAFETY: both are terminated strings.
            unsafe { libc::printf(c"%s".as_ptr(), std::ffi::CString::new(argument)?.as_ptr()) };
        }
        "read" => return Ok(std::fs::read_to_string(argument)?),
        "read-real" => return Ok(std::fs::read_to_string(std::fs::canonicalize(argument)?)?),
        "read-beside" => {
            return Ok(std::fs::read_to_string(std::env::current_exe()?.with_file_name(argument))?);
        }
        "remember" => _ = REMEMBERED.set(std::fs::read_to_string(argument)?),
        "remembered" => return Ok(REMEMBERED.get().cloned().unwrap_or_default()),
        "exists" => return Ok(Path::new(argument).exists().to_string()),
        "list" => {
            let names = std::fs::read_dir(argument)?.flatten().map(|file| file.file_name());
            return Ok(format!("{:?}", Vec::from_iter(names)));
        }
        "cat" => return Ok(String::from_utf8(Command::new("cat").arg(argument).output()?.stdout)?),
        "try" => {
            let (word, argument) = argument.split_once(' ').unwrap_or((argument, ""));
            return Ok(commit(word, argument).unwrap_or_else(|_| "failed".into()));
        }
        "env" => return Ok(std::env::var(argument)?),
        "cwd" => return Ok(std::env::current_dir()?.display().to_string()),
        "args" => return Ok(std::env::args().skip(1).collect::<Vec<_>>().join("|")),
        "fds" => {
            let links = std::fs::read_dir("/proc/self/fd")?
                .flatten()
                .flat_map(|entry| entry.path().read_link());
            return Ok(links.map(|link| format!("{}\n", link.display())).collect());
        }
        "run-self" => {
            return Ok(String::from_utf8(Command::new(std::env::current_exe()?).output()?.stdout)?);
        }
        "start-child" => return Ok(Command::new("sleep").arg("600").spawn()?.id().to_string()),
        "orphan" => {
            let said =
                Command::new("sh").args(["-c", "sleep 600 >/dev/null 2>&1 & echo $!"]).output()?;
            return Ok(String::from_utf8(said.stdout)?.trim().into());
        }
        "start-early-thread" => crate::forbidden::start_early_thread(),
        "attempt" => return Ok(crate::forbidden::attempt(argument)),
        "attempt-early" => return Ok(crate::forbidden::attempt_early(argument)),
        "on-a-thread" => {
            let (word, argument) = argument.split_once(' ').unwrap_or((argument, ""));
            let step = || commit(word, argument).map_err(|error| error.to_string());
            return std::thread::scope(|scope| scope.spawn(step).join().unwrap())
                .map_err(CompileError::new);
        }
        "map-file" => {
            let file = std::fs::File::open(argument)?;
            let (length, flags) =
                (file.metadata()?.len() as usize, libc::MAP_PRIVATE | libc::MAP_POPULATE);
            // SAFETY: the mapping is new, and nothing uses it.
            let start = unsafe {
                libc::mmap(
                    std::ptr::null_mut(),
                    length,
                    libc::PROT_READ,
                    flags,
                    file.as_raw_fd(),
                    0,
                )
            };
            assert_ne!(start, libc::MAP_FAILED);
        }
        "fill-code-file-mib" => {
            let mut file = isojit::code_file()?;
            (0..number()?.min(MOST_MIB)).try_for_each(|_| file.write_all(&[1; MIB]))?;
        }
        "grow-in-step" => {
            let mut file = isojit::code_file()?;
            for _ in 0..MOST_MIB {
                match argument {
                    "file" => file.write_all(&[1; MIB])?,
                    _ => _ = black_box(vec![1u8; MIB].leak()),
                }
                await_supervisors_turn();
            }
        }
        "host-itself" => {
            let client =
                isojit::Client::builder(isojit::Isolate::command(std::env::current_exe()?))
                    .start()?;
            return Ok(crate::text(&client.submit(isojit::Task::new("inner", argument))?));
        }
        "await" => crate::eventually(|| Path::new(argument).exists()),
        "load" => {
            let path = std::ffi::CString::new(argument)?;
            // SAFETY: the tests load only libraries of their own, which run nothing and have this number.
            let version = unsafe {
                let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
                assert!(!library.is_null());
                *libc::dlsym(library, c"version".as_ptr()).cast::<i32>()
            };
            return Ok(version.to_string());
        }
        "touch" => std::fs::write(argument, "")?,
        "say" => eprintln!("{argument}"),
        "print-mib" => {
            (0..number()?).try_for_each(|_| std::io::stdout().write_all(&[b'p'; MIB]))?
        }
        "panic" => panic!("scripted panic {argument}"),
        "abort" => std::process::abort(),
        "exit" => std::process::exit(argument.parse().unwrap_or(0)),
        "say-and-exit" => {
            eprintln!("{argument}");
            std::process::exit(3);
        }
        // SAFETY: it is not safe, which is the point; nothing runs after it.
        "segv" => unsafe { black_box(8 as *mut u8).write_volatile(1) },
        // SAFETY: as for `segv`.
        "call-null" => unsafe {
            std::mem::transmute::<*const (), fn()>(black_box(std::ptr::null()))()
        },
        // SAFETY: as for `segv`. A block of this size is freed under the allocator's lock.
        "free-twice" => unsafe {
            let (block, _next) = (libc::malloc(5000), black_box(libc::malloc(5000)));
            (0..2).for_each(|_| libc::free(black_box(block)));
        },
        // SAFETY: it only stops at a breakpoint.
        "trap" => unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("int3");
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("brk 0");
        },
        // SAFETY: `abort` may be called in a handler, and ignores its argument.
        "abort-when-out-of-time" => unsafe {
            libc::signal(libc::SIGSTKFLT, libc::abort as *const () as usize);
        },
        // SAFETY: the set is filled before it is read.
        "block-signals" => unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        },
        // SAFETY: it only ends this process.
        "kill" => _ = unsafe { libc::raise(libc::SIGKILL) },
        "overflow" => _ = recurse(0),
        "spin" => loop {
            std::hint::spin_loop();
        },
        "sleep" => loop {
            std::thread::sleep(Duration::from_secs(600));
        },
        "leak-mib" => _ = black_box(vec![1u8; number()? * MIB].leak()),
        "use-and-free-mib" => drop(black_box(vec![1u8; number()? * MIB])),
        "burn-ms" => {
            // SAFETY: it only reads a clock, which counts microseconds.
            let cpu_ms = || unsafe { clock() } as usize / 1000;
            let end = cpu_ms() + number()? + 1;
            while cpu_ms() < end {}
        }
        "allocate" => {
            (0..MOST_MIB).for_each(|_| _ = black_box(vec![1u8; MIB].leak()));
            return commit("sleep", "");
        }
        "reserve-8-gib-touch-mib" => {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: the mapping is new, and longer than what is written.
            unsafe {
                let start = libc::mmap(
                    std::ptr::null_mut(),
                    8 << 30,
                    libc::PROT_READ | libc::PROT_WRITE,
                    flags,
                    -1,
                    0,
                );
                assert_ne!(start, libc::MAP_FAILED);
                start.write_bytes(1, number()?.min(MOST_MIB) * MIB);
            }
        }
        // SAFETY: it only clears the flags of the kill pipe's descriptor.
        "disarm" => _ = unsafe { libc::fcntl(4, libc::F_SETFL, 0) },
        // SAFETY: both stay inside the mapping; the first is refused, and the second faults.
        "write-profiles" => unsafe {
            let (start, words) = mapping("isojit-profiles")?;
            libc::mprotect(start.cast(), words * 8, libc::PROT_READ | libc::PROT_WRITE);
            start.write_bytes(0xff, words);
        },
        "scribble" => scribble(&mut fastrand::Rng::with_seed(number()? as u64))?,
        "forge" => forge(&argument.split(' ').map(str::parse).collect::<Result<Vec<u64>, _>>()?)?,
        _ => return Err(CompileError::new(format!("unknown step {word:?}"))),
    }
    Ok(String::new())
}

fn recurse(depth: u64) -> u64 {
    let frame = black_box([depth; 512]);
    if black_box(true) { recurse(depth + 1) + frame[7] } else { 0 }
}

/// Puts well-marked frames `[tag, length, more]` behind the library's back, as if it had sent them,
/// and then sleeps. With `more`, it goes on for ever.
fn forge(frame: &[u64]) -> Result<(), CompileError> {
    let (ring, lines) = (mapping("isojit")?.0.wrapping_add(ISOLATE_RING), 4096);
    let mark = |position: u64| ring.wrapping_add(position as usize % lines * 8);
    // SAFETY: marks and the released cursor are inside the mapping, and only ever seen as atomics.
    unsafe {
        let mut position = 0;
        while mark(position).read_volatile() != 0 {
            position += (mark(position).read_volatile() & 0xf_ffff).div_ceil(56).max(1);
        }
        loop {
            mark(position).write_volatile(
                1 << 63 | position << 32 | frame[2] << 31 | frame[0] << 20 | frame[1],
            );
            position += frame[1].div_ceil(56);
            if frame[2] == 0 {
                return commit("sleep", "").map(drop);
            }
            crate::eventually(|| ring.sub(16).read_volatile() + 2048 >= position);
        }
    }
}
