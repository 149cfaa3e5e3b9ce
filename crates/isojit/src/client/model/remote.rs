//! Objects that the compiler has lent for one event, and the lazy values behind them.

use crate::{CompilerHandle, Error, ErrorKind, NameForm, ResultData};
use isojit_protocol::detail;
use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;

pub(crate) type Fetched = Result<Vec<String>, Error>;

#[derive(Clone, Copy)]
pub(crate) enum Value {
    NodeTypes(NameForm),
    Infopoints,
    Trace,
}

impl Value {
    /// Its bit in a set of details. A trace is in none.
    pub fn detail(self) -> u32 {
        match self {
            Self::NodeTypes(NameForm::Simple) => detail::SIMPLE_NAMES,
            Self::NodeTypes(NameForm::Qualified) => detail::QUALIFIED_NAMES,
            Self::Infopoints => detail::INFOPOINTS,
            Self::Trace => 0,
        }
    }
}

/// Hides [`Details`]' own lifetime from the types that listeners see.
pub(crate) trait Lazy {
    fn get(&self, handle: u64, value: Value) -> Result<&[String], Error>;
    /// Says which set of details the listener about to run has asked for.
    fn allow(&self, details: u32);
}

/// One event's lazy values. Each is fetched once, however many listeners ask.
pub(crate) struct Details<F> {
    fetch: RefCell<F>,
    allowed: Cell<u32>,
    /// Boxed, so that an event of which nobody asks anything has nothing to set up or drop.
    fetched: OnceCell<Box<[OnceCell<Fetched>; 4]>>,
}

impl<F: FnMut(u64, Value) -> Fetched> Details<F> {
    #[inline]
    pub fn new(fetch: F) -> Self {
        Self {
            fetch: RefCell::new(fetch),
            allowed: Cell::new(detail::ALL),
            fetched: OnceCell::new(),
        }
    }
}

impl<F: FnMut(u64, Value) -> Fetched> Lazy for Details<F> {
    fn get(&self, handle: u64, value: Value) -> Result<&[String], Error> {
        let index = match value {
            Value::Trace => 0,
            _ if self.allowed.get() & value.detail() == 0 => {
                let message = match self.allowed.get() {
                    0 => "this listener asked for counts only",
                    _ => "this listener asked for node types in the other form",
                };
                return Err(Error::new(ErrorKind::NotRequested, message));
            }
            Value::Infopoints => 1,
            Value::NodeTypes(NameForm::Simple) => 2,
            Value::NodeTypes(NameForm::Qualified) => 3,
        };
        let cell = &self.fetched.get_or_init(Box::default)[index];
        if cell.get().is_none() {
            // A supplier's query runs the compilable, which C can lead back to this handle.
            let mut fetch = self.fetch.try_borrow_mut().map_err(|_| {
                Error::new(ErrorKind::InCallback, "a lazy call cannot be made inside another")
            })?;
            let _ = cell.set(fetch(handle, value));
        }
        cell.get().expect("just set").as_deref().map_err(Error::clone)
    }

    #[inline]
    fn allow(&self, details: u32) {
        self.allowed.set(details);
    }
}

/// A graph in the isolate.
#[derive(Clone, Copy)]
pub struct RemoteGraph<'a> {
    pub(crate) lazy: &'a dyn Lazy,
    pub(crate) handle: u64,
    pub(crate) node_count: u64,
}

impl<'a> RemoteGraph<'a> {
    /// The number of nodes.
    pub fn node_count(&self) -> u64 {
        self.node_count
    }

    /// Fetches one string a node, in graph order.
    pub fn node_types(&self, form: NameForm) -> Result<&'a [String], Error> {
        self.lazy.get(self.handle, Value::NodeTypes(form))
    }

    /// Its handle.
    #[inline]
    pub fn handle(&self) -> CompilerHandle {
        CompilerHandle(self.handle)
    }
}

/// A compiler's result object in the isolate.
#[derive(Clone, Copy)]
pub struct RemoteResult<'a> {
    pub(crate) lazy: &'a dyn Lazy,
    pub(crate) handle: u64,
    pub(crate) data: &'a ResultData,
}

impl<'a> RemoteResult<'a> {
    /// The figures.
    pub fn data(&self) -> ResultData {
        *self.data
    }

    /// Fetches one reason an infopoint.
    pub fn infopoints(&self) -> Result<&'a [String], Error> {
        self.lazy.get(self.handle, Value::Infopoints)
    }

    /// Its handle.
    pub fn handle(&self) -> CompilerHandle {
        CompilerHandle(self.handle)
    }
}

/// A failure's trace, which the isolate works out only if it is asked for.
#[derive(Clone, Copy)]
pub struct RemoteTrace<'a> {
    pub(crate) lazy: &'a dyn Lazy,
    pub(crate) handle: u64,
}

impl<'a> RemoteTrace<'a> {
    /// Fetches it.
    pub fn text(&self) -> Result<&'a str, Error> {
        Ok(self.lazy.get(self.handle, Value::Trace)?.first().map_or("", String::as_str))
    }

    /// Its handle.
    pub fn handle(&self) -> CompilerHandle {
        CompilerHandle(self.handle)
    }
}

impl fmt::Debug for RemoteGraph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RemoteGraph({} nodes)", self.node_count)
    }
}

impl fmt::Debug for RemoteResult<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RemoteResult({:?})", self.data)
    }
}

impl fmt::Debug for RemoteTrace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RemoteTrace")
    }
}
