//! The isolate's side.

use crate::target;
use isojit::{CodeInfo, CompileError, Compiler, Figure, Finished, Job, ResultData, Stage};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use wasmtime::{Engine, Module};

/// Wasmtime as an isojit [`Compiler`]. Its front-end stage validates, and its back-end stage compiles.
pub struct Wasmtime {
    engine: Engine,
    identity: String,
    /// For hosts whose CPUs differ from this machine's.
    other_engines: HashMap<String, Engine>,
}

/// A fleet has few kinds of CPU.
const MOST_ENGINES: usize = 32;

impl Wasmtime {
    /// Compiles with `engine`. If its settings vary, make it from the client's setup bytes. For a host
    /// with another CPU, it uses the same settings with that CPU's features.
    pub fn new(engine: Engine) -> Self {
        Self { engine, identity: crate::identity(), other_engines: HashMap::new() }
    }

    fn engine_for(&mut self, machine: &str) -> wasmtime::Result<Engine> {
        if machine == *target::OWN || self.engine.is_pulley() {
            return Ok(self.engine.clone());
        } else if let Some(engine) = self.other_engines.get(machine) {
            return Ok(engine.clone());
        }
        let (mut config, mut words) = (self.engine.config().clone(), machine.split(' '));
        // With a target, Wasmtime assumes no feature.
        config.target(words.next().unwrap_or_default())?;
        for flag in words {
            wasmtime::ensure!(flag.starts_with("has_"), "{flag:?} is no feature of a CPU");
            // SAFETY: it only allows instructions, and the engine that loads the code checks that it has them.
            unsafe { config.cranelift_flag_enable(flag) };
        }
        if self.other_engines.len() == MOST_ENGINES {
            self.other_engines.clear();
        }
        Ok(self.other_engines.entry(machine.into()).or_insert(Engine::new(&config)?).clone())
    }
}

impl Compiler for Wasmtime {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        // Past validation, what Wasmtime returns is a feature or a size that it does not support.
        let refused =
            |error: wasmtime::Error| CompileError::permanent_bailout(format!("{error:#}"));
        let (wasm, machine) = target::split(job.request()).unwrap_or((job.request(), &target::OWN));
        let engine = &self.engine_for(machine).map_err(refused)?;
        job.phase("validate")?;
        Module::validate(engine, wasm).map_err(refused)?;
        job.tier_finished(Stage::Frontend, None)?;
        job.phase("compile")?;
        let mut file = isojit::code_file()?;
        file.write_all(&engine.precompile_module(wasm).map_err(refused)?)?;
        job.tier_finished(Stage::Backend, None)?;
        job.succeed_with_file(&file, None, Some(&Artifact { engine, file: &file }))
    }
}

struct Artifact<'a> {
    engine: &'a Engine,
    file: &'a File,
}

impl CodeInfo for Artifact<'_> {
    /// Wasmtime shows its figures only on a loaded module, so for another machine's there are none.
    fn data(&self) -> ResultData {
        // SAFETY: this engine has just made the artifact, nothing else writes the file, and none of it runs.
        let loaded = self
            .file
            .try_clone()
            .ok()
            .and_then(|file| unsafe { Module::deserialize_open_file(self.engine, file) }.ok());
        let Some(module) = loaded else { return ResultData::new() };
        let data = ResultData::new().with(Figure::TargetCodeSize, module.text().len() as u64);
        module
            .address_map()
            .map(Iterator::count)
            .map_or(data, |marks| data.with(Figure::MarksCount, marks as u64))
    }
}
