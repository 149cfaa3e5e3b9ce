//! Python's keyword arguments, applied to the builders.

use isojit::{ClientBuilder, DumpFormat, EventLog, Fault, Isolate, Sandbox, TraceListener};
use isojit_pool::PoolBuilder;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

type Value<'a, 'py> = &'a Bound<'py, PyAny>;

/// `isojit._source.Source`.
#[derive(FromPyObject)]
pub struct Source {
    command: Vec<OsString>,
    env: HashMap<OsString, OsString>,
    pool: Option<PathBuf>,
}

impl Source {
    pub fn isolate(self) -> PyResult<Isolate> {
        let mut words = self.command.into_iter();
        let own = words.next().map(|program| {
            let command = words.fold(Isolate::command(program), Isolate::arg);
            self.env.into_iter().fold(command, |command, (name, value)| command.env(name, value))
        });
        match (self.pool.map(Isolate::pool), own) {
            (Some(pool), Some(own)) => Ok(pool.fall_back_to(own)),
            (Some(only), None) | (None, Some(only)) => Ok(only),
            (None, None) => Err(PyValueError::new_err("name a compiler, a command or a pool")),
        }
    }
}

pub fn duration(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| PyValueError::new_err(format!("{seconds} is not a time in seconds")))
}

fn time(value: Value<'_, '_>) -> PyResult<Duration> {
    duration(value.extract()?)
}

/// `None` is no limit.
pub fn time_limit(value: Value<'_, '_>) -> PyResult<Option<Duration>> {
    value.extract::<Option<f64>>()?.map(duration).transpose()
}

pub fn one_of<T: Copy>(
    value: Value<'_, '_>,
    all: &[T],
    name: fn(T) -> &'static str,
) -> PyResult<T> {
    let given: &str = value.extract()?;
    all.iter().copied().find(|each| name(*each) == given).ok_or_else(|| {
        let names: Vec<_> = all.iter().copied().map(name).collect();
        PyValueError::new_err(format!("{given:?} is not one of {}", names.join(", ")))
    })
}

/// Applies each option, and names the one that is wrong. `set` gives `None` for an unknown one.
pub fn apply<B>(
    builder: B,
    options: &Bound<'_, PyDict>,
    set: impl Fn(B, &str, Value<'_, '_>) -> PyResult<Option<B>>,
) -> PyResult<B> {
    options.iter().try_fold(builder, |builder, (name, value)| {
        let named = |error: PyErr| {
            let py = options.py();
            PyErr::from_type(error.get_type(py), format!("{name}: {}", error.value(py)))
        };
        set(builder, name.extract()?, &value)
            .map_err(named)?
            .ok_or_else(|| PyTypeError::new_err(format!("there is no option {name:?}")))
    })
}

/// The options that clients and pools share.
macro_rules! shared_option {
    ($builder:ident, $name:ident, $value:ident) => {
        match $name {
            "isolates" => $builder.isolates($value.extract()?),
            "setup" => $builder.setup($value.extract::<&[u8]>()?),
            "memory_limit" => $builder.memory_limit($value.extract::<Option<u64>>()?),
            "recycle_after_tasks" => $builder.recycle_after_tasks($value.extract()?),
            "recycle_above_memory" => $builder.recycle_above_memory($value.extract()?),
            "cancel_grace" => $builder.cancel_grace(time($value)?),
            "start_timeout" => $builder.start_timeout(time($value)?),
            "idle_timeout" => $builder.idle_timeout(time($value)?),
            "sandbox" => $builder.sandbox(one_of($value, Sandbox::ALL, Sandbox::name)?),
            "sandbox_read" => $value
                .extract::<Vec<PathBuf>>()?
                .into_iter()
                .fold($builder, |b, it| b.sandbox_read(it)),
            "sandbox_env" => $value
                .extract::<Vec<OsString>>()?
                .into_iter()
                .fold($builder, |b, it| b.sandbox_env(it)),
            _ => return Ok(None),
        }
    };
}

pub fn of_client(
    builder: ClientBuilder,
    name: &str,
    value: Value<'_, '_>,
) -> PyResult<Option<ClientBuilder>> {
    Ok(Some(match name {
        "cache" => builder.cache(value.extract::<crate::cache::Settings>()?.into()),
        "identity" => builder.identity(value.extract::<String>()?),
        "queue_capacity" => builder.queue_capacity(value.extract()?),
        "message_limit" => builder.message_limit(value.extract()?),
        "deadline" => builder.deadline(time_limit(value)?),
        "cpu_limit" => builder.cpu_limit(time_limit(value)?),
        "spare" => builder.spare(value.extract()?),
        "lazy_start" => builder.lazy_start(value.extract()?),
        "detailed_summaries" => builder.detailed_summaries(value.extract()?),
        "diagnostics" => builder.diagnostics(value.extract::<PathBuf>()?),
        "problem_limit" => builder.problem_limit(value.extract()?),
        "bundle_limit" => builder.bundle_limit(value.extract()?),
        "dump" => builder.dump(value.extract::<PathBuf>()?, DumpFormat::Salver),
        "dump_filter" => builder.dump_filter(value.extract()?),
        "trace" if value.extract()? => builder.listener(TraceListener::stderr()),
        "trace" => builder,
        // A forked child adds to its parent's log.
        "event_log" => builder.listener(EventLog::new(
            File::options().create(true).append(true).open(value.extract::<PathBuf>()?)?,
        )),
        "crash_at" => {
            let (task, fault): (String, Bound<'_, PyAny>) = value.extract()?;
            builder.crash_at(task, one_of(&fault, Fault::ALL, Fault::name)?, false)
        }
        _ => shared_option!(builder, name, value),
    }))
}

pub fn of_pool(
    builder: PoolBuilder,
    name: &str,
    value: Value<'_, '_>,
) -> PyResult<Option<PoolBuilder>> {
    Ok(Some(match name {
        "warm" => builder.warm(value.extract()?),
        "waiting_hosts" => builder.waiting_hosts(value.extract()?),
        "time_slice" => builder.time_slice(time(value)?),
        "stall_limit" => builder.stall_limit(time(value)?),
        _ => shared_option!(builder, name, value),
    }))
}
