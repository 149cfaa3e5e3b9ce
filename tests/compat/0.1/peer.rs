//! Plays one side of `exchange.txt`, and checks that the other side says what is recorded there. It
//! uses none of isojit's code, so it keeps version 1 of the memory's layout whatever isojit does.
//!
//! Usage: `peer EXCHANGE`, as an isolate | `peer EXCHANGE COMPILER`, as its client

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

/// Offsets in words. A half has the sleep flag, the released cursor and then the ring.
const STOP: usize = 0;
const BATON: usize = 48;
const HALVES: [usize; 2] = [64, 96 + 8 * LINES];
const RELEASED: usize = 16;
const RING: usize = 32;
const LINES: usize = 4096;
const STATES: usize = 128 + 16 * LINES;
const SLOTS: usize = STATES + 16;
const SLOT_WORDS: usize = 2048 * 8;
const BYTES: usize = (SLOTS + 16 * SLOT_WORDS) * 8;
const FRAME: usize = LINES / 4 * 56;

fn checked<T: Into<i64> + Copy>(result: T) -> T {
    assert!(result.into() >= 0, "{}", std::io::Error::last_os_error());
    result
}

fn own(descriptor: i32) -> File {
    // SAFETY: each caller has just been given this descriptor.
    unsafe { File::from_raw_fd(checked(descriptor)) }
}

