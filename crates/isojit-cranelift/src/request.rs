//! What crosses the boundary: a target and a function one way, and compiled code the other.
//!
//! Each request names its own target, so one client serves any number of modules and tiers, and a
//! recorded request needs nothing else.

use crate::encode::{append, append_function};
use crate::tiered::plan::Plan;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags, OptLevel};
use cranelift_codegen::{CompiledCode, incremental_cache};
use isojit::{CacheUse, CompileError, Error, ErrorKind, Task};
use serde::{Deserialize, Serialize};

/// An ISA, as the settings that differ from its defaults.
#[derive(Serialize, Deserialize)]
struct Description {
    triple: String,
    shared: Vec<(String, String)>,
    specific: Vec<(String, String)>,
}

/// Precedes the function.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header<'a> {
    /// An encoded `Description`, which the isolate knows again by its bytes.
    pub target: &'a [u8],
    pub disassemble: bool,
    /// Set by the tiered JIT. The code then follows the function's final `FunctionParameters`.
    pub plan: Option<Plan>,
}

/// An ISA and its settings, ready to be sent.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) encoded: Vec<u8>,
    tier: u32,
}

impl Target {
    /// Describes `isa`. The isolate must have its back end compiled in.
    pub fn new(isa: &dyn TargetIsa) -> Self {
        let tier = if isa.flags().opt_level() == OptLevel::None { 1 } else { 2 };
        Self::describe(isa, None, tier)
    }

    pub(crate) fn with_opt_level(isa: &dyn TargetIsa, level: &str) -> Self {
        Self::describe(isa, Some(level), if level == "none" { 1 } else { 2 })
    }

    pub(crate) fn tier(&self) -> u32 {
        self.tier
    }

    fn describe(isa: &dyn TargetIsa, level: Option<&str>, tier: u32) -> Self {
        let defaults = Flags::new(settings::builder());
        let plain = isa::lookup(isa.triple().clone())
            .ok()
            .and_then(|builder| builder.finish(defaults.clone()).ok());
        let mut description = Description {
            triple: isa.triple().to_string(),
            shared: changed(isa.flags().iter(), defaults.iter()),
            specific: changed(isa.isa_flags(), plain.iter().flat_map(|plain| plain.isa_flags())),
        };
        description.shared.extend(level.map(|level| ("opt_level".into(), level.into())));
        Self { encoded: postcard::to_stdvec(&description).expect("strings encode"), tier }
    }

    /// A task that compiles `function`. Its tier is 1 without optimisation, and otherwise 2.
    pub fn task(&self, name: impl Into<String>, function: &Function) -> Task {
        self.task_with(name, function, false, None)
    }

    pub(crate) fn task_with(
        &self,
        name: impl Into<String>,
        function: &Function,
        disassemble: bool,
        plan: Option<Plan>,
    ) -> Task {
        let header = Header { target: &self.encoded, disassemble, plan };
        // About what an instruction takes, which spares most of the buffer's growth.
        let mut request = Vec::with_capacity(1024 + function.dfg.num_insts() * 64);
        append(&mut request, &header);
        append_function(&mut request, function);
        // A plan has this process's addresses.
        let cache_use = if header.plan.is_some() { CacheUse::Off } else { CacheUse::WithoutName };
        Task::new(name, request).tier(self.tier).cache(cache_use)
    }
}

fn changed(
    values: impl IntoIterator<Item = settings::Value>,
    defaults: impl IntoIterator<Item = settings::Value>,
) -> Vec<(String, String)> {
    let pair = |value: settings::Value| (value.name.to_owned(), value.value_string());
    let defaults: Vec<_> = defaults.into_iter().map(pair).collect();
    values.into_iter().map(pair).filter(|value| !defaults.contains(value)).collect()
}

pub(crate) fn build_isa(encoded: &[u8]) -> Result<OwnedTargetIsa, CompileError> {
    let Description { triple, shared, specific } = postcard::from_bytes(encoded)?;
    let unsupported = |error| CompileError::permanent_bailout(format!("target {triple}: {error}"));
    let (mut builder, mut flags) =
        (isa::lookup_by_name(&triple).map_err(unsupported)?, settings::builder());
    shared.iter().try_for_each(|(name, value)| flags.set(name, value))?;
    specific.iter().try_for_each(|(name, value)| builder.set(name, value))?;
    Ok(builder.finish(Flags::new(flags))?)
}

/// Reads the code that [`Cranelift`](crate::Cranelift) returned for `function`.
pub fn compiled_code(function: &Function, code: &[u8]) -> Result<CompiledCode, Error> {
    incremental_cache::try_finish_recompile(function, code).map_err(|error| {
        Error::new(ErrorKind::InvalidArgument, format!("the isolate's code is unreadable: {error}"))
    })
}
