//! A cache's options, and looking after its folder.

use crate::errors::raise;
use isojit::Cache;
use pyo3::prelude::*;
use std::path::PathBuf;

/// `isojit.Cache`.
#[derive(FromPyObject)]
pub struct Settings {
    folder: PathBuf,
    size: u64,
    build_name: Option<String>,
    depends_on: Vec<PathBuf>,
    ignore_reads: Vec<String>,
    salt: Vec<u8>,
    check_hits: bool,
}

impl From<Settings> for Cache {
    fn from(given: Settings) -> Self {
        let cache =
            Cache::new(given.folder).size(given.size).salt(given.salt).check_hits(given.check_hits);
        let cache = given.ignore_reads.into_iter().fold(cache, Cache::ignore_reads);
        given
            .depends_on
            .into_iter()
            .fold(given.build_name.into_iter().fold(cache, Cache::build_name), Cache::depends_on)
    }
}

/// The entries and their bytes. With `clear`, it removes them.
#[pyfunction]
pub fn cache_usage(py: Python<'_>, folder: PathBuf, clear: bool) -> PyResult<(u64, u64)> {
    let cache = Cache::new(folder);
    let usage = py.detach(|| if clear { cache.clear() } else { cache.usage() }).map_err(raise)?;
    Ok((usage.entries, usage.bytes))
}

#[pyfunction]
pub fn verify_cache(py: Python<'_>, folder: PathBuf) -> PyResult<Vec<(PathBuf, String)>> {
    let unusable = py.detach(|| Cache::new(folder).verify()).map_err(raise)?;
    Ok(unusable.into_iter().map(|it| (it.path, it.reason)).collect())
}