/// Sends `bytes` with `fds`, or if that is `None` receives a packet and its first two descriptors.
fn transfer(socket: &File, bytes: &mut Vec<u8>, fds: Option<[i32; 3]>) -> [i32; 2] {
    #[repr(C)]
    struct Rights(libc::cmsghdr, [i32; 8]);
    // SAFETY: both structs may be zero, and the message points only at these locals and `bytes`.
    unsafe {
        let (mut rights, mut message): (Rights, libc::msghdr) = std::mem::zeroed();
        let mut part = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        (message.msg_iov, message.msg_iovlen) = (&raw mut part, 1);
        (message.msg_control, message.msg_controllen) =
            ((&raw mut rights).cast(), size_of::<Rights>());
        if let Some(fds) = fds {
            (rights.0.cmsg_level, rights.0.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
            (rights.0.cmsg_len, message.msg_controllen) =
                (libc::CMSG_LEN(12) as _, libc::CMSG_SPACE(12) as _);
            rights.1[..3].copy_from_slice(&fds);
            checked(libc::sendmsg(socket.as_raw_fd(), &message, 0) as i64);
        } else {
            bytes.truncate(
                checked(libc::recvmsg(socket.as_raw_fd(), &mut message, 0) as i64) as usize
            );
        }
        [rights.1[0], rights.1[1]]
    }
}

/// One side of the shared memory. Every access is SeqCst, which is more than any needs.
struct Side {
    words: &'static [AtomicU64],
    bell: File,
    is_client: bool,
    holds_baton: bool,
    read: usize,
    written: usize,
}

impl Side {
    fn new(memory: &File, bell: File, is_client: bool) -> Self {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping of a file that is long enough, never unmapped, and seen only as atomics.
        let words = unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                BYTES,
                access,
                libc::MAP_SHARED,
                memory.as_raw_fd(),
                0,
            );
            std::slice::from_raw_parts(checked(start as i64) as *const _, BYTES / 8)
        };
        Self { words, bell, is_client, holds_baton: !is_client, read: 0, written: 0 }
    }

    /// This side's half, and the other's.
    fn halves(&self) -> (usize, usize) {
        (HALVES[usize::from(!self.is_client)], HALVES[usize::from(self.is_client)])
    }

    fn flag(&self, half: usize) -> &AtomicU32 {
        // SAFETY: the word's first half is only ever used as this.
        unsafe { AtomicU32::from_ptr(self.words[half].as_ptr().cast()) }
    }

    fn futex(flag: &AtomicU32, operation: i32, value: u32) {
        // SAFETY: the kernel only reads the flag.
        unsafe { libc::syscall(libc::SYS_futex, flag.as_ptr(), operation, value, 0usize) };
    }

    fn wake(&self) {
        let flag = self.flag(self.halves().1);
        match flag.swap(0, SeqCst) {
            0 => {}
            _ if self.is_client => Self::futex(flag, libc::FUTEX_WAKE, 1),
            _ => (&self.bell).write_all(&1u64.to_ne_bytes()).unwrap(),
        }
    }

    /// `sleep` is 2 to be woken for news, and 3 for room too.
    fn wait<T>(&self, sleep: u32, ready: impl Fn() -> Option<T>) -> T {
        let flag = self.flag(self.halves().0);
        loop {
            flag.store(sleep, SeqCst);
            if let Some(found) = ready() {
                flag.store(0, SeqCst);
                return found;
            } else if self.is_client {
                (&self.bell).read_exact(&mut [0; 8]).unwrap();
            } else {
                Self::futex(flag, libc::FUTEX_WAIT, sleep);
            }
        }
    }

    /// Each line is a mark and then 56 bytes.
    fn put(&self, line: impl Fn(usize) -> usize, bytes: &[u8]) {
        for (index, chunk) in bytes.chunks(8).enumerate() {
            let word = u64::from_ne_bytes(std::array::from_fn(|at| *chunk.get(at).unwrap_or(&0)));
            self.words[line(index / 7) + 1 + index % 7].store(word, SeqCst);
        }
        (1..bytes.len().div_ceil(56)).for_each(|index| self.words[line(index)].store(0, SeqCst));
    }

    fn get(&self, line: impl Fn(usize) -> usize, length: usize) -> Vec<u8> {
        let word = |index: usize| self.words[line(index / 7) + 1 + index % 7].load(SeqCst);
        (0..length.div_ceil(8)).flat_map(|index| word(index).to_ne_bytes()).take(length).collect()
    }

    fn send(&mut self, tag: u64, bytes: &[u8], is_call: bool) {
        let mark = |position: usize, flag: bool, length: usize| {
            1 << 63 | (position as u64) << 32 | u64::from(flag) << 31 | tag << 20 | length as u64
        };
        if is_call && self.holds_baton && bytes.len() <= 56 {
            self.holds_baton = false;
            self.put(|_| BATON, bytes);
            self.words[BATON].store(mark(self.written, self.is_client, bytes.len()), SeqCst);
            return self.wake();
        }
        let (half, frames) = (self.halves().0, bytes.len().div_ceil(FRAME).max(1));
        for index in 0..frames {
            let frame = &bytes[index * FRAME..bytes.len().min((index + 1) * FRAME)];
            let (start, end) = (self.written, self.written + frame.len().div_ceil(56).max(1));
            let released = || self.words[half + RELEASED].load(SeqCst) as usize;
            self.wait(3, || (end - released() <= LINES).then_some(()));
            let line = |index: usize| half + RING + (start + index) % LINES * 8;
            self.put(line, frame);
            self.words[line(0)].store(mark(start, index + 1 < frames, frame.len()), SeqCst);
            self.written = end;
            self.wake();
        }
    }

    fn receive(&mut self) -> (u64, Vec<u8>) {
        let (half, start) = (self.halves().1, self.read);
        let line = |index: usize| half + RING + (start + index) % LINES * 8;
        let stamp = 1 << 32 | (start as u64) << 1;
        let (mark, in_baton) = self.wait(2, || {
            let (frame, baton) = (self.words[line(0)].load(SeqCst), self.words[BATON].load(SeqCst));
            match !self.holds_baton && baton >> 31 == stamp | u64::from(!self.is_client) {
                true => Some((baton, true)),
                false => (frame >> 32 == stamp >> 1).then_some((frame, false)),
            }
        });
        let (tag, length) = (mark >> 20 & 0xff, mark as usize & 0xf_ffff);
        if in_baton {
            self.holds_baton = true;
            return (tag, self.get(|_| BATON, length));
        }
        let mut bytes = self.get(line, length);
        self.read += length.div_ceil(56).max(1);
        self.words[half + RELEASED].store(self.read as u64, SeqCst);
        self.wake();
        if mark >> 31 & 1 != 0 {
            bytes.extend(self.receive().1);
        }
        (tag, bytes)
    }

    fn offer(&self, serial: u64, bytes: &[u8]) {
        self.put(|index| SLOTS + index * 8, bytes);
        self.words[SLOTS].store(bytes.len() as u64, SeqCst);
        self.words[STATES].store(serial, SeqCst);
        self.wake();
    }

    fn claim(&self) -> Vec<u8> {
        let open = || {
            (0..16)
                .map(|slot| (self.words[STATES + slot].load(SeqCst), slot))
                .filter(|offer| offer.0 != 0)
        };
        // A second scan sees every offer that is older than one which the first saw.
        let (_, slot) = self.wait(2, || open().next().and_then(|_| open().min()));
        self.words[STATES + slot].store(0, SeqCst);
        let start = SLOTS + slot * SLOT_WORDS;
        self.get(|index| start + index * 8, self.words[start].load(SeqCst) as usize)
    }
}

