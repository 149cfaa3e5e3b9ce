//! A Python compiler in an isolate. That process ends without finalising its interpreter, so here
//! Python may run above Rust.

use crate::job::{self, LentCode, LentGraph, error_of};
use isojit::{CodeInfo, CompileError, Compiler, Finished, Graph, Job};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

/// `isojit._isolate.Compiler`.
struct PythonCompiler {
    object: Py<PyAny>,
    identity: String,
}

impl Compiler for PythonCompiler {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        Python::attach(|py| {
            let (code, graph, info): (PyBackedBytes, Option<LentGraph<'_>>, Option<LentCode<'_>>) =
                job::lend(job, |lent| self.object.bind(py).call1((lent,))?.extract())
                    .map_err(|error| error_of(py, &error))?;
            let graph = graph.as_ref().map(|graph| graph as &dyn Graph);
            job.succeed(&code, graph, info.as_ref().map(|info| info as &dyn CodeInfo))
        })
    }

    fn identity(&self) -> &str {
        &self.identity
    }
}

#[pyfunction]
pub fn serve(py: Python<'_>, make: Py<PyAny>) {
    let make = |py: Python<'_>, setup: &[u8]| {
        let object = make.call1(py, (setup,))?;
        Ok(PythonCompiler { identity: object.getattr(py, "identity")?.extract(py)?, object })
    };
    py.detach(|| {
        isojit::serve_if_isolate(|setup| {
            Python::attach(|py| make(py, setup).map_err(|error| error_of(py, &error)))
        });
    });
}
