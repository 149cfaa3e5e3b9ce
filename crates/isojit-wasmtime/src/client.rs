//! The host's side: bytes in, a loaded module out.

use isojit::{CacheUse, Client, Error, ErrorKind, Rejected, Task, Ticket};
use std::sync::Arc;
use wasmtime::{Engine, Module};

/// An engine whose modules are compiled by a client's isolates.
#[derive(Clone)]
pub struct IsolatedEngine {
    engine: Engine,
    /// A hash of the engine's settings.
    settings: u64,
    client: Arc<Client>,
}

/// A module that is being compiled.
#[derive(Clone)]
pub struct ModuleTicket {
    engine: Engine,
    ticket: Ticket,
}

impl IsolatedEngine {
    /// The isolates' engines must have the same settings as `engine`.
    ///
    /// # Safety
    /// Loading an artifact trusts the isolate that made it, as [`Module::deserialize`] trusts its
    /// bytes: the machine code runs in this process unchecked. So the client's isolates must run this
    /// crate's compiler. Isolation contains a compiler's crashes, time and memory; it does not
    /// contain one that a module has subverted.
    pub unsafe fn new(engine: Engine, client: impl Into<Arc<Client>>) -> Self {
        Self { settings: hash_settings(&engine), engine, client: client.into() }
    }

    /// The identity of this crate's compiler, for [`isojit::ClientBuilder::identity`]. A client whose
    /// isolate is another program should set it.
    pub fn expected_identity() -> String {
        crate::identity()
    }

    /// The engine that modules are loaded into.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Compiles a module's binary under the client's limits, and loads it. An invalid module is a
    /// permanent bailout.
    pub fn compile(
        &self,
        name: impl Into<String>,
        wasm: impl Into<Vec<u8>>,
    ) -> Result<Module, Error> {
        self.submit(Task::new(name, wasm).cache(CacheUse::WithoutName))?.wait()
    }

    /// Queues a task whose request is a module's binary. It can have its own limits, priority and listeners.
    pub fn submit(&self, mut task: Task) -> Result<ModuleTicket, Rejected> {
        crate::target::append(task.request_mut(), self.settings);
        Ok(ModuleTicket { engine: self.engine.clone(), ticket: self.client.submit(task)? })
    }
}

impl ModuleTicket {
    /// For checking, cancelling, or waiting with a time-out.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// Waits for the artifact and maps it, without copying.
    pub fn wait(&self) -> Result<Module, Error> {
        let code = self.ticket.wait()?;
        let file = code.file().ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, "the isolate's compiler is not Wasmtime")
        })?;
        let file = file.try_clone().map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot open the artifact: {error}"))
        })?;
        // SAFETY: this trusts the isolate that made the artifact, as the caller of `IsolatedEngine::new`
        // promised. The client has checked the file's seals, so it cannot change under the module.
        unsafe { Module::deserialize_open_file(&self.engine, file) }.map_err(|error| {
            Error::new(ErrorKind::InvalidArgument, format!("this engine cannot load what the isolate's engine made; their settings must match: {error:#}"))
        })
    }
}

#[cfg(feature = "compiler")]
fn hash_settings(engine: &Engine) -> u64 {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let mut hasher = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut hasher);
    hasher.finish()
}

/// Wasmtime tells only with its compiler. The isolate is then another program, whose settings follow from
/// its command and its setup, and those are in the key anyway.
#[cfg(not(feature = "compiler"))]
fn hash_settings(_: &Engine) -> u64 {
    0
}