/// The values that differ from run to run, by name.
#[derive(Default)]
struct Values(HashMap<String, Vec<u8>>);

impl Values {
    fn bytes(&self, field: &str) -> Vec<u8> {
        match field.rsplit('=').next().unwrap().split_once(':') {
            Some(("u32", number)) => number.parse::<u32>().unwrap().to_le_bytes().into(),
            Some(("u64", number)) => number.parse::<u64>().unwrap().to_le_bytes().into(),
            Some(("text", text)) => text.into(),
            Some(("dots", count)) => vec![b'.'; count.parse().unwrap()],
            Some((_, hex)) => (0..hex.len())
                .step_by(2)
                .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
                .collect(),
            None => self.0[field].clone(),
        }
    }

    fn say(&mut self, fields: &[&str]) -> Vec<u8> {
        let mut all = Vec::new();
        for field in fields {
            let bytes = self.bytes(field);
            all.extend(&bytes);
            self.0.extend(field.split_once('=').map(|(name, _)| (name.into(), bytes)));
        }
        all
    }

    /// Gives what follows the fields.
    fn hear_start<'a>(&mut self, fields: &[&str], heard: &'a [u8]) -> &'a [u8] {
        fields.iter().fold(heard, |rest, field| {
            let recorded = self.bytes(field);
            let (bytes, rest) = rest.split_at(recorded.len().min(rest.len()));
            match field.split_once('=') {
                Some((name, _)) => _ = self.0.insert(name.into(), bytes.into()),
                None => assert!(
                    bytes == recorded,
                    "{field} of {fields:?}: {:02x?}",
                    &heard[..heard.len().min(200)]
                ),
            }
            rest
        })
    }

    fn hear(&mut self, fields: &[&str], heard: &[u8]) {
        assert_eq!(self.hear_start(fields, heard), [], "after {fields:?}");
    }
}

type Script<'a> = HashMap<&'a str, &'a [&'a str]>;

fn converse(mut side: Side, lines: &[Vec<&str>], mut values: Values) -> Side {
    for (serial, line) in (1..).zip(lines) {
        match (line[0], &line[1..]) {
            ("offer", fields) if side.is_client => side.offer(serial, &values.say(fields)),
            ("offer", fields) => values.hear(fields, &side.claim()),
            (way @ ("post" | "call" | "down"), [tag, fields @ ..]) => {
                let tag = tag.parse().unwrap();
                if side.is_client == (way == "down") {
                    side.send(tag, &values.say(fields), way != "post");
                } else {
                    let (heard_tag, bytes) = side.receive();
                    assert_eq!(heard_tag, tag, "{line:?}");
                    values.hear(fields, &bytes);
                }
            }
            _ => {}
        }
    }
    side
}

