//! A backtrace as text, on standard error.

use super::frames::{self, MOST_FRAMES};
use super::modules::{Place, locate};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A longer name is cut, so that a whole backtrace fits in the 64 KiB of output that a client keeps.
const NAME_BYTES: usize = 400;
/// A longer one could overflow the demangler's stack.
const LONGEST_DEMANGLED: usize = 2000;

type Demangle =
    unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

static DEMANGLE: OnceLock<Demangle> = OnceLock::new();
static PROGRAM: OnceLock<Vec<u8>> = OnceLock::new();
/// Where another try goes on. One thread uses it, so it is relaxed.
static PRINTED: AtomicUsize = AtomicUsize::new(0);

/// How much of the work is left out, after it has faulted or hung.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    All,
    /// The C++ demangler is the one part that allocates.
    MangledNames,
    Addresses,
}

/// Finds what a handler could not look for.
pub fn prepare() {
    PROGRAM.get_or_init(|| std::env::args_os().next().unwrap_or_default().as_bytes().into());
    // SAFETY: it loads nothing, and the C++ ABI gives the function this type. An interpreter's extension
    // does not make its libraries global, so the usual one is asked by name.
    unsafe {
        let find = |library| libc::dlsym(library, c"__cxa_demangle".as_ptr());
        let mut function = find(libc::RTLD_DEFAULT);
        if function.is_null() {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
            function = find(libc::dlopen(c"libstdc++.so.6".as_ptr(), flags));
        }
        if !function.is_null() {
            DEMANGLE.get_or_init(|| std::mem::transmute::<*mut c_void, Demangle>(function));
        }
    }
}

/// One line, which is written in one piece. What passes `room` is dropped.
struct Line {
    bytes: [u8; 1024],
    length: usize,
    room: usize,
}

impl Line {
    const WHOLE: usize = 1023;

    fn new() -> Self {
        Self { bytes: [0; 1024], length: 0, room: Self::WHOLE }
    }

    fn add(&mut self, text: impl fmt::Display) {
        // It fails only once the line is full.
        let _ = write!(self, "{text}");
    }

    fn print(mut self) {
        self.bytes[self.length] = b'\n';
        // SAFETY: the bytes are initialised. If nobody reads them, there is nobody to tell.
        unsafe { libc::write(2, self.bytes.as_ptr().cast(), self.length + 1) };
    }
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let taken = text.floor_char_boundary(self.room - self.length);
        self.bytes[self.length..][..taken].copy_from_slice(&text.as_bytes()[..taken]);
        self.length += taken;
        if taken == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

pub fn print_heading(text: fmt::Arguments<'_>) {
    let mut line = Line::new();
    line.add(format_args!("\nisojit: {text}. Its native backtrace:"));
    line.print();
    PRINTED.store(0, Relaxed);
}

/// Prints the frames that have not been printed. `on_heap` is told when each use of the heap begins and ends.
pub fn print_frames(detail: Detail, on_heap: fn(bool)) {
    let ((all, count), mut places) = (frames::recorded(), [Place::default(); MOST_FRAMES]);
    if detail != Detail::Addresses {
        locate(&all[..count], &mut places);
    }
    while let index = PRINTED.load(Relaxed)
        && index < count
    {
        let (Place { module, symbol }, mut line) = (places[index], Line::new());
        line.add(format_args!("{index:4}: "));
        line.room = NAME_BYTES;
        add_name(&mut line, symbol.unwrap_or(c"?"), detail, on_heap);
        line.room = Line::WHOLE;
        match module {
            None => line.add(format_args!(" ({:#x})", all[index])),
            Some((path, address)) => {
                let path = PROGRAM.get().filter(|_| path.is_empty()).map_or(path, Vec::as_slice);
                let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                line.add(format_args!(" ({}+{address:#x})", file.escape_ascii()));
            }
        }
        let times = all[index..count].iter().take_while(|&&frame| frame == all[index]).count();
        if times > 1 {
            line.add(format_args!(", {times} times"));
        }
        if index + times == MOST_FRAMES {
            line.add("\n      ...");
        }
        line.print();
        PRINTED.store(index + times, Relaxed);
    }
}

fn add_name(line: &mut Line, symbol: &CStr, detail: Detail, on_heap: fn(bool)) {
    let bytes = symbol.to_bytes();
    if let Some(name) = symbol.to_str().ok().and_then(|it| rustc_demangle::try_demangle(it).ok()) {
        return line.add(format_args!("{name:#}"));
    }
    let is_cpp = bytes.starts_with(b"_Z") && bytes.len() <= LONGEST_DEMANGLED;
    let demangled =
        DEMANGLE.get().filter(|_| is_cpp && detail == Detail::All).and_then(|demangle| {
            on_heap(true);
            // SAFETY: with no buffer it allocates the name, or gives null. The name is never freed.
            unsafe {
                let name = demangle(symbol.as_ptr(), null_mut(), null_mut(), &mut 0);
                on_heap(false);
                (!name.is_null()).then(|| CStr::from_ptr(name))
            }
        });
    line.add(demangled.unwrap_or(symbol).to_bytes().escape_ascii());
}
