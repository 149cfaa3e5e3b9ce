//! A pool.

use crate::client::drop_elsewhere;
use crate::errors::raise;
use crate::inbox::Inbox;
use crate::options::{self, Source, duration};
use isojit::Shutdown;
use isojit_pool::PoolStatus;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::path::PathBuf;

/// It has the pool until the drop.
#[pyclass(frozen, module = "isojit._native")]
pub struct Pool(Option<isojit_pool::Pool>);

#[pymethods]
impl Pool {
    #[new]
    fn new(
        inbox: &Inbox,
        socket: PathBuf,
        source: Source,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let builder =
            isojit_pool::Pool::builder(socket, source.isolate()?).log(inbox.post.logger());
        let builder = options::apply(builder, options, options::of_pool)?;
        Ok(Self(Some(options.py().detach(|| builder.start()).map_err(raise)?)))
    }

    fn shutdown(&self, py: Python<'_>, drain: f64) -> PyResult<()> {
        let how = Shutdown::Drain(duration(drain)?);
        py.detach(|| self.0.iter().try_for_each(|pool| pool.shutdown(how))).map_err(raise)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        drop_elsewhere(self.0.take());
    }
}

#[pyfunction]
pub fn pool_status(py: Python<'_>, socket: PathBuf) -> PyResult<String> {
    Ok(py.detach(|| PoolStatus::of(socket)).map_err(raise)?.to_json())
}