fn be_the_isolate(start: &Script<'_>, lines: &[Vec<&str>]) {
    let (mut socket, mut hello, mut values) = (own(3), vec![0; 1 << 14], Values::default());
    let [memory, bell] = transfer(&socket, &mut hello, None).map(own);
    values.hear_start(start["client-hello"], &hello);
    let mut greeting = vec![0; memory.metadata().unwrap().len() as usize - BYTES];
    memory.read_exact_at(&mut greeting, BYTES as u64).unwrap();
    values.hear_start(start["settings"], &greeting);
    values.hear(
        start["setup"],
        &greeting[u64::from_le_bytes(values.0["size"][..].try_into().unwrap()) as usize..],
    );
    socket.write_all(&values.say(start["isolate-hello"])).unwrap();
    let side = converse(Side::new(&memory, bell, false), lines, values);
    side.wait(2, || (side.words[STOP].load(SeqCst) != 0).then_some(()));
}

fn be_the_client(start: &Script<'_>, lines: &[Vec<&str>], compiler: &str) {
    let (mut values, mut ends) = (Values::default(), [0; 2]);
    // SAFETY: these calls only make descriptors, and write `ends`.
    let ([memory, store], bell) = unsafe {
        checked(libc::socketpair(
            libc::AF_UNIX,
            libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC,
            0,
            ends.as_mut_ptr(),
        ));
        (
            [(); 2].map(|()| own(libc::memfd_create(c"peer".as_ptr(), libc::MFD_CLOEXEC))),
            own(libc::eventfd(0, libc::EFD_CLOEXEC)),
        )
    };
    let [mut socket, theirs] = ends.map(own);
    memory
        .write_all_at(&values.say(&[start["settings"], start["setup"]].concat()), BYTES as u64)
        .unwrap();
    store.set_len(8 << 10).unwrap();
    store.write_all_at(&values.say(start["store"]), 0).unwrap();
    store.write_all_at(&values.say(start["profile"]), 4096).unwrap();
    let fds = [&memory, &bell, &store].map(File::as_raw_fd);
    transfer(&socket, &mut values.say(start["client-hello"]), Some(fds));
    let mut command = std::process::Command::new(compiler);
    command.env("ISOJIT_ISOLATE", theirs.metadata().unwrap().ino().to_string());
    // SAFETY: the child only makes two system calls. The first ends it with this process.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::dup2(theirs.as_raw_fd(), 3);
            Ok(())
        })
    };
    let (mut child, mut hello) = (command.spawn().unwrap(), [0; 1024]);
    drop(command);
    let length = socket.read(&mut hello).unwrap();
    values.hear_start(start["isolate-hello"], &hello[..length]);
    let side = converse(Side::new(&memory, bell, true), lines, values);
    side.words[STOP].store(1, SeqCst);
    side.wake();
    assert!(child.wait().unwrap().success());
}

fn main() {
    // SAFETY: it only ends this process, if the other side falls silent.
    unsafe { libc::alarm(120) };
    let arguments: Vec<_> = std::env::args().collect();
    let text = std::fs::read_to_string(&arguments[1]).unwrap();
    let words = |line| str::split(line, '#').next().unwrap().split_whitespace().collect::<Vec<_>>();
    let lines: Vec<_> = text.lines().map(words).filter(|line| !line.is_empty()).collect();
    let mut parts = lines.split(|line| line[0] == "isolate");
    let start: Script<'_> =
        parts.next().unwrap().iter().map(|line| (line[0], &line[1..])).collect();
    for (index, part) in parts.enumerate() {
        match arguments.get(2) {
            Some(compiler) => be_the_client(&start, part, compiler),
            // Each new isolate takes the first part that none has played.
            None if File::create_new(format!("played-{index}")).is_ok() => {
                return be_the_isolate(&start, part);
            }
            None => {}
        }
    }
    // An isolate past the recording's last is idle.
    if arguments.len() == 2 {
        be_the_isolate(&start, &[]);
    }
}
