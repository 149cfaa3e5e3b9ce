//! The isolate's side.

use isojit::{CodeInfo, CompileError, Compiler, Figure, Finished, Job, ResultData, Stage};
use std::fs::File;
use std::io::Write;
use wasmtime::{Engine, Module};

/// Wasmtime as an isojit [`Compiler`]. Its front-end stage validates, and its back-end stage compiles.
pub struct Wasmtime(Engine);

impl Wasmtime {
    /// Compiles with `engine`. If its settings vary, make it from the client's setup bytes.
    pub fn new(engine: Engine) -> Self {
        Self(engine)
    }
}

impl Compiler for Wasmtime {
    fn identity(&self) -> &str {
        crate::IDENTITY
    }

    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        // Past validation, what Wasmtime returns is a feature or a size that it does not support.
        let refused =
            |error: wasmtime::Error| CompileError::permanent_bailout(format!("{error:#}"));
        job.phase("validate")?;
        Module::validate(&self.0, job.request()).map_err(refused)?;
        job.tier_finished(Stage::Frontend, None)?;
        job.phase("compile")?;
        let mut file = isojit::code_file()?;
        file.write_all(&self.0.precompile_module(job.request()).map_err(refused)?)?;
        job.tier_finished(Stage::Backend, None)?;
        job.succeed_with_file(&file, None, Some(&Artifact { engine: &self.0, file: &file }))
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
