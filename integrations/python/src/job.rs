//! A job, lent to Python for as long as the compiler runs.

use crate::errors::{NativeError, raise_failure};
use crate::options::one_of;
use isojit::{
    CodeInfo, CompileError, DumpGraph, Figure, Graph, NameForm, NodeClass, ResultData, Stage,
    Supply,
};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

/// What Python's calls act on. Whoever puts a pointer here holds the only reference, and leaves that
/// unused until it has taken the pointer out. The lifetimes are not really static.
#[derive(Clone, Copy)]
enum Lent {
    Nothing,
    Job(*mut isojit::Job<'static>),
    Supply(*mut Supply<'static>),
}

thread_local! {
    static LENT: Cell<Lent> = const { Cell::new(Lent::Nothing) };
    /// Tells this thread's job from an earlier one that Python has kept.
    static SERIAL: Cell<u64> = const { Cell::new(0) };
}

fn while_lent<T>(lent: Lent, work: impl FnOnce() -> T) -> T {
    struct Restore(Lent);
    impl Drop for Restore {
        fn drop(&mut self) {
            LENT.set(self.0);
        }
    }
    let _restore = Restore(LENT.replace(lent));
    work()
}

pub fn lend<T>(job: &mut isojit::Job<'_>, work: impl FnOnce(Job) -> T) -> T {
    SERIAL.set(SERIAL.get() + 1);
    let lent = Job {
        serial: SERIAL.get(),
        id: job.id(),
        name: job.name().into(),
        tier: job.tier(),
        attempt: job.attempt(),
        is_diagnostic: job.is_diagnostic(),
        wants_dumps: job.wants_dumps(),
    };
    while_lent(Lent::Job(std::ptr::from_mut(job).cast()), || work(lent))
}

/// Python has turned whatever the compiler raised into a `NativeError`, with a fourth argument.
pub fn error_of(py: Python<'_>, error: &PyErr) -> CompileError {
    let arguments = error.value(py).getattr("args").and_then(|all| all.extract());
    let (true, Ok((kind, reason, permanent, trace))): (
        _,
        PyResult<(String, String, bool, String)>,
    ) = (error.is_instance_of::<NativeError>(py), arguments) else {
        return CompileError::new(error.to_string());
    };
    match (kind.as_str(), permanent) {
        ("bailout", true) => CompileError::permanent_bailout(reason),
        ("bailout", false) => CompileError::bailout(reason),
        _ => CompileError::new(reason).with_trace(move |out| {
            out.push(&trace);
            Ok(())
        }),
    }
}

fn supply(
    out: &mut Supply<'_>,
    py: Python<'_>,
    strings: impl FnOnce() -> PyResult<Vec<String>>,
) -> Result<(), CompileError> {
    let strings = while_lent(Lent::Supply(std::ptr::from_mut(out).cast()), strings);
    strings.map_err(|error| error_of(py, &error))?.iter().for_each(|text| out.push(text));
    Ok(())
}

fn strings_of(iterable: Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    iterable.try_iter()?.map(|text| text?.extract()).collect()
}

/// `isojit.Graph`.
#[derive(FromPyObject)]
pub struct LentGraph<'py> {
    node_count: usize,
    node_types: Bound<'py, PyAny>,
}

impl Graph for LentGraph<'_> {
    fn node_count(&self) -> usize {
        self.node_count
    }

    fn node_types(&self, form: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let supplier = &self.node_types;
        supply(out, supplier.py(), || strings_of(supplier.call1((form.name(),))?))
    }
}

/// `isojit.Result`.
#[derive(FromPyObject)]
pub struct LentCode<'py> {
    #[pyo3(from_py_with = figures_of)]
    figures: ResultData,
    infopoints: Bound<'py, PyAny>,
}

fn figures_of(figures: &Bound<'_, PyAny>) -> PyResult<ResultData> {
    figures.try_iter()?.try_fold(ResultData::new(), |data, name| {
        let name = name?;
        Ok(data.with(one_of(&name, Figure::ALL, Figure::name)?, figures.get_item(name)?.extract()?))
    })
}

