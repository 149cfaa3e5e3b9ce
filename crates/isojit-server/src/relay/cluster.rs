//! Getting a worker's attention, and knowing when to give up.

use super::dial::{Client, Dialler};
use super::stream::{Broken, Call, Outgoing, Stream};
use crate::Trouble;
use crate::options::RelayOptions;
use crate::security::Security;
use isojit_cache::Hasher;
use isojit_protocol::handshake::other_version;
use isojit_protocol::pool::SETUP_LIMIT;
use isojit_protocol::{RECORD_ALLOWANCE, Settings, lower_limit};
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{self, Empty, Join, Ready};
use isojit_server::{PRIORITY_HEADER, VERSION};
use std::time::{Duration, Instant};

/// Room for the queries of a cache's entries, and for a death, whatever the host's limit is.
const LEAST_LIMIT: usize = 96 << 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
pub const LONGEST_LOOK: Duration = Duration::from_millis(500);

/// Tries that have failed in a row.
struct Failures {
    first: Instant,
    last: Instant,
}

pub struct Cluster {
    url: String,
    security: Security,
    dialler: Dialler,
    client: Client,
    setup: Vec<u8>,
    setup_hash: Vec<u8>,
    /// What the host has been told of the compiler. Every worker is held to it.
    pub introduced: Option<Ready>,
    /// Those of whoever started the relay. A pool's hold for each of its hosts, whatever that asks for.
    pub owner: Settings,
    patience: Duration,
    silence_limit: Duration,
    failures: Option<Failures>,
}

impl Cluster {
    /// Learns what the compiler is. The error is why the relay's start fails.
    pub fn reach(
        options: &RelayOptions,
        settings: Settings,
        setup: &[u8],
    ) -> Result<Self, Trouble> {
        if setup.len() as u64 > SETUP_LIMIT {
            return Err("the setup for a cluster can have at most 16 MiB".into());
        }
        let dialler = Dialler::new(options)?;
        let mut cluster = Self {
            url: options.url.clone(),
            security: options.security.clone(),
            client: dialler.client(),
            dialler,
            setup: setup.into(),
            setup_hash: Hasher::default().add(setup).finish().into(),
            introduced: None,
            owner: settings,
            patience: *options.patience,
            silence_limit: *options.silence_limit,
            failures: None,
        };
        while cluster.introduced.is_none() {
            match cluster.join(None, settings, LONGEST_LOOK, || true) {
                Ok(joined) => cluster.introduced = joined.map(|(_, ready)| ready),
                Err(broken) => cluster.pause_after(&broken)?,
            }
        }
        cluster.note_success();
        Ok(cluster)
    }

    /// Waits until a worker is ready, unless `is_wanted` turns false. With a priority, that worker has an
    /// isolate for the stream.
    pub fn join(
        &mut self,
        priority: Option<i32>,
        settings: Settings,
        longest_look: Duration,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<(Stream, Ready)>, Broken> {
        // Failures of long ago say nothing of the cluster now.
        self.failures.take_if(|it| it.last.elapsed() > 5 * LONGEST_PAUSE);
        let mut client = self.client.clone();
        let call = move |messages: Outgoing| -> Call {
            let mut request = tonic::Request::new(messages);
            Box::pin(async move {
                let Some(priority) = priority else { return client.introduce(request).await };
                request.metadata_mut().insert(PRIORITY_HEADER, priority.into());
                client.compile(request).await
            })
        };
        let limit = (settings.message_limit as usize).saturating_add(RECORD_ALLOWANCE);
        let mut stream = Stream::open(call, limit.max(LEAST_LIMIT), self.silence_limit);
        let tick = || _ = is_wanted();
        stream.send(Kind::Join(self.needs(settings)), &[], tick)?;
        let since = Instant::now();
        while is_wanted() {
            // Hundreds may wait for a busy cluster, so each looks at its host the less the longer it waits.
            match stream.receive_within((since.elapsed() / 4).min(longest_look))? {
                None | Some((Kind::Output(_), _)) => {}
                Some((Kind::WantsSetup(_), _)) => {
                    stream.send(Kind::Setup(Empty {}), &self.setup, tick)?
                }
                Some((Kind::Ready(Ready { version, .. }), _)) if version != VERSION => {
                    let reason = other_version("the worker", version, "this relay");
                    return Err(Broken { cause: Some(Cause::Declined), reason });
                }
                Some((Kind::Ready(ready), _)) => return Ok(Some((stream, ready))),
                Some(_) => return Err(Broken::nonsense("a message came before it was ready")),
            }
        }
        Ok(None)
    }

    fn needs(&self, settings: Settings) -> Join {
        // Every worker must offer what the first did, where the host relies on that.
        let needs_sandbox = settings.sandbox.max(self.owner.sandbox) == 2;
        let offered = self.introduced.as_ref().map_or(0, |it| it.confinement);
        Join {
            version: VERSION,
            identity: self.introduced.as_ref().map(|it| it.identity.clone()),
            confinement: if needs_sandbox { offered } else { 0 },
            settings: Some(messages::Settings {
                setup_hash: self.setup_hash.clone(),
                message_limit: settings.message_limit,
                file_limit: settings.file_limit,
                recycle_tasks: lower_limit(settings.recycle_tasks, self.owner.recycle_tasks),
                recycle_bytes: lower_limit(settings.recycle_bytes, self.owner.recycle_bytes),
                costs: settings.costs != 0,
            }),
        }
    }

    pub fn note_success(&mut self) {
        self.failures = None;
    }

    /// Counts a try that has failed. The error says that the cluster is away.
    pub fn pause_after(&mut self, broken: &Broken) -> Result<(), Trouble> {
        let now = Instant::now();
        let failures = self.failures.get_or_insert(Failures { first: now, last: now });
        let so_far = now - failures.first;
        if so_far >= self.patience {
            return Err(self.explain(broken).into());
        }
        if broken.cause == Some(Cause::FailedStart) {
            // Whatever balances connections may then lead to another worker.
            self.client = self.dialler.client();
        }
        // The first try again is at once, and pauses then about double.
        std::thread::sleep(so_far.min(LONGEST_PAUSE));
        failures.last = Instant::now();
        Ok(())
    }

    fn explain(&self, Broken { cause, reason }: &Broken) -> String {
        let url = &self.url;
        let reason = match (cause, self.security.lapse()) {
            (Some(Cause::FailedStart), _) => return format!("a worker at {url} says: {reason}"),
            (None, Some(lapse)) => lapse,
            // With TLS 1.3 a refusal comes after the handshake, and may be lost with the connection.
            (None, None) if url.starts_with("https") && self.introduced.is_none() => {
                format!("{reason} (is it up, and does it trust this host's certificate?)")
            }
            _ => reason.clone(),
        };
        format!("cannot use the cluster at {url}: {reason}")
    }
}
