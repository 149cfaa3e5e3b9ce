//! Where encoded graphs go: a file or a TCP listener.

use crate::bgv::{self, Bgv};
use crate::salver::Salver;
use crate::scopes::Placed;
use crate::text::file_name_from;
use isojit_channel::linux::descriptor::above_standard_streams;
use std::fs::File;
use std::io::{self, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// How long a listener may take to accept, or to make room.
const STALL: Duration = Duration::from_millis(500);
const MOST_FAILURES: u32 = 7;

/// An encoding of graph dumps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpFormat {
    /// Salver trace events: JSON, one object a line.
    Salver,
    /// BGV 7.0, for IdealGraphVisualizer and Seafoam.
    Bgv,
}

impl DumpFormat {
    /// Where the format's viewer listens by default.
    fn default_address(self) -> &'static str {
        match self {
            Self::Salver => "127.0.0.1:2343",
            Self::Bgv => "127.0.0.1:4445",
        }
    }
}

/// Where a sink writes.
#[derive(Clone, Debug)]
pub enum Destination {
    /// New files in this directory.
    Directory(PathBuf),
    /// A listener's `HOST:PORT`, or nothing for the format's usual one.
    Listener(String),
}

enum Encoder {
    Salver(Salver),
    Bgv(Box<Bgv>),
}

enum Output {
    /// With the length of its whole events.
    File(File, u64),
    Socket(TcpStream),
}

/// One stream of graphs, opened at the first. After a failure, the next graph starts a new stream.
pub struct Sink {
    destination: Destination,
    format: DumpFormat,
    ecid: String,
    label: String,
    stream: Option<(Encoder, Output)>,
    failures: u32,
}

impl Sink {
    /// `label` names the stream.
    pub fn new(destination: Destination, format: DumpFormat, ecid: &str, label: &str) -> Self {
        let destination = match destination {
            Destination::Listener(address) if address.is_empty() => {
                Destination::Listener(format.default_address().into())
            }
            given => given,
        };
        Self {
            destination,
            format,
            ecid: ecid.into(),
            label: label.into(),
            stream: None,
            failures: 0,
        }
    }

    /// Whether it has failed so often that it no longer tries.
    pub fn has_given_up(&self) -> bool {
        self.failures >= MOST_FAILURES
    }

    /// Writes a graph whole, out of `budget` bytes, or loses it for the reason given.
    /// A listener is given up on as soon as `is_too_late` holds.
    pub fn write(
        &mut self,
        placed: &Placed<'_>,
        budget: &mut u64,
        is_too_late: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        if self.has_given_up() {
            return Err(io::Error::other("the sink has given up"));
        }
        if matches!(self.destination, Destination::Listener(_)) && is_too_late() {
            return Err(too_late());
        }
        if self.format == DumpFormat::Bgv {
            bgv::check(&placed.graph).map_err(io::Error::other)?;
        }
        self.encode_and_write(placed, budget, is_too_late).map_err(|error| {
            (self.stream, self.failures) = (None, self.failures + 1);
            let place = match &self.destination {
                Destination::Directory(path) => path.as_os_str(),
                Destination::Listener(address) => address.as_ref(),
            };
            io::Error::new(error.kind(), format!("{place:?}: {error}"))
        })
    }

    fn encode_and_write(
        &mut self,
        placed: &Placed<'_>,
        budget: &mut u64,
        is_too_late: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        let (mut bytes, (mut encoder, output)) = (
            Vec::new(),
            self.stream
                .take()
                .map_or((None, None), |(encoder, output)| (Some(encoder), Some(output))),
        );
        match encoder.get_or_insert_with(|| self.begin(&mut bytes)) {
            Encoder::Salver(salver) => salver.graph(&mut bytes, placed),
            Encoder::Bgv(bgv) => {
                bgv.graph(placed);
                bytes = std::mem::take(&mut bgv.out);
            }
        }
        let Some(left) = budget.checked_sub(bytes.len() as u64) else {
            self.failures = MOST_FAILURES;
            return Err(io::Error::other("the size limit is reached"));
        };
        *budget = left;
        let mut output = output.map_or_else(|| self.open(), Ok)?;
        output.write(&bytes, is_too_late)?;
        self.stream = encoder.map(|encoder| (encoder, output));
        Ok(())
    }

    fn begin(&self, bytes: &mut Vec<u8>) -> Encoder {
        match self.format {
            DumpFormat::Salver => {
                let mut salver = Salver::default();
                salver.begin(bytes, &self.ecid, &self.label);
                Encoder::Salver(salver)
            }
            DumpFormat::Bgv => {
                let mut bgv = Box::<Bgv>::default();
                bgv.begin();
                Encoder::Bgv(bgv)
            }
        }
    }

    fn open(&self) -> io::Result<Output> {
        match &self.destination {
            Destination::Directory(directory) => self
                .create_in(directory)
                .and_then(above_standard_streams)
                .map(|file| Output::File(file, 0)),
            Destination::Listener(address) => {
                let mut socket = Err(io::ErrorKind::AddrNotAvailable.into());
                for address in address.to_socket_addrs()? {
                    socket = socket.or_else(|_| TcpStream::connect_timeout(&address, STALL));
                }
                socket.and_then(above_standard_streams).and_then(|socket| {
                    socket.set_write_timeout(Some(STALL)).map(|()| Output::Socket(socket))
                })
            }
        }
    }

    fn create_in(&self, directory: &Path) -> io::Result<File> {
        std::fs::create_dir_all(directory)?;
        let minute = humantime::format_rfc3339_seconds(SystemTime::now()).to_string()[..16]
            .replace(':', ".");
        let stem = format!("{minute}_{}_{}", self.ecid, file_name_from(&self.label));
        let extension = if self.format == DumpFormat::Bgv { "bgv" } else { "json" };
        let names =
            std::iter::once(stem.clone()).chain((2..).map(|count| format!("{stem}_{count}")));
        let mut files =
            names.map(|name| File::create_new(directory.join(format!("{name}.{extension}"))));
        files
            .find(|file| {
                !file.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
            })
            .expect("the names never end")
    }

    /// Closes the scopes of an attempt that is over. If `last`, the stream ends too.
    pub fn end_attempt(&mut self, last: bool) -> io::Result<()> {
        let Some((mut encoder, mut output)) = self.stream.take() else { return Ok(()) };
        let mut bytes = Vec::new();
        match &mut encoder {
            Encoder::Salver(salver) if last => salver.end(&mut bytes),
            Encoder::Salver(salver) => salver.path.clear(),
            Encoder::Bgv(bgv) => {
                bgv.close_to(0);
                bytes = std::mem::take(&mut bgv.out);
            }
        }
        output.write(&bytes, &|| false).inspect_err(|_| self.failures += 1)?;
        self.stream = (!last).then_some((encoder, output));
        Ok(())
    }
}

fn too_late() -> io::Error {
    io::Error::other("the task was cancelled, and its grace is over")
}

impl Output {
    fn write(&mut self, bytes: &[u8], is_too_late: &dyn Fn() -> bool) -> io::Result<()> {
        match self {
            Self::Socket(socket) => bytes.chunks(32 << 10).try_for_each(|piece| {
                if is_too_late() { Err(too_late()) } else { socket.write_all(piece) }
            }),
            Self::File(file, whole) => {
                // What is left must still open.
                file.write_all(bytes).inspect_err(|_| _ = file.set_len(*whole))?;
                *whole += bytes.len() as u64;
                Ok(())
            }
        }
    }
}