impl CodeInfo for LentCode<'_> {
    fn data(&self) -> ResultData {
        self.figures
    }

    fn infopoints(&self, out: &mut Supply<'_>) -> Result<(), CompileError> {
        supply(out, self.infopoints.py(), || strings_of(self.infopoints.call0()?))
    }
}

/// `isojit.Node`.
#[derive(FromPyObject)]
struct Node {
    kind: String,
    inputs: Vec<u32>,
    properties: BTreeMap<String, String>,
}

fn build(graph: &mut DumpGraph, nodes: Vec<Node>) {
    let mut classes = HashMap::new();
    for (id, node) in (0..).zip(nodes) {
        let class = *classes.entry(node.kind).or_insert_with_key(|kind| {
            graph.class(NodeClass::new(kind, kind).input_list("inputs", "Value"))
        });
        let mut made = graph.node(id, class);
        for (name, value) in node.properties {
            made.property(name, value);
        }
        for input in node.inputs {
            made.edge("inputs", input);
        }
    }
}

#[pyclass(frozen, module = "isojit._native")]
pub struct Job {
    serial: u64,
    #[pyo3(get)]
    id: u64,
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    tier: u32,
    #[pyo3(get)]
    attempt: u32,
    #[pyo3(get)]
    is_diagnostic: bool,
    #[pyo3(get)]
    wants_dumps: bool,
}

impl Job {
    fn lent(&self) -> Lent {
        if self.serial == SERIAL.get() { LENT.get() } else { Lent::Nothing }
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&mut isojit::Job<'_>) -> Result<T, CompileError>,
    ) -> PyResult<T> {
        let Lent::Job(job) = self.lent() else {
            return Err(PyRuntimeError::new_err(
                "a job can be used only by its compiler, on that thread, until it returns",
            ));
        };
        // SAFETY: as `Lent` says, the job is alive and otherwise unused. The pointer is out of Python's
        // reach while this reference exists, and `work` can keep nothing of it.
        while_lent(Lent::Nothing, || work(unsafe { &mut *job }))
            .map_err(|error| raise_failure(error.failure()))
    }
}

#[pymethods]
impl Job {
    fn request<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        self.with(|job| Ok(PyBytes::new(py, job.request())))
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        self.with(|job| Ok(job.inputs().iter().map(|input| PyBytes::new(py, input)).collect()))
    }

    fn query(&self, kind: u32, question: &[u8]) -> PyResult<Vec<u8>> {
        let Lent::Supply(out) = self.lent() else {
            return self.with(|job| job.query(kind, question));
        };
        // SAFETY: as `Lent` says. The query runs no Python, so nothing else can take the pointer.
        unsafe { &mut *out }.query(kind, question).map_err(|error| raise_failure(error.failure()))
    }

    fn check_cancelled(&self) -> PyResult<()> {
        self.with(|job| job.check_cancelled())
    }

    fn phase(&self, name: &str) -> PyResult<()> {
        self.with(|job| job.phase(name))
    }

    fn warn(&self, text: &str) -> PyResult<()> {
        self.with(|job| job.warn(text))
    }

    fn tier_finished(
        &self,
        stage: &Bound<'_, PyAny>,
        graph: Option<LentGraph<'_>>,
    ) -> PyResult<()> {
        let stage = one_of(stage, Stage::ALL, Stage::name)?;
        self.with(|job| job.tier_finished(stage, graph.as_ref().map(|graph| graph as &dyn Graph)))
    }

    fn dump(&self, title: &str, nodes: Vec<Node>) -> PyResult<()> {
        self.with(|job| {
            job.open_scope(job.name(), None);
            job.dump(title, |graph| build(graph, nodes));
            job.close_scope();
            Ok(())
        })
    }

    fn log(&self, line: &str) -> PyResult<()> {
        self.with(|job| {
            job.log(line);
            Ok(())
        })
    }

    fn attach(&self, name: &str, content: PyBackedBytes) -> PyResult<()> {
        self.with(|job| {
            job.attach(name, || content);
            Ok(())
        })
    }

    fn replace_isolate(&self) -> PyResult<()> {
        self.with(|job| {
            job.replace_isolate();
            Ok(())
        })
    }
}
