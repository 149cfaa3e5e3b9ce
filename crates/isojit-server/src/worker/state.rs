//! What a worker's streams share.

use super::compilers::Compilers;
use super::metrics::Metrics;
use super::readiness::Readiness;
use super::slots::Slots;
use crate::Trouble;
use crate::options::WorkerOptions;
use std::sync::Arc;

pub struct Worker {
    pub options: WorkerOptions,
    pub slots: Arc<Slots>,
    pub compilers: Compilers,
    pub readiness: Readiness,
    pub metrics: Metrics,
}

impl Worker {
    pub fn new(options: WorkerOptions) -> Result<Self, Trouble> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(256);
        let count = options.compiler.isolates.unwrap_or_else(cores);
        if !(1..=256).contains(&count) {
            return Err("the number of isolates must be from 1 to 256".into());
        }
        let slots = Arc::new(Slots::new(count, options.waiting_streams));
        let compilers = Compilers::new(&options, slots.clone())?;
        Ok(Self {
            options,
            slots,
            compilers,
            readiness: Readiness::default(),
            metrics: Metrics::new(count),
        })
    }
}
