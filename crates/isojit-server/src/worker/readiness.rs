//! Whether this worker's compiler starts. If it does not, a proxy must send the streams to others.
//!
//! A start can also fail for a host's bad setup, and that must not take every worker out of service. So a
//! worker counts as broken only if its program does not run at all, or if it can start no setup that is known
//! to work: neither one of the last two that it has started, nor one that another worker has.

use super::compilers::Compilers;
use isojit_dump::Escaped;
use isojit_process::{BackOff, IsolateSpec, Purpose};
use isojit_server::messages::End;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, watch};

/// After this long a setup may have stopped working everywhere, and no longer counts.
const SETUP_TRUST: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Evidence {
    /// The last two that have started, with different setups. The latest comes first.
    started: Vec<Arc<IsolateSpec>>,
    /// One that has failed here though it has worked before, and when it did.
    failed: Option<(Arc<IsolateSpec>, Instant)>,
}

#[derive(Default)]
pub struct Readiness {
    /// Why it is not ready, if it is not.
    pub trouble: watch::Sender<Option<String>>,
    evidence: Mutex<Evidence>,
    doubted: Notify,
}

impl Readiness {
    pub fn note_start(&self, spec: &Arc<IsolateSpec>) {
        let mut evidence = self.evidence.lock();
        evidence.started.retain(|it| it.setup != spec.setup);
        evidence.started.insert(0, spec.clone());
        evidence.started.truncate(2);
        evidence.failed = None;
        drop(evidence);
        self.set_trouble(None);
    }

    /// `has_worked` says that this worker or another has started that setup before.
    pub fn note_failed_start(&self, spec: &Arc<IsolateSpec>, has_worked: bool) {
        if has_worked {
            self.evidence.lock().failed = Some((spec.clone(), Instant::now()));
        }
        self.doubted.notify_one();
    }

    fn set_trouble(&self, trouble: Option<String>) {
        self.trouble.send_if_modified(|known| {
            match (&known, &trouble) {
                (None, Some(reason)) => tracing::warn!("not ready: {}", Escaped(reason)),
                (Some(_), None) => tracing::info!("ready again"),
                _ => return false,
            }
            *known = trouble;
            true
        });
    }

    async fn try_starts(&self, compilers: &Compilers) -> Result<(), End> {
        compilers.try_start(compilers.spec.clone(), Purpose::Probe).await?;
        let (failed, other) = match &*self.evidence.lock() {
            Evidence { failed: Some((failed, at)), started } if at.elapsed() < SETUP_TRUST => {
                // With the worker's own limits, since one host's may be what is wrong.
                let spec = IsolateSpec { setup: failed.setup.clone(), ..(*compilers.spec).clone() };
                (spec.into(), started.iter().find(|it| it.setup != failed.setup).cloned())
            }
            _ => return Ok(()),
        };
        if let Some(other) = other
            && compilers.try_start(other, Purpose::Work(None)).await.is_ok()
        {
            return Ok(());
        }
        compilers.try_start(failed, Purpose::Work(None)).await
    }

    /// Finds out whether it is ready, and says so.
    pub async fn check(&self, compilers: &Compilers) -> bool {
        let trouble = self.try_starts(compilers).await.err().map(|end| end.reason);
        let is_ready = trouble.is_none();
        self.set_trouble(trouble);
        is_ready
    }

    /// Checks after each failed start, and then until it is ready.
    pub async fn keep_checking(&self, compilers: &Compilers) {
        loop {
            if self.trouble.borrow().is_none() {
                self.doubted.notified().await;
            }
            let mut back_off = BackOff::default();
            while !self.check(compilers).await {
                tokio::time::sleep_until(back_off.fail(Instant::now()).into()).await;
            }
        }
    }
}
